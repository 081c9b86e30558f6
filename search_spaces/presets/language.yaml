# Language modelling: a tiny GPT learns Python's help topics, by characters. No download; about a minute.
name: language
dataset: python_reference
model: {name: gpt, depth: 2, heads: 2, width: 48, context: 32}
activations: [relu, fractional_softplus, gated]
placements: [all]
training: {steps: 600, warmup_steps: 50, lr: 0.01}
seeds: 5

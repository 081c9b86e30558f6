# The papers' families against the field's in a tiny GPT, on Python's help topics. No download; a few minutes.
name: families_language
dataset: {name: python_reference, val_size: 256}
model: {name: gpt, depth: 2, heads: 2, width: 32, context: 32}
activations: [fractional_relu, fractional_softplus, gated, squared_relu, xielu, rational, swiglu]
placements: [all]
training: {steps: 300, warmup_steps: 30}
seeds: 5

# Regression: a disease's progress from ten measurements, judged by RMSE. No download; under a minute.
name: regression
dataset: diabetes
model: {name: mlp, depth: 2, width: 32}
activations: [gelu, tanh, fractional_softplus, gated]
placements: [all]
training: {epochs: 40, batch_size: 32, lr: {low: 0.0003, high: 0.03, log: true}}
search: {trials_per_arm: 6}
seeds: 10

# Each arm gets its own learning rate, with the same budget, before it is compared.
name: early-vs-late
dataset: mnist1d
model: {name: mlp, depth: 4}
activations: [gelu, fractional_relu, {name: gated, start: relu}]
placements: [early, late]
training:
  epochs: 27
  lr: {low: 0.01, high: 0.5, log: true}
  weight_decay: {low: 1e-5, high: 1e-2, log: true}
search: {trials_per_arm: 12}
seeds: 6

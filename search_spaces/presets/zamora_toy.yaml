# Zamora 6.1: five quadratic units on five classes in a plane, from orders 0, 1 and 2. A minute.
name: zamora_toy
dataset: five_classes
model: quadratic
activations:
  - {name: fractional_softplus, label: from 0}
  - {name: fractional_softplus, order: 1, label: from 1}
  - {name: fractional_softplus, order: 2, label: from 2}
  - {name: fractional_softplus, order: 1, learn: false, label: frozen at 1}
  - {name: fractional_softplus, order: 2, learn: false, label: frozen at 2}
placements: [all]
training: {epochs: 60, loss: squared_error, weight_decay: 0, lr: {low: 0.01, high: 10, log: true}}
search: {trials_per_arm: 10, pruner: none}
seeds: 10

# actune run examples/burgers.yaml --plugin examples/burgers.py
name: Burgers' equation
task: burgers
dataset: burgers
model: {name: mlp, depth: 6, width: 20}
baseline: tanh
activations: [silu]
placements: [all]
training: {optimizer: lbfgs, steps: 6000}
seeds: 3

name: snakes on spirals
dataset: {name: spirals, arms: 3}
model: {name: tapered, width: 48}
activations: [{name: snake, frequency: 2}, gated]
training: {epochs: 30, lr: 0.2}
seeds: 3

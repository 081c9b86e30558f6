# Fixed, fractional and gated activations, early and late, on digits. No download; under a minute.
name: demo
dataset: digits
model: {name: vgg, blocks: [2, 2, 2], width: 16}
activations: [gelu, fractional_relu, fractional_softplus, gated]
placements: [early, late]
training: {epochs: 6, batch_size: 64, lr: 0.05}
seeds: 5

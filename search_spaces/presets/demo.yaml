# Fixed, fractional and gated activations, early and late, on MNIST-1D. No download; under two minutes.
name: demo
dataset: mnist1d
model: {name: mlp, depth: 4, width: 128}
activations: [gelu, fractional_relu, gated]
placements: [early, late]

# The papers' families against the field's in a neural field: an MLP fits a photo's pixels. No download; a few minutes.
name: families_field
dataset: photo
model: {name: mlp, depth: 3, width: 64}
activations:
  [fractional_relu, fractional_softplus, fractional_tanh, gated, sine, {name: snake, frequency: 10}, rational, spline]
placements: [all]
training: {steps: 1000, batch_size: 256}
seeds: 5

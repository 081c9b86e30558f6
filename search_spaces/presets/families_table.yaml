# The papers' families against the field's on a table: an MLP predicts a disease's progress. No download; a few minutes.
name: families_table
dataset: diabetes
model: {name: mlp, depth: 2, width: 64}
activations:
  [fractional_relu, fractional_softplus, fractional_tanh, gated, gelu, swish, blend, rational, spline, swiglu]
placements: [all]
training: {epochs: 40, batch_size: 32}
seeds: {min: 5, max: 20}

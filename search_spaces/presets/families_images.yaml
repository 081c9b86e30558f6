# The papers' families against the field's on images: a small VGG reads digits. No download; a few minutes.
name: families_images
dataset: digits
model: {name: vgg, blocks: [2, 2], width: 16}
activations: [fractional_relu, fractional_softplus, fractional_tanh, gated, gelu, swish, acon, star_relu, rational]
placements: [all]
training: {epochs: 6, batch_size: 64}
seeds: {min: 5, max: 10}

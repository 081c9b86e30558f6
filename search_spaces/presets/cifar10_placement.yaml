# Early against late on 16,000 CIFAR-10 images, with frozen and scaled controls. About half an hour on two cores.
name: cifar10_placement
dataset: {name: cifar10, train_size: 16000}
model: {name: vgg, blocks: [2, 2, 2], width: 16}
activations:
  - {name: gated, granularity: node, label: gated}
  - {name: gated, learn: false, label: gated frozen}
  - fractional_relu
  - {name: fractional_relu, update_scale: 10, label: fractional_relu fast}
  - fractional_softplus
  - {name: fractional_softplus, learn: false, label: fractional_softplus frozen}
  - scaled_relu
placements: [early, late]
training: {epochs: 6, batch_size: 64, lr: 0.05}
seeds: 6

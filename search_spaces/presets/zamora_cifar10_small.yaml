# zamora_cifar10 cut down for two cores.
name: zamora_cifar10_small
dataset: {name: cifar10, train_size: 4000, test_size: 4000}
model: {name: resnet20, width: 8}
activations: [fractional_relu, fractional_softplus, scaled_relu]
placements: [all]
training: {epochs: 4, batch_size: 64, lr: 0.1, augment: crop_flip}
seeds: 3

# Zamora, table 1: the 11M-parameter ResNet-18 on CIFAR-10, against ResNet-50. Needs GPUs.
name: zamora_cifar10_resnet18
dataset: cifar10
model: resnet18
activations: [fractional_relu, scaled_relu]
placements: [all]
references: [resnet50]
training: {epochs: 200, lr: 0.1, augment: crop_flip}
seeds: 5

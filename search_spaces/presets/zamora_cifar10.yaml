# Zamora, table 1: fractional ResNet-20 on CIFAR-10 against deeper ReLU networks. Needs GPUs.
# The paper gives no training settings, so these follow the usual CIFAR recipe.
name: zamora_cifar10
dataset: cifar10
model: resnet20
activations: [fractional_relu, fractional_softplus, {name: fractional_softplus, learn: false}, scaled_relu]
placements: [all]
references: [resnet56, resnet110]
training: {epochs: 200, lr: 0.1, augment: crop_flip}
seeds: 5

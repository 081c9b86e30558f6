# zamora_imagenet cut down for two cores: 32x32 images, ten of each class.
name: zamora_imagenet_small
dataset: {name: imagenet, size: 32, train_size: 10000, test_size: 5000}
model: {name: resnet20, width: 8}
activations: [fractional_relu]
placements: [all]
training: {epochs: 3, lr: 0.2, augment: crop_flip}
seeds: 3

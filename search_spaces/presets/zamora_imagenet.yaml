# Zamora, table 2: ResNet-50 on a local copy of ImageNet. Needs GPUs, and 200 GB for the decoded images.
# Augmentation is shifts and mirrors, not random resized crops, so expect less than published accuracy.
name: zamora_imagenet
dataset: imagenet
model: resnet50
activations: [fractional_relu]
placements: [all]
references: [resnet18, resnet101]
training: {epochs: 90, batch_size: 256, lr: 0.1, weight_decay: 1.0e-4, augment: crop_flip}
seeds: 3

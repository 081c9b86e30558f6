# Fine-tuning: an ImageNet ResNet-18 on 320 digits, and the same from scratch. Needs the `timm` extra; fetches 47 MB.
name: fine_tuning
dataset: {name: digits, train_size: 480}
model: {name: timm, id: resnet18.a1_in1k, size: 48}
activations: [leaky_relu, fractional_relu]
placements: [late]
references: [{name: timm, id: resnet18.a1_in1k, size: 48, pretrained: false}]
training: {epochs: 4, lr: 0.003}
seeds: 3

# Early against late on 2,000 CIFAR-10 images, tuned and run in rounds. It ends within 40 minutes.
name: cifar10_placement_small
dataset: {name: cifar10, train_size: 2000, val_size: 1000, test_size: 5000}
model: {name: vgg, blocks: [2, 2, 2], width: 16}
activations: [gated, fractional_softplus]
placements: [early, late]
training: {epochs: 4, batch_size: 64}
limits: {study_seconds: 2400}

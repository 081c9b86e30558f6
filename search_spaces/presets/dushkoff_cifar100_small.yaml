# dushkoff_cifar100 cut down for two cores. Gates learn at the default scale, or they would not move in time.
name: dushkoff_cifar100_small
dataset: {name: cifar100, train_size: 5000, test_size: 5000}
model: {name: vgg_cifar, width: 8, head: 128}
activations:
  - {name: gated, granularity: node, label: gated}
  - {name: gated, learn: false, label: frozen}
placements: [early, late]
training: {epochs: 5, batch_size: 64, lr: 0.05}
seeds: 3

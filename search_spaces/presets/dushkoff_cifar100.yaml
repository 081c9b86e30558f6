# Dushkoff: one gate per node at the first six or last seven sites, on CIFAR-100. Needs GPUs.
# As in the paper, gates learn at the weights' rate and there is no augmentation.
name: dushkoff_cifar100
dataset: cifar100
model: vgg_cifar
activations:
  - {name: gated, granularity: node, update_scale: 1, label: gated}
  - {name: gated, learn: false, label: frozen}
placements: [early, late]
training: {epochs: 300, lr: 0.05}
seeds: 5

# Dushkoff: one gate per node at the first four or last five sites, on Caltech-256 at 64x64. Needs GPUs.
name: dushkoff_caltech256
dataset: caltech256
model: vgg_caltech
activations:
  - {name: gated, granularity: node, update_scale: 1, label: gated}
  - {name: gated, learn: false, label: frozen}
placements: ["first:4", "last:5"]
training: {epochs: 300, lr: 0.05}
seeds: 5

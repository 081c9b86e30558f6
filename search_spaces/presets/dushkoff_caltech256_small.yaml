# dushkoff_caltech256 cut down for two cores. Gates learn at the default scale.
name: dushkoff_caltech256_small
dataset: {name: caltech256, train_size: 3000, test_size: 3000}
model: {name: vgg_caltech, width: 8, head: 128}
activations: [{name: gated, granularity: node, label: gated}]
placements: ["first:4", "last:5"]
training: {epochs: 4, batch_size: 64, lr: 0.05}
seeds: 3

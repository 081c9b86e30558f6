# A neural field: a sine network (SIREN) against ReLU on a photo's pixels, judged by PSNR. No download; a minute or two.
name: neural_field
dataset: photo
model: {name: mlp, depth: 4, width: 128}
activations: [sine]
placements: [all]
training: {steps: 1000, batch_size: 512, lr: {choices: [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1]}}
search: {sampler: grid, pruner: none}
seeds: 5

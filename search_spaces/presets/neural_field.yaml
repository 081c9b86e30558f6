# A neural field: a sine network (SIREN) against ReLU on a photo's pixels, judged by PSNR. No download; a few minutes.
name: neural_field
dataset: photo
model: {name: mlp, depth: 4, width: 128}
activations: [sine]
placements: [all]
training: {steps: 1000, batch_size: 512}

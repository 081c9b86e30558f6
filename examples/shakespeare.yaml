# nanoGPT's recipe for a CPU, on Karpathy's Tiny Shakespeare. Put that text beside this file or in ACTUNE_DATA_DIR.
name: shakespeare
dataset: {name: text, path: tiny-shakespeare.txt}
model: {name: gpt, depth: 4, heads: 4, width: 128, context: 64}
activations: [relu]
placements: [all]
training:
  steps: 2000
  batch_size: 12
  optimizer: adamw
  lr: 0.001
  beta2: 0.99
  weight_decay: 0.1
  schedule: cosine
  warmup_steps: 100
  final_lr_share: 0.1
  gradient_clip: 1.0
seeds: 3

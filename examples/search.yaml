# Choose depth, width, learning rate and each site's activation together, trading accuracy against size.
name: small and accurate
mode: search
dataset: mnist1d
model: {name: mlp, depth: {low: 2, high: 4}, width: {low: 16, high: 128, log: true}}
activations: [gelu, fractional_relu, {name: gated, start: {choices: [half, relu]}}]
training: {epochs: 20, lr: {low: 0.02, high: 0.4, log: true}}
search: {trials_per_arm: 30, objectives: [accuracy, parameters], top: 3}

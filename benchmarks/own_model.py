"""A training step of a study on a user's own `vgg`, over the same step on the built-in one.

python benchmarks/own_model.py
"""

import functools
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from timing import interleaved, machine, print_header, print_row
from torch import nn

from actune.models import MODELS
from actune.options import Entry
from search_spaces.training import Training, completed
from workers.assembly import assemble
from workers.batches import Data
from workers.datasets.cache import Request
from workers.messages import CPU_CONVERTERS, Numerics, Recipe
from workers.node import keep_freed_memory


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.first_norm = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
        self.second, self.second_norm = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)

    def forward(self, x):
        x = F.relu(self.first_norm(self.first(x)))
        x = F.relu(self.second_norm(self.second(x)))
        return F.max_pool2d(x, 2)


class Mine(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.blocks = nn.Sequential(Block(shape[0], 16), Block(16, 32), Block(32, 64))
        self.head = nn.Linear(64 * (shape[1] // 8) * (shape[2] // 8), classes)

    def forward(self, x):
        x = self.blocks(x)
        return self.head(x.view(x.size(0), -1))


def step(data, model, activation, converters=CPU_CONVERTERS):
    changes = [{"activation": activation, "placement": "all"}] if activation else []
    recipe = Recipe(
        network={"model": model, "changes": changes},
        training=Training(**completed({"steps": 10**6, "lr": 0.01})),
        seed=0,
        numerics=Numerics(converters=converters),
    )
    return functools.partial(next, assemble(recipe, data).advance())


def main():
    keep_freed_memory()
    torch.set_num_threads(1)
    MODELS["mine"] = Entry(Mine, "", family="plugin")
    print(machine())
    print_header("activation", "built-in, ms", "own over built-in", "the same without fast paths")
    with tempfile.TemporaryDirectory() as folder:
        images = np.random.default_rng(0).integers(256, size=(4000, 32, 32, 3), dtype=np.uint8)
        np.savez(path := Path(folder, "images.npz"), x=images, y=np.arange(len(images)) % 10)
        data = Data(Request({"name": "npz", "path": str(path)}, confined=False).prepare(), torch.device("cpu"))
    for activation in (None, "gelu", "fractional_relu", "gated"):
        cases = {model: step(data, model, activation) for model in ("vgg", "mine")}
        times = interleaved(cases | {"slow": step(data, "mine", activation, ())}, seconds=6)
        ratios = (f"{times[name] / times['vgg']:.2f}" for name in ("mine", "slow"))
        print_row(activation or "relu", f"{times['vgg'] * 1e3:.1f}", *ratios)


if __name__ == "__main__":
    main()

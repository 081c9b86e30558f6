"""A fully connected network."""

import math

from torch import nn

from actune.options import Entry, Option


def mlp(shape: tuple[int, ...], classes: int, depth: int, width: int, dropout: float) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    features = math.prod(shape)
    for _ in range(depth):
        linear = nn.Linear(features, width)
        nn.init.kaiming_normal_(linear.weight)  # torch's default shrinks the signal at every layer
        layers += [linear, nn.ReLU(), *([nn.Dropout(dropout)] if dropout else [])]
        features = width
    return nn.Sequential(*layers, nn.Linear(features, classes))


ENTRY = Entry(
    mlp,
    "Fully connected layers of one width, with a site after each.",
    {
        "depth": Option(int, 4, "hidden layers", low=1, high=64),
        "width": Option(int, 128, "units in each hidden layer", low=1, high=512),
        "dropout": Option(float, 0.0, "the share of units dropped after each site", low=0, below=1),
    },
)

"""A convolutional network for signals."""

from torch import nn

from actune.errors import SettingError
from actune.options import Entry, Option


def cnn1d(shape: tuple[int, ...], classes: int, depth: int, width: int, kernel: int) -> nn.Module:
    if len(shape) > 2:
        raise SettingError(f"`cnn1d` needs signals, but the data's examples have shape {list(shape)}")
    channels, length = (1, *shape)[-2:]
    layers: list[nn.Module] = [nn.Unflatten(1, (1, length))] if len(shape) == 1 else []
    for index in range(depth):
        stride = 2 if index and length > 4 else 1
        layers += [
            nn.Conv1d(channels, width, kernel, stride, kernel // 2, bias=False),
            nn.BatchNorm1d(width),
            nn.ReLU(),
        ]
        channels, length = width, (length + kernel // 2 * 2 - kernel) // stride + 1
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(width * length, classes))


ENTRY = Entry(
    cnn1d,
    "1-D convolutions with batch norm; each after the first halves the length.",
    {
        "depth": Option(int, 4, "convolutions", low=1, high=64),
        "width": Option(int, 32, "channels", low=1, high=512),
        "kernel": Option(int, 5, "the length of each filter", low=1, high=63),
    },
)

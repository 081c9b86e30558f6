"""Residual networks: He's small ones for CIFAR, and torchvision's with a stem that suits the image."""

import functools

import torch.nn.functional as F
from torch import Tensor, nn

from actune.models.shapes import image_shape
from actune.options import Entry, Option

_SMALL_IMAGE = 64


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.extra = outputs - inputs
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride=2 if self.extra else 1, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.activation = nn.ReLU()

    def shortcut(self, x: Tensor) -> Tensor:
        """He's option A, which has no parameters; padded so as to stay channels-last."""
        return F.pad(x.permute(0, 2, 3, 1)[:, ::2, ::2], (0, self.extra)).permute(0, 3, 1, 2) if self.extra else x

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.activation(self.body(x) + self.shortcut(x))
        return result


def small(depth: int, shape: tuple[int, ...], classes: int, width: int) -> nn.Module:
    channels, _, _ = image_shape(f"resnet{depth}", shape)
    widths = [width] + [width * factor for factor in (1, 2, 4) for _ in range((depth - 2) // 6)]
    model = nn.Sequential(
        nn.Conv2d(channels, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        *map(Block, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], classes),
    )
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight)
    return model


def large(name: str, shape: tuple[int, ...], classes: int) -> nn.Module:
    from torchvision.models import get_model

    channels, *sides = image_shape(name, shape)
    model: nn.Module = get_model(name, num_classes=classes)
    if min(sides) <= _SMALL_IMAGE:
        model.conv1, model.maxpool = nn.Conv2d(channels, 64, 3, padding=1, bias=False), nn.Identity()
    elif channels != 3:
        model.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    return model


_WIDTH = {"width": Option(int, 16, "channels in the first of three stages", low=1, high=512)}
ENTRIES = {
    **{
        f"resnet{depth}": Entry(functools.partial(small, depth), f"He's CIFAR network, {depth - 1} sites.", _WIDTH)
        for depth in (20, 56, 110)
    },
    **{
        name: Entry(functools.partial(large, name), f"With a 3x3 stem for images up to {_SMALL_IMAGE} pixels.")
        for name in ("resnet18", "resnet50")
    },
}

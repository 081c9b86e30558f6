"""A VGG-like network with batch norm."""

from torch import nn

from actune.errors import SettingError
from actune.models.shapes import image_shape
from actune.options import Entry, Option

WIDEST = 512


def vgg(shape: tuple[int, ...], classes: int, blocks: list[int], width: int, head: int | None) -> nn.Module:
    channels, height, breadth = image_shape("vgg", shape)
    if min(height, breadth) < 2 ** len(blocks):
        most = min(height, breadth).bit_length() - 1
        raise SettingError(
            f"each block halves the image, so {height}x{breadth} allows at most {most}, got {blocks}", "blocks"
        )
    layers: list[nn.Module] = []
    for index, convolutions in enumerate(blocks):
        out = min(width * 2**index, WIDEST)
        for _ in range(convolutions):
            layers += [nn.Conv2d(channels, out, 3, padding=1, bias=False), nn.BatchNorm2d(out), nn.ReLU()]
            channels = out
        layers.append(nn.MaxPool2d(2))
    features = channels * (height >> len(blocks)) * (breadth >> len(blocks))
    layers.append(nn.Flatten())
    if head:
        layers += [nn.Linear(features, head, bias=False), nn.BatchNorm1d(head), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(head or features, classes))


def _entry(help: str, blocks: list[int], width: int, head: int | None) -> Entry[nn.Module]:
    options = {
        "blocks": Option(int, blocks, "convolutions in each block", low=1, high=16, length=(1, 10)),
        "width": Option(int, width, f"channels in the first block; they double up to {WIDEST}", low=1, high=WIDEST),
        "head": Option(int, head, "units in a hidden layer before the classifier", low=0, high=4096),
    }
    return Entry(vgg, help, options)


ENTRIES = {
    "vgg": _entry("Blocks of 3x3 convolution, batch norm and activation, each with a max-pool.", [2, 2, 2], 16, None),
    "vgg_cifar": _entry("Dushkoff's network for 32x32 images, 13 sites.", [2, 2, 2, 3, 3], 64, 512),
    "vgg_caltech": _entry("Dushkoff's network for 64x64 images, 15 sites.", [2, 2, 2, 3, 3, 2], 64, 512),
}

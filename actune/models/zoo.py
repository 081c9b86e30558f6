"""Torchvision's classifiers, untrained."""

import functools
from typing import Any

from torch import Tensor, nn

from actune.errors import SettingError
from actune.models.shapes import image_shape
from actune.options import Entry


class _GreyToColour(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.expand(-1, 3, -1, -1)


def _classifier(name: str, shape: tuple[int, ...], classes: int) -> nn.Module:
    from torchvision.models import get_model

    channels, height, _ = image_shape(name, shape)
    if channels not in (1, 3):
        raise SettingError(f"`{name}` needs grey or RGB images, but these have {channels} channels")
    settings: dict[str, Any] = {"image_size": height} if name.startswith("vit_") else {}
    if name in ("googlenet", "inception_v3"):
        settings = {"aux_logits": False, "init_weights": True}
    model: nn.Module = get_model(name, num_classes=classes, **settings)
    return model if channels == 3 else nn.Sequential(_GreyToColour(), model)


def entries() -> dict[str, Entry[nn.Module]]:
    from torchvision import models

    return {
        name: Entry(functools.partial(_classifier, name), "As torchvision defines it.", family="torchvision")
        for name in models.list_models(models)
    }

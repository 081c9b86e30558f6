"""The picture that a neural field has learned, beside the one that it was shown."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from workers.batches import Data
from workers.datasets import pixels
from workers.datasets.pictures import Size
from workers.datasets.source import Array

_LONGEST_SIDE = 256
_PIXELS_AT_ONCE = 4096


def _png(values: Array) -> str:
    """From (H, W, C) values between 0 and 1."""
    levels = np.rint(np.nan_to_num(values).clip(0, 1) * 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def _original(data: Data, size: Size) -> Array:
    """A pixel that no split holds, as with `train_size`, is transparent."""
    canvas = np.zeros((*size, data.prepared.outputs + 1), np.float32)
    for split in data.splits.values():
        rows, columns = pixels.places(data.examples.rows(split.rows).cpu().numpy(), size)
        canvas[rows, columns, :-1] = split.targets.cpu().numpy()
        canvas[rows, columns, -1] = 1
    return canvas[..., :-1] if canvas[..., -1].all() else canvas


def fitted_picture(predict: Callable[[Tensor], Tensor], data: Data) -> dict[str, Any]:
    """`predict` takes a model's inputs, and gives colours. Of a large picture, both show the same few pixels."""
    assert data.normaliser is not None
    height, width = data.prepared.preprocessing["picture"]
    size = height, width
    counts = pixels.size_within(size, _LONGEST_SIDE)
    shown = np.ix_(*(np.arange(count) * side // count for side, count in zip(size, counts, strict=True)))
    points = torch.from_numpy(pixels.coordinates(size)[shown]).flatten(0, 1).to(data.device)
    fitted = torch.cat([predict(data.normaliser(some)) for some in points.split(_PIXELS_AT_ONCE)])
    return {
        "kind": "image",
        "fitted": _png(fitted.view(*counts, -1).cpu().numpy()),
        "original": _png(_original(data, size)[shown]),
    }

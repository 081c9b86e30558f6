"""Batches of normalised, augmented examples on the training device."""

import itertools
import math
import mmap
import os
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from workers.datasets.cache import Prepared

_RESIDENT_BYTES = 2**30  # on a CPU; a larger split is read batch by batch
_RESIDENT_SHARE = 0.2  # of a GPU's free memory
_VALUES_AT_ONCE = 2**18  # small batches are prepared several at a time


class Split:
    """One split's examples as they are stored, and its labels."""

    def __init__(self, prepared: Prepared, name: str, device: torch.device) -> None:
        shape = prepared.shape
        self.stored_shape = (*shape[1:], shape[0]) if len(shape) == 3 else tuple(shape)
        self.dtype, self.device = np.dtype(prepared.dtype), device
        self.labels = torch.from_numpy(np.load(prepared.folder / f"{name}.npy")).to(device)
        self.path = prepared.folder / f"{name}.bin"
        room = torch.cuda.mem_get_info(device)[0] * _RESIDENT_SHARE if device.type == "cuda" else _RESIDENT_BYTES
        self.resident: Tensor | None = None
        if self.path.stat().st_size <= room:
            with self.path.open("rb") as file:  # mapped, so that a node's trials share one copy
                mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), self.dtype)
            self.resident = torch.from_numpy(mapped.reshape(-1, *self.stored_shape)).to(device)
        self.index_device = device if self.resident is not None else torch.device("cpu")

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self, indices: Tensor) -> Tensor:
        if self.resident is not None:
            return self.resident.index_select(0, indices)
        rows = np.empty((len(indices), *self.stored_shape), self.dtype)
        with self.path.open("rb", buffering=0) as file:
            for row, index in zip(rows, indices.tolist(), strict=True):
                os.preadv(file.fileno(), [row.data], index * row.nbytes)
        return torch.from_numpy(rows).to(self.device, non_blocking=True)


def crop_and_flip(images: Tensor, draws: Tensor, flip: bool) -> Tensor:
    """Shift each (H, W, C) image by up to an eighth of its side, and perhaps mirror it. `draws`: (N, 3) in [0, 1)."""
    count, height, width, channels = images.shape
    margin = max(1, min(height, width) // 8)
    padded = F.pad(images, (0, 0, margin, margin, margin, margin))
    top, left = (draws[:, :2] * (2 * margin + 1)).long().T[..., None]
    across = torch.arange(width, device=images.device)
    columns = left + (torch.where(draws[:, 2:] < 0.5, across.flip(0), across) if flip else across)
    rows = top + torch.arange(height, device=images.device)
    rows = rows + padded.shape[1] * torch.arange(count, device=images.device)[:, None]
    pixels = rows[:, :, None] * padded.shape[2] + columns[:, None, :]
    return padded.view(-1, channels).index_select(0, pixels.view(-1)).view(images.shape)


class Data:
    """A prepared data set on one device."""

    def __init__(self, prepared: Prepared, device: torch.device) -> None:
        self.prepared, self.device = prepared, device
        self.splits = {name: Split(prepared, name, device) for name in prepared.sizes}
        self.images = len(prepared.shape) == 3
        per_channel = torch.tensor([prepared.mean, prepared.scale], dtype=torch.float32, device=device)
        if self.images:  # repeated along a row, so that the innermost loop is long
            self.mean, self.scale = per_channel[:, None].repeat(1, prepared.shape[2], 1)
        else:
            self.mean, self.scale = per_channel.view(2, -1, *[1] * (len(prepared.shape) - 1))

    def _normalised(self, split: Split, indices: Tensor) -> Tensor:
        x = split.rows(indices).float().sub_(self.mean).mul_(self.scale)
        return x if split.dtype == np.uint8 else x.nan_to_num_(0)

    def _for_model(self, x: Tensor) -> Tensor:
        return x.permute(0, 3, 1, 2) if self.images else x

    def steps(self, batch_size: int) -> int:
        """Batches in an epoch. A short last batch is left out: it would unsettle batch norm."""
        return max(1, len(self.splits["train"]) // batch_size)

    def epoch(self, batch_size: int, augment: str, seed: int, skip: int = 0) -> Iterator[tuple[Tensor, Tensor]]:
        """One epoch's batches after the first `skip`. They depend on `seed` alone, whatever the device."""
        split, generator = self.splits["train"], torch.Generator().manual_seed(seed)
        order = torch.randperm(len(split), generator=generator).to(split.index_device)
        labels = split.labels[order.to(self.device)]
        draws = torch.rand(len(split), 3, generator=generator).to(self.device) if augment != "none" else None
        steps = self.steps(batch_size)
        together = max(1, _VALUES_AT_ONCE // (batch_size * math.prod(self.prepared.shape)))
        for first in range(skip - skip % together, steps, together):
            some = slice(first * batch_size, min(first + together, steps) * batch_size)
            x = self._normalised(split, order[some])
            if draws is not None:
                x = crop_and_flip(x, draws[some], flip=augment == "crop_flip")
            batches = zip(self._for_model(x).split(batch_size), labels[some].split(batch_size), strict=True)
            for batch, truth in itertools.islice(batches, max(0, skip - first), None):
                yield batch.detach(), truth  # no longer a view, so that a model may change it in place

    def in_order(self, name: str, batch_size: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        split = self.splits[name]
        size = batch_size or min(1024, max(16, _VALUES_AT_ONCE // math.prod(self.prepared.shape)))
        for indices, labels in zip(
            torch.arange(len(split), device=split.index_device).split(size), split.labels.split(size), strict=True
        ):
            yield self._for_model(self._normalised(split, indices)), labels

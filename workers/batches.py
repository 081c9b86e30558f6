"""Batches of normalised, augmented examples on the training device."""

import itertools
import math
import mmap
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from actune.normalisation import Normaliser
from actune.scaling import Scaling
from workers import windows
from workers.datasets import folds
from workers.datasets.prepared import Prepared

_RESIDENT_BYTES = 2**30  # on a CPU; larger data is read batch by batch
_RESIDENT_SHARE = 0.2  # of a GPU's free memory
_VALUES_AT_ONCE = 2**18  # small batches are prepared several at a time
_TOKENS_AT_ONCE, _LOGITS_AT_ONCE = 2**11, 2**24  # in one batch of a language model's that is scored

Batch = tuple[Tensor, Tensor]


def derived_seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


class Examples:
    """A data set's inputs, as they are stored."""

    def __init__(self, prepared: Prepared, device: torch.device) -> None:
        self.prepared, self.device = prepared, device
        room = torch.cuda.mem_get_info(device)[0] * _RESIDENT_SHARE if device.type == "cuda" else _RESIDENT_BYTES
        self.resident: Tensor | None = None
        if prepared.examples_file.stat().st_size <= room:
            with prepared.examples_file.open("rb") as file:  # mapped, so that a node's trials share one copy
                mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), prepared.dtype)
            self.resident = torch.from_numpy(mapped.reshape(-1, *prepared.stored_shape)).to(device)
        self.index_device = device if self.resident is not None else torch.device("cpu")

    def rows(self, indices: Tensor) -> Tensor:
        if self.resident is not None:
            return self.resident.index_select(0, indices)
        rows = np.empty((len(indices), *self.prepared.stored_shape), self.prepared.dtype)
        with self.prepared.examples_file.open("rb", buffering=0) as file:
            for row, index in zip(rows, indices.tolist(), strict=True):
                os.preadv(file.fileno(), [row.data], index * row.nbytes)
        return torch.from_numpy(rows).to(self.device, non_blocking=True)


class Split(NamedTuple):
    rows: Tensor  # among the stored examples
    targets: Tensor  # as they are stored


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
    """One fold of a prepared data set, on one device. Images come with their channels last in memory."""

    def __init__(
        self,
        prepared: Prepared,
        device: torch.device,
        fold: int = 0,
        scaling: Scaling | None = None,
        examples: Examples | None = None,  # another fold's, to share
    ) -> None:
        self.prepared, self.device = prepared, device
        self.examples = examples or Examples(prepared, device)
        self.fold = folds.fitted(prepared, fold).with_scaling(scaling or prepared.scaling)
        targets, members = prepared.targets_array(), folds.rows(prepared, fold)
        self.splits = {
            name: Split(
                torch.from_numpy(rows).to(self.examples.index_device), torch.from_numpy(targets[rows]).to(device)
            )
            for name, rows in members.items()
        }
        self.test_units = folds.units(prepared, members["test"])
        self.starts: Tensor | None = None  # in running text, the rows that a training window may start in
        if prepared.stream:
            self.starts = torch.from_numpy(windows.starting_rows(members["train"]))
        self.images = len(prepared.shape) == 3
        self.normaliser: Normaliser | None = None
        if not prepared.tokens:
            self.normaliser = Normaliser(self.fold.mean, self.fold.scale, prepared.shape).to(device)

    def inputs(self, rows: Tensor) -> Tensor:
        """The stored examples at `rows`, as a model takes them."""
        stored = self.examples.rows(rows)
        x = stored.permute(0, 3, 1, 2) if self.images else stored
        return self.normaliser.forward(x) if self.normaliser else x.long()

    def _targets(self, stored: Tensor) -> Tensor:
        return stored.long() if self.prepared.task == "language_model" else stored

    def steps(self, batch_size: int) -> int:
        """Batches in a pass over the training split. A short last batch is left out: it would unsettle batch norm."""
        rows = self.splits["train"].rows if self.starts is None else self.starts
        return max(1, len(rows) // batch_size)

    def _windows(self, starts: Tensor, batch_size: int, generator: torch.Generator, skip: int) -> Iterator[Batch]:
        """A pass over running text: one window from a random place in each row."""
        rows = starts[torch.randperm(len(starts), generator=generator)].to(self.examples.index_device)
        offsets = torch.randint(self.prepared.shape[0], (len(rows),), generator=generator).to(self.device)
        for step in range(skip, self.steps(batch_size)):
            some = slice(step * batch_size, (step + 1) * batch_size)
            yield windows.shifted(self.inputs(rows[some]), self.inputs(rows[some] + 1), offsets[some])

    def epoch(self, batch_size: int, augment: str, seed: int, skip: int = 0) -> Iterator[Batch]:
        """One pass's batches after the first `skip`. They depend on `seed` alone, whatever the device."""
        split, generator = self.splits["train"], torch.Generator().manual_seed(seed)
        if self.starts is not None:
            yield from self._windows(self.starts, batch_size, generator, skip)
            return
        order = torch.randperm(len(split.rows), generator=generator)
        rows, targets = split.rows[order.to(split.rows.device)], split.targets[order.to(self.device)]
        draws = torch.rand(len(rows), 3, generator=generator).to(self.device) if augment != "none" else None
        steps = self.steps(batch_size)
        together = max(1, _VALUES_AT_ONCE // (batch_size * math.prod(self.prepared.shape)))
        for first in range(skip - skip % together, steps, together):
            some = slice(first * batch_size, min(first + together, steps) * batch_size)
            x = self.inputs(rows[some])
            if draws is not None:
                x = crop_and_flip(x.permute(0, 2, 3, 1), draws[some], augment == "crop_flip").permute(0, 3, 1, 2)
            batches = zip(x.split(batch_size), self._targets(targets[some]).split(batch_size), strict=True)
            for batch, truth in itertools.islice(batches, max(0, skip - first), None):
                yield batch.detach(), truth  # no longer a view, so that a model may change it in place

    def shuffled(self, batch_size: int, augment: str, seed: int, first: int = 0) -> Iterator[Batch]:
        """Pass after pass over the training split, from step `first` on."""
        passes, skip = divmod(first, self.steps(batch_size))
        for number in itertools.count(passes):
            yield from self.epoch(batch_size, augment, derived_seed(seed, 1 + number), skip * (number == passes))

    def in_order(self, name: str, batch_size: int | None = None) -> Iterator[Batch]:
        split = self.splits[name]
        size = min(1024, max(16, _VALUES_AT_ONCE // math.prod(self.prepared.shape)))
        if self.prepared.task == "language_model":  # each token has a logit for the whole vocabulary
            size = max(1, min(_TOKENS_AT_ONCE, _LOGITS_AT_ONCE // self.prepared.outputs) // self.prepared.shape[0])
        for rows, targets in zip(
            split.rows.split(batch_size or size), split.targets.split(batch_size or size), strict=True
        ):
            inputs, truth = self.inputs(rows), self._targets(targets)
            yield inputs, windows.targets_of(inputs, truth) if self.prepared.stream else truth

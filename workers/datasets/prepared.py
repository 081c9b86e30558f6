"""A decoded data set in a node's cache: its examples in one flat file, their targets, and where each is used."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from actune.home import home
from actune.scaling import Scaling
from workers.datasets.source import Array

EXAMPLES, TARGETS, DESCRIPTION = "examples.bin", "targets.npy", "description.json"
PLACES, UNITS = "places.npy", "units.npy"  # as a `Partition` has them


def root() -> Path:
    return home() / "datasets"


@dataclass(frozen=True, kw_only=True)
class Prepared:
    key: str  # of all that is stored
    fingerprint: str  # of the examples and targets in each split
    task: str  # whose kind of targets it has
    shape: list[int]
    dtype: str
    outputs: int  # classes, targets or tokens to choose from
    classes: list[str]
    targets: list[str]  # a regression's, by name
    sizes: dict[str, int]  # in the first fold
    folds: int
    fold_sizes: list[int]  # of each fold's test split
    units: int  # independent ones, in all test splits together
    tokens: bool
    stream: bool = False  # running text: see `Source`
    scaling: Scaling
    preprocessing: dict[str, Any]
    offset: list[float] | None  # already taken from the stored examples, before they were rounded

    @property
    def folder(self) -> Path:
        return root() / self.key

    @property
    def examples_file(self) -> Path:
        return self.folder / EXAMPLES

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return stored_shape(self.shape)

    def targets_array(self) -> Array:
        return np.asarray(np.load(self.folder / TARGETS, mmap_mode="r"))


def stored_shape(shape: list[int] | tuple[int, ...]) -> tuple[int, ...]:
    """Images are stored with their channels last."""
    return (*shape[1:], shape[0]) if len(shape) == 3 else tuple(shape)


def stored(key: str) -> Prepared | None:
    description = root() / key / DESCRIPTION
    return Prepared(**json.loads(description.read_bytes())) if description.exists() else None

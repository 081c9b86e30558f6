"""What a data set reader provides."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from actune.errors import DataError
from actune.options import Entry, Option, show
from actune.scaling import Scaling

Array = NDArray[Any]
MOST_CLASSES = 30_000
_CHUNK_VALUES = 2**22

SUBSET_OPTIONS = {
    "train_size": Option(int, None, "train on a subset of this many examples", low=2),
    "val_size": Option(int, None, "validate on a subset of this many", low=1),
    "test_size": Option(int, None, "test on a subset of this many", low=1),
}
PATH = Option(str, None, "where the data is, within ACTUNE_DATA_DIR", required=True)


@dataclass(frozen=True)
class Part:
    """The examples that came as one split."""

    labels: Array  # class names as text or numbers; for regression, float64 of shape (examples, targets)
    read: Callable[[Array], Iterator[Array]]  # ascending indices to chunks of examples; images as (H, W, C)


@dataclass(frozen=True)
class Source:
    shape: tuple[int, ...]  # as a model sees one example: (C, H, W), (C, L) or (F,)
    parts: Mapping[str, Part]  # `train`, and perhaps `val` and `test`
    names: Sequence[str] | None = None  # of the classes, where labels are their numbers
    preprocessing: Mapping[str, Any] = field(default_factory=dict)  # how raw data became examples
    task: str = "classification"  # whose kind of targets it has
    tokens: bool = False  # the examples are integers that an embedding looks up
    scaling: Scaling = "standard"
    targets: Sequence[str] = ()  # for regression, each target's name
    columns: Mapping[str, str] = field(default_factory=dict)  # of a table: each one's kind
    left_out: Mapping[str, str] = field(default_factory=dict)  # columns, arrays, folders or files, with the reason
    notes: Sequence[str] = ()  # sentences on what was chosen, where the data could be read in another way

    def classes(self) -> tuple[list[str], dict[str, Array]]:
        """The class names, and each part's labels as indices into them."""
        known = np.unique(self.parts["train"].labels) if self.names is None else np.arange(len(self.names))
        if not 2 <= len(known) <= MOST_CLASSES:
            raise DataError(f"classification needs 2 to {MOST_CLASSES} classes, but there are {len(known)}")
        for split, part in self.parts.items():
            if len(strangers := np.setdiff1d(part.labels, known)):
                raise DataError(f"class {show(str(strangers[0]))} is in the {split} split, but not in training")
        labels = {split: np.searchsorted(known, part.labels) for split, part in self.parts.items()}
        return list(self.names or map(str, known)), labels

    def coded_targets(self) -> tuple[list[str], dict[str, Array]]:
        """The class names, if there are classes, and each part's targets as they are stored."""
        if self.task == "classification":
            classes, labels = self.classes()
            return classes, {split: indices.astype("<i8") for split, indices in labels.items()}
        return [], {split: part.labels.astype("<f8") for split, part in self.parts.items()}

    def outputs(self) -> int:
        """How many values a model gives for one example."""
        return len(self.classes()[0] if self.task == "classification" else self.targets)


@dataclass(frozen=True)
class DatasetEntry(Entry[Source]):
    """The factory takes the data's location: its `path` if it has that setting, else ACTUNE_DATA_DIR."""

    # Shape and class count from the settings, for data that may not have been downloaded yet.
    outline: Callable[[Mapping[str, Any]], tuple[tuple[int, ...], int]] | None = None
    folders: tuple[str, ...] = ()  # where in ACTUNE_DATA_DIR its files may be
    # What the factory takes of the study's `reading`, each None unless asked for. `task` is how to read the targets.
    takes: tuple[str, ...] = ()
    metric: str | None = None  # the default, if not its task's
    model: Mapping[str, Any] | None = None  # the default, where an example's shape does not settle it


def chunk_rows(shape: Sequence[int]) -> int:
    return max(1, _CHUNK_VALUES // math.prod(shape))


def in_memory(examples: Array, labels: Array) -> Part:
    def read(indices: Array) -> Iterator[Array]:
        size = chunk_rows(examples.shape[1:])
        return (examples[indices[start : start + size]] for start in range(0, len(indices), size))

    return Part(labels, read)


def picked(chunks: Iterator[Array], indices: Array) -> Iterator[Array]:
    """The rows at `indices`, from chunks that can only be read in order."""
    start = 0
    for chunk in chunks:
        low, high = np.searchsorted(indices, [start, start + len(chunk)])
        yield chunk[indices[low:high] - start]
        start += len(chunk)


def is_hidden(path: Path | str) -> bool:
    name = path if isinstance(path, str) else path.name
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "__pycache__")

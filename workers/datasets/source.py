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
IGNORED = -100  # a language model's target that counts for nothing
_CHUNK_VALUES = 2**22
_WIDEST_SPAN = 1e30  # of a regression's target, as the errors on test examples are stored in float32

SUBSET_OPTIONS = {
    "train_size": Option(int, None, "train on a subset of this many examples", low=2),
    "val_size": Option(int, None, "validate on a subset of this many", low=1),
    "test_size": Option(int, None, "test on a subset of this many", low=1),
}
PATH = Option(str, None, "where the data is, within ACTUNE_DATA_DIR", required=True)


@dataclass(frozen=True)
class Part:
    """The examples that came as one split."""

    # Class names as text or numbers. For regression, float64 of shape (examples, targets). For a language model, token
    # ids of shape (examples, length); or, in a stream, only the one token that follows each example.
    labels: Array
    read: Callable[[Array], Iterator[Array]]  # ascending indices to chunks of examples; images as (H, W, C)


@dataclass(frozen=True)
class Key:
    """A column or array that decides how the examples are split."""

    name: str
    values: Array  # one for each example, part after part


@dataclass(frozen=True)
class Source:
    shape: tuple[int, ...]  # as a model sees one example: (C, H, W), (C, L) or (F,)
    parts: Mapping[str, Part]  # `train`, and perhaps `val` and `test`
    names: Sequence[str] | None = None  # of the classes, where labels are their numbers
    preprocessing: Mapping[str, Any] = field(default_factory=dict)  # how raw data became examples
    task: str = "classification"  # whose kind of targets it has
    tokens: bool = False  # the examples are integers that an embedding looks up
    vocabulary: int = 0  # for a language model, how many tokens it chooses from
    stream: bool = False  # the examples follow one another in one running text, whose next tokens are the targets
    scaling: Scaling = "standard"
    targets: Sequence[str] = ()  # for regression, each target's name
    columns: Mapping[str, str] = field(default_factory=dict)  # of a table: each one's kind
    left_out: Mapping[str, str] = field(default_factory=dict)  # columns, arrays, folders or files, with the reason
    notes: Sequence[str] = ()  # sentences on what was chosen, where the data could be read in another way
    groups: Key | None = None  # examples with one value stay on one side of every split
    times: Key | None = None  # the earliest examples are for training, and the latest for testing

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

    def _token_targets(self, split: str) -> Array:
        labels = self.parts[split].labels
        if labels.dtype.kind not in "iu" or labels.shape[1:] != (() if self.stream else self.shape):
            found = f"{labels.dtype} of shape {labels.shape[1:]}"
            raise DataError(f"a language model needs a token id for each of the {self.shape[0]} positions, not {found}")
        if len(strangers := labels[(labels >= self.vocabulary) | ((labels < 0) & (labels != IGNORED))]):
            raise DataError(
                f"the {split} data has the target {strangers[0]}: use token ids from 0 to {self.vocabulary - 1}, "
                f"or {IGNORED} for a position to leave out"
            )
        return labels.astype("<i4")

    def _amounts(self) -> dict[str, Array]:
        amounts = {split: part.labels.astype("<f8") for split, part in self.parts.items()}
        spans = np.ptp(np.concatenate(list(amounts.values())), axis=0)
        for name, span in zip(self.targets, spans, strict=False):
            if span and not 1 / _WIDEST_SPAN <= span <= _WIDEST_SPAN:
                limits = f"{1 / _WIDEST_SPAN:g} to {_WIDEST_SPAN:g}"
                raise DataError(f"the target {show(name)} spans {span:.3g}, outside {limits}: give it in other units")
        return amounts

    def coded_targets(self) -> tuple[list[str], dict[str, Array]]:
        """The class names, if there are classes, and each part's targets as they are stored."""
        if self.task == "classification":
            classes, labels = self.classes()
            return classes, {split: indices.astype("<i8") for split, indices in labels.items()}
        if self.task == "language_model":
            return [], {split: self._token_targets(split) for split in self.parts}
        return [], self._amounts()

    def outputs(self) -> int:
        """How many values a model gives for one example, or for one position of it."""
        if self.task == "language_model":
            return self.vocabulary
        return len(self.classes()[0] if self.task == "classification" else self.targets)


@dataclass(frozen=True)
class DatasetEntry(Entry[Source]):
    """The factory takes the data's location: its `path` if it has that setting, else ACTUNE_DATA_DIR."""

    # Shape and class count from the settings, for data that may not have been downloaded yet.
    outline: Callable[[Mapping[str, Any]], tuple[tuple[int, ...], int]] | None = None
    examples: int | None = None  # with `outline`: about how many are trained on, to tell how long a study takes
    folders: tuple[str, ...] = ()  # where in ACTUNE_DATA_DIR its files may be
    # What the factory takes of the study's `reading`, each None unless asked for. `task` is how to read the targets.
    takes: tuple[str, ...] = ()
    small: bool = False  # a built-in set that gets folds by default, over all its parts
    metric: str | None = None  # the default, if not its task's
    model: Mapping[str, Any] | None = None  # the default, where an example's shape does not settle it
    training: Mapping[str, Any] = field(default_factory=dict)  # defaults in place of the task's


def chunk_rows(shape: Sequence[int]) -> int:
    return max(1, _CHUNK_VALUES // math.prod(shape))


def token_dtype(vocabulary: int) -> str:
    """The smallest that holds every id, of those that torch can index on any device."""
    return next(name for name in ("uint8", "int16", "int32") if vocabulary - 1 <= np.iinfo(name).max)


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

"""NumPy arrays, from an .npz file or a plug-in."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from actune.errors import DataError
from actune.options import Option, unknown
from workers.datasets.array_layout import LAYOUT, arrangement, guess_layout, unchanged
from workers.datasets.array_names import Pairs, find_pairs
from workers.datasets.array_targets import Targets, as_outputs, read_targets, read_tokens
from workers.datasets.npz_file import NpzFile
from workers.datasets.source import PATH, SUBSET_OPTIONS, Array, DatasetEntry, Key, Part, Source, chunk_rows, picked
from workers.datasets.split_names import SPLIT_OPTIONS


class _InMemory:
    """A plug-in's arrays, read as those of an `NpzFile` are."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._arrays = {}
        for key, value in given.items():
            try:
                self._arrays[key] = np.asarray(value)
            except ValueError as error:
                raise DataError(f"`{key}` is not one array: give all its rows the same shape") from error
        self.keys = list(self._arrays)

    def header(self, key: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        return self._arrays[key].shape, self._arrays[key].dtype

    def whole(self, key: str) -> Array:
        return self._arrays[key]

    def chunks(self, key: str) -> Iterator[Array]:
        array = self._arrays[key]
        size = chunk_rows(array.shape[1:])
        return (array[start : start + size] for start in range(0, len(array), size))


@dataclass(frozen=True, kw_only=True)
class _Settings:
    """`ARRAY_OPTIONS`, and the study's task."""

    task: str | None
    layout: str | None
    inputs: str | None = None
    target: str | None = None
    group: str | None = None
    exact_labels: bool = False
    raw: bool = False
    outputs: int | None = None
    scale_targets: bool = True
    ignore: Sequence[str] = ()
    train_split: str | None = None
    val_split: str | None = None
    test_split: str | None = None


def _pairs(arrays: NpzFile | _InMemory, settings: _Settings) -> Pairs:
    for key in settings.ignore:
        if key not in arrays.keys:
            raise DataError(f"`ignore`: {unknown('array', key, arrays.keys)}")
    shapes = {key: arrays.header(key)[0] for key in arrays.keys if key not in settings.ignore}
    splits = {"train": settings.train_split, "val": settings.val_split, "test": settings.test_split}
    return find_pairs(shapes, settings.inputs, settings.target, settings.group, splits)


def _ids(arrays: NpzFile | _InMemory, key: str, count: int) -> Array:
    ids = arrays.whole(key)
    if ids.shape not in ((count,), (count, 1)):
        raise DataError(f"`{key}` has shape {ids.shape}, but `group` needs one id for each of the {count:,} examples")
    # As text, so that splits may store their ids in different types.
    text = np.char.strip(ids.ravel().astype(str))
    if (missing := np.isin(text, ("", "nan", "None"))).any():
        raise DataError(f"`{key}` has no id at index {missing.argmax()}: fill it in, or remove the example")
    return np.array([id.removesuffix(".0") for id in text]) if ids.dtype.kind == "f" else text


def _groups(arrays: NpzFile | _InMemory, pairs: Pairs, name: str) -> Key:
    counts = {split: arrays.header(x)[0][0] for split, (x, _) in pairs.splits.items()}
    return Key(name, np.concatenate([_ids(arrays, pairs.ids[split], count) for split, count in counts.items()]))


def _targets(labels: Mapping[str, Array], settings: _Settings) -> Targets:
    if settings.task == "language_model":
        return read_tokens(labels, settings.outputs)
    if settings.raw:  # the model's outputs are flattened alike
        labels = {key: y.reshape(len(y), -1) if y.ndim > 2 and y.size else y for key, y in labels.items()}
    targets = read_targets(labels, settings.task, settings.exact_labels)
    return as_outputs(targets, settings.outputs) if settings.raw or settings.outputs else targets


def _source(arrays: NpzFile | _InMemory, settings: _Settings) -> Source:
    pairs = _pairs(arrays, settings)
    targets = _targets({y: arrays.whole(y) for _, y in pairs.splits.values()}, settings)
    headers = {x: arrays.header(x) for x, _ in pairs.splits.values()}
    example = headers[pairs.splits["train"][0]][0][1:]
    for x, y in pairs.splits.values():
        sizes, dtype = headers[x]
        count = len(targets.labels[y])
        if dtype.kind not in "biuf":
            raise DataError(f"`{x}` must hold real numbers, but holds {dtype}")
        if sizes != (count, *example) or 0 in sizes:
            raise DataError(f"`{x}` has shape {sizes}, but {count} labels need {(count, *example)}")
    is_bytes = all(dtype == np.uint8 for _, dtype in headers.values())
    is_whole = all(dtype.kind in "iu" for _, dtype in headers.values())
    is_text = targets.task == "language_model"
    if is_text and not (is_whole and len(example) == 1):
        raise DataError("a language model needs a row of token ids as each example")
    raw, tokens = settings.raw or is_text, is_text or (settings.raw and is_whole and not is_bytes)
    layout, layout_note = (settings.layout, None) if settings.layout or raw else guess_layout(example, is_bytes)
    shape, arrange = arrangement(example, layout) if layout else unchanged(example)
    kind = np.int64 if tokens else np.uint8 if is_bytes else np.float32 if raw else np.float64

    def read(key: str, indices: Array) -> Iterator[Array]:
        return (arrange(rows.astype(kind, copy=False)) for rows in picked(arrays.chunks(key), indices))

    return Source(
        shape,
        {split: Part(targets.labels[y], functools.partial(read, x)) for split, (x, y) in pairs.splits.items()},
        names=list(map(str, range(targets.outputs))) if targets.outputs and not is_text else None,
        preprocessing={"raw_targets": True} if targets.names and not settings.scale_targets else {},
        task=targets.task,
        tokens=tokens,
        vocabulary=targets.outputs if is_text else 0,
        scaling="raw" if raw else "standard",
        targets=targets.names,
        left_out=pairs.left_out | dict.fromkeys(settings.ignore, "listed in `ignore`"),
        notes=[note for note in (*pairs.notes, layout_note, *targets.notes) if note],
        groups=_groups(arrays, pairs, settings.group) if settings.group else None,
    )


def from_arrays(
    given: Mapping[str, Any], layout: str | None = None, task: str | None = None, **settings: Any
) -> Source:
    """`settings` are any others of `ARRAY_OPTIONS`."""
    return _source(_InMemory(given), _Settings(task=task, layout=layout, **settings))


def npz(path: Path, layout: str | None = None, task: str | None = None, **settings: Any) -> Source:
    file = NpzFile(path)
    source = _source(file, _Settings(task=task, layout=layout, **settings))
    return replace(source, left_out={**source.left_out, **dict.fromkeys(file.other_files, "not an array")})


ARRAY_OPTIONS = {
    "layout": LAYOUT,
    "inputs": Option(str, None, "the name that stands for `x` in the arrays' names, where it is not recognised"),
    "target": Option(str, None, "the name that stands for `y` in the arrays' names, where it is not recognised"),
    "group": Option(str, None, "an array of ids, such as patients': examples with one id stay on one side of a split"),
    "exact_labels": Option(bool, False, "take every different label for a class, even NA"),
    "raw": Option(
        bool, False, "give the model its examples as they are: not scaled or rearranged, and integers as such"
    ),
    "outputs": Option(int, None, "how many classes or tokens there are, numbered from 0", low=2, high=2**20),
    "scale_targets": Option(bool, True, "standardise a regression's targets for training"),
    "ignore": Option(str, [], "arrays to leave out", length=(0, 1000)),
    **SPLIT_OPTIONS,
}
ENTRY = DatasetEntry(
    npz,
    "your arrays: x and y, or x_train, y_train, x_test and so on",
    {"path": PATH, **ARRAY_OPTIONS, **SUBSET_OPTIONS},
    takes=("task",),
)

"""Arrays of labels, read as classes or as amounts to predict."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from actune.errors import DataError
from actune.options import show
from workers.datasets.source import MOST_CLASSES, Array
from workers.datasets.targets import guess_task


@dataclass(frozen=True)
class Targets:
    task: str
    labels: dict[str, Array]  # by key
    names: list[str] = field(default_factory=list)  # for regression
    notes: list[str] = field(default_factory=list)
    outputs: int = 0  # where a label is the number of a model's output: how many there are


def _missing(key: str, row: int, value: object) -> DataError:
    return DataError(f"`{key}` has {show(value)} in row {row}, which is no label: fill it in, or remove that example")


def _from_objects(y: Array, key: str) -> Array:
    """A plug-in may give a pandas column, which holds Python objects."""
    for place, value in np.ndenumerate(y):
        if not isinstance(value, str | bytes | numbers.Real | np.bool_) or value != value:
            raise _missing(key, place[0], value)
    return np.array(y.tolist())


def _checked(y: Array, key: str) -> Array:
    """One row for each example, of text or finite numbers."""
    if y.ndim not in (1, 2) or not y.size:
        raise DataError(
            f"`{key}` must hold one label, or one row of targets, for each example, but has shape {y.shape}"
        )
    y = y.reshape(len(y), -1)
    if y.dtype.kind in "OT":
        y = _from_objects(y, key)
    if y.dtype.kind == "S":
        y = np.char.decode(y, "utf-8", "backslashreplace")
    if y.dtype.kind not in "biufU":
        raise DataError(f"`{key}` must hold text or real numbers, but holds {y.dtype}")
    if y.dtype.kind == "f" and len(odd := np.argwhere(~np.isfinite(y.astype(float)))):
        raise _missing(key, int(odd[0, 0]), float(y[tuple(odd[0])]))
    return y


def _refuse_unlike(arrays: Mapping[str, Array]) -> None:
    (first_key, first), *others = arrays.items()
    for key, y in others:
        if (y.dtype.kind == "U") != (first.dtype.kind == "U"):
            raise DataError(f"one of `{first_key}` and `{key}` holds text and the other numbers: save them alike")
        if y.shape[1] != first.shape[1]:
            raise DataError(
                f"`{first_key}` has {first.shape[1]} values for each example, but `{key}` has {y.shape[1]}: "
                "save them alike"
            )


def is_one_hot(y: Array) -> bool:
    return y.dtype.kind != "U" and y.shape[1] > 1 and bool(np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all())


def _text_classes(arrays: Mapping[str, Array], exact: bool) -> Targets:
    """Checked as a table's target is. The training labels are enough, as other splits may add no class."""
    import pyarrow as pa  # training does without it, and without pandas

    from actune.tables.cells import tidy
    from workers.datasets.labels import Target, read_labels

    labels = {key: y[:, 0] for key, y in arrays.items()}
    key, texts = next(iter(labels.items()))
    target = Target(key)
    target.see(tidy(pa.array(texts)), list(range(len(texts))))
    checked = read_labels([target], "classification", None, exact)
    # A table's reader would also merge `a` with `a `, and `1` with `1.0`. Here each keeps its spelling.
    spellings: dict[object, str] = {}
    for text, row in zip(*np.unique(texts, return_index=True), strict=True):
        first = spellings.setdefault(checked.values[row], str(text))
        if first != text and not exact:
            raise DataError(
                f"the labels {show(first)} and {show(str(text))} in `{key}` look like one class: "
                "spell them alike or, if they are two, set `exact_labels: true`"
            )
    return Targets("classification", labels, notes=list(checked.notes))


def _pooled(arrays: Mapping[str, Array]) -> Array:
    return np.concatenate([y[:, 0] for y in arrays.values()], dtype=np.float64)


def _number_classes(arrays: Mapping[str, Array], notes: list[str], exact: bool) -> Targets:
    values = _pooled(arrays)
    odd = values[(values != np.round(values)) | (np.abs(values) >= 2**63)]
    if len(odd) and not exact and guess_task(values).task == "regression":
        raise DataError(
            f"`{next(iter(arrays))}` holds amounts such as {odd[0]:g}, which is no class label: set `task: regression`"
        )
    labels = {key: y[:, 0] if len(odd) else y[:, 0].astype(np.int64) for key, y in arrays.items()}
    return Targets("classification", labels, notes=notes)


def _amounts(arrays: Mapping[str, Array], notes: list[str]) -> Targets:
    width = next(iter(arrays.values())).shape[1]
    names = ["y"] if width == 1 else [f"y{column}" for column in range(width)]
    return Targets("regression", {key: y.astype(np.float64) for key, y in arrays.items()}, names, notes)


def as_outputs(targets: Targets, outputs: int | None) -> Targets:
    """Class i is the model's output i, even if some class has no example. Text labels are numbered in sorted order."""
    if targets.task != "classification" or any(y.dtype.kind != "i" for y in targets.labels.values()):
        return targets
    highest = max(int(y.max()) for y in targets.labels.values())
    count = outputs or max(2, min(highest + 1, MOST_CLASSES))
    for key, y in targets.labels.items():
        if len(strangers := y[(y < 0) | (y >= count)]):
            raise DataError(
                f"`{key}` has the label {strangers.max()}, but the model's outputs stand for the classes 0 to "
                f"{count - 1}: number the classes from 0, and give the model an output for each"
            )
    return replace(targets, outputs=count)


def read_tokens(given: Mapping[str, Array], vocabulary: int | None) -> Targets:
    """A target for each position of each example. The source checks their range."""
    for key, y in given.items():
        if y.dtype.kind not in "iu" or y.ndim != 2 or not y.size:
            raise DataError(f"a language model needs a row of token ids for each example, but `{key}` has not")
    highest = max(int(y.max()) for y in given.values())
    return Targets("language_model", dict(given), outputs=vocabulary or max(2, highest + 1))


def read_targets(given: Mapping[str, Array], task: str | None, exact: bool) -> Targets:
    """`given` has each split's labels by key, the training split's first. With `exact`, every label is a class."""
    if task not in ("classification", "regression"):
        task = "classification" if exact else None
    arrays = {key: _checked(y, key) for key, y in given.items()}
    key, first = next(iter(arrays.items()))
    if task != "regression" and all(y.shape[1] == 1 or is_one_hot(y) for y in arrays.values()):
        one_hot = {name: y.argmax(1)[:, None] for name, y in arrays.items() if y.shape[1] > 1}
        task = "classification" if one_hot else task
        arrays |= one_hot
    _refuse_unlike(arrays)
    is_text, width = first.dtype.kind == "U", arrays[key].shape[1]
    if width > 1 and (is_text or task == "classification"):
        raise DataError(
            f"`{key}` must hold one label, or one one-hot row, for each example, but has shape {first.shape}: "
            "for several amounts, save numbers and set `task: regression`"
        )
    if is_text:
        if task == "regression":
            raise DataError(f"regression needs numbers, but `{key}` holds text: save it with .astype(float)")
        return _text_classes(arrays, exact)
    note = None
    if task is None and width > 1:
        task = "regression"
        note = f"The rows of `{key}` are not all one-hot, so they were taken for {width} amounts to predict."
    elif task is None:
        task, note = guess_task(_pooled(arrays))
    notes = [note] if note else []
    if task == "regression":
        return _amounts(arrays, notes)
    classes = _number_classes(arrays, notes, exact)
    if first.shape[1] == 1 and all(y.dtype.kind == "O" for y in given.values()):  # named as Python prints them
        return replace(classes, labels={key: y.reshape(-1).astype(str) for key, y in given.items()})
    return classes

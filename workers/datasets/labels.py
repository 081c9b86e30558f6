"""A table's target columns, as class labels or as amounts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from actune.errors import DataError
from actune.options import show
from actune.tables.cells import MISSING, as_numpy, matches, numbers
from workers.datasets.columns import Column
from workers.datasets.source import Array
from workers.datasets.spellings import twins, without_slips
from workers.datasets.targets import FEW_VALUES, guess_task

_MISSING = pa.array([*MISSING.to_pylist(), "\\n", "#na", "n.a.", "(null)", "<null>"])
_COMPLETE_PAIRS = ({"yes", "no"}, {"y", "n"}, {"true", "false"}, {"t", "f"}, {"male", "female"}, {"m", "f"})
_PADDED = r"^[+-]?0\d"
_EXACT = "set `exact_labels: true`"


@dataclass(frozen=True)
class Labels:
    task: str
    values: Array  # class names, or float64 of shape (rows, targets)
    notes: Sequence[str] = ()

    @property
    def is_sorted(self) -> bool:
        """Whether a row's place in the file tells its target."""
        if self.task == "regression":
            steps = np.diff(self.values, axis=0)
            return bool(((steps >= 0).all(0) | (steps <= 0).all(0)).any())
        return bool((self.values[1:] != self.values[:-1]).sum() < 2 * len(np.unique(self.values)))


def _none_is_a_class(none: str, others: list[str]) -> bool:
    """It is in none, mild, severe. It is not where it stands out as a program's word for a missing value."""
    if {other.casefold() for other in others} in _COMPLETE_PAIRS:
        return False
    styles = (str.islower, str.isupper, lambda text: text[0].isupper() and not text.isupper())
    return len(others) == 1 or any(style(none) and style(other) for style in styles for other in others)


class Target:
    """Give `see` every chunk, then pass it to `read_labels`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.column = Column(name)
        self.chunks: list[pa.Array] = []
        self.maybe_missing: dict[str, int] = {}  # each spelling, and the first row that has it

    def see(self, cells: pa.Array, rows: list[int]) -> None:
        self.column.see(cells, rows)
        self.chunks.append(cells)
        for text in pc.unique(cells.filter(pc.is_in(pc.utf8_lower(cells), _MISSING))).to_pylist():
            self.maybe_missing.setdefault(text, rows[pc.index(cells, text).as_py()])

    def distinct(self) -> tuple[pa.Array, Array]:
        """The different cells, and each row's place among them."""
        encoded = pa.chunked_array(self.chunks).dictionary_encode().combine_chunks()
        return encoded.dictionary, as_numpy(encoded.indices)

    def check_present(self, classes: Sequence[str] = ()) -> None:
        """Refuse every spelling of a missing value, but for those that are `classes`."""
        absent = [(row, text) for text, row in self.maybe_missing.items() if text not in classes]
        if absent:
            row, text = min(absent)
            problem = f"row {row}: the target is missing in column {show(self.name)}: fill it in, or delete the row"
            may_be_class = text and len(self.column.values) <= FEW_VALUES
            raise DataError(f"{problem}. If {show(text)} is a class, {_EXACT}" if may_be_class else problem)

    def amounts(self, decimal: str | None) -> Array:
        self.check_present()
        if "text" in self.column.first:
            raise self.column.problem("text", "is not a number, and regression needs one in every row")
        mark = self.column.decimal(decimal)
        values = np.concatenate([numbers(cells, mark) for cells in self.chunks])
        if np.isinf(values).any():
            raise DataError(f"the target {show(self.name)} has a number that is too large")
        if values.min() == values.max():
            raise DataError(f"the target {show(self.name)} is the same in every row, so there is nothing to predict")
        last, others = abs(values[-1]), values[:-1]
        if last > 3 * np.abs(others).max() and np.isclose(values[-1], others.sum(), rtol=1e-6, atol=0):
            raise DataError(f"the last row holds the total of {show(self.name)}, and is no example: delete it")
        return values


def _text_classes(target: Target, texts: list[str], index: Array) -> Labels:
    others = [text for text in texts if text not in target.maybe_missing]
    classes = [text for text in target.maybe_missing if text.casefold() == "none" and _none_is_a_class(text, others)]
    notes = [f"The label {show(text)} was taken for a class. If it means missing, delete its rows." for text in classes]
    if any(other.startswith("+") for other in others):
        classes += ["-", "--"]
    target.check_present(classes)
    if len(texts) > max(FEW_VALUES, len(index) / 2):
        raise DataError(
            f"the target {show(target.name)} has {len(texts)} different texts in {len(index)} rows, which are too "
            "many to be classes: check `target`, or write amounts as plain numbers"
        )
    for key, difference in ((str.casefold, "letter case"), (without_slips, "punctuation, spaces or accents")):
        if pair := twins(texts, key):
            raise DataError(
                f"the labels {pair} differ only in {difference}: spell them alike or, if they are two, {_EXACT}"
            )
    return Labels("classification", np.array(texts)[index], notes)


def _number_twins(cells: pa.Array, values: Array) -> str | None:
    """Two spellings of one number that may be two classes: 1.1 and 1.10, or 01 and 1, but not 1 and 1.0."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    plain = (values == np.round(values)) & (np.abs(values) < 2**53) & ~matches(cells, f"{_PADDED}|[eE]")
    doubtful = np.flatnonzero((counts[places] > 1) & ~plain)
    if not len(doubtful):
        return None
    first, second = cells.filter(places == places[doubtful[0]])[:2].to_pylist()
    return f"the labels {show(first)} and {show(second)} are one number, but may be two classes"


def _number_classes(cells: pa.Array, index: Array, decimal: str, notes: list[str]) -> Labels:
    values = numbers(cells, decimal)
    if np.isnan(values).any():  # they have another decimal mark than the features
        return Labels("classification", np.array(cells.to_pylist())[index], notes)
    if (values == np.round(values)).all() and np.abs(values).max() < 2**53:
        values = values.astype(np.int64)
    return Labels("classification", values[index], notes)


def _numeric_labels(target: Target, task: str | None, decimal: str | None) -> Labels:
    """For a column that holds nothing but numbers."""
    target.check_present()
    cells, index = target.distinct()
    values = numbers(cells, target.column.decimal(decimal or "."))
    guess = guess_task(values[index])
    distinct = len(np.unique(values))
    clash = _number_twins(cells, values)
    repeated = len(index) >= 5 * distinct
    codes = repeated and matches(cells, r"^0\d+$").any()  # no amount is written as 0042
    if task is None and guess.task == "regression" and not codes:
        if clash and repeated:
            raise DataError(f"{clash}: if they are amounts, set `task: regression`, and if they are classes, {_EXACT}")
        return Labels("regression", target.amounts(decimal)[:, None], [guess.note] if guess.note else [])
    if guess.task == "regression" and guess.note is None and distinct > FEW_VALUES:
        raise DataError(
            f"the target {show(target.name)} holds measurements, not class labels ({distinct} different numbers in "
            f"{len(index)} rows): set `task: regression` or, if each names a class, {_EXACT}"
        )
    if clash:
        raise DataError(f"{clash}: spell them alike or, if they are two, {_EXACT}")
    return _number_classes(cells, index, decimal or ".", [guess.note] if guess.note and not (task or codes) else [])


def read_labels(targets: Sequence[Target], task: str | None, decimal: str | None, exact: bool) -> Labels:
    """`task` is None to tell it from the cells. With `exact`, every different text is a class."""
    if len(targets) > 1 or task == "regression":
        if task == "classification" or exact:
            raise DataError("classes need one `target` column, and `exact_labels` is only for classes")
        return Labels("regression", np.stack([target.amounts(decimal) for target in targets], axis=1))
    [target] = targets
    column = target.column
    if not exact and column.numeric and "text" not in column.first:
        return _numeric_labels(target, task, decimal)
    cells, index = target.distinct()
    if exact:
        target.check_present([text for text in target.maybe_missing if text])
        return Labels("classification", np.array(cells.to_pylist())[index])
    values = numbers(cells, "," if "," in column.first else ".")
    known = ~np.isnan(values)
    if column.is_numeric and guess_task(values[index][known[index]]).task == "regression":
        target.check_present()
        raise column.problem("text", f"is not a number, as the rest are: mend it or, if they are classes, {_EXACT}")
    return _text_classes(target, cells.to_pylist(), index)

"""Decides whether a table's column is numeric or categorical, and encodes it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from actune.errors import DataError
from actune.options import show
from workers.datasets.source import Array

MOST_CATEGORIES = 1000
_MISSING = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "–", "—", "."])  # noqa: RUF001


def _number(point: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+)"  # noqa: RUF001
    return rf"^[+-]?({whole}([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?$"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}


def _bare(cells: pa.Array) -> pa.Array:
    """Without what spreadsheets put around a number."""
    cells = pc.replace_substring_regex(cells, r" ?[$€£¥%] ?|^'", "")
    return pc.replace_substring_regex(pc.replace_substring(cells, "−", "-"), r"^\((.*)\)$", r"-\1")  # noqa: RUF001


def numbers(cells: pa.Array, decimal: str) -> Array:
    """Each cell's value, or NaN."""
    bare = _bare(pc.utf8_lower(cells))
    bare = pc.if_else(pc.match_substring_regex(bare, _NUMBER[decimal]), bare, None)
    digits = pc.replace_substring(pc.replace_substring_regex(bare, rf"[^0-9e+\-{decimal}]|^\+", ""), decimal, ".")
    return np.asarray(digits.cast(pa.float64()).to_numpy(zero_copy_only=False))


class Column:
    """Give `see` every chunk, then call `settle`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.present = self.numeric = 0
        self.has_missing = False
        self.values: set[str] = set()
        # The first (row, cell) that is: no number; a number only with that decimal mark; a different one with each.
        self.first: dict[str, tuple[int, str]] = {}
        self.decimal: str | None = None
        self.categories: list[str] = []

    def see(self, cells: pa.Array, rows: list[int]) -> None:
        distinct = cells.dictionary_encode()
        lower, index = pc.utf8_lower(distinct.dictionary), distinct.indices.to_numpy()
        counts, bare = np.bincount(index), _bare(lower)
        missing, point, comma, marked = (
            mask.to_numpy(zero_copy_only=False)
            for mask in (
                pc.is_in(lower, _MISSING),
                *(pc.match_substring_regex(bare, pattern) for pattern in (*_NUMBER.values(), "[.,]")),
            )
        )
        self.has_missing |= bool(missing.any())
        self.present += counts[~missing].sum()
        self.numeric += counts[point | comma].sum()
        if len(self.values) <= MOST_CATEGORIES:
            self.values.update(lower.filter(~missing)[: MOST_CATEGORIES + 1].to_pylist())
        kinds = {
            "text": ~(missing | point | comma),
            ".": point & ~comma,
            ",": comma & ~point,
            "either": point & comma & marked,
        }
        for kind, mask in kinds.items():
            if kind not in self.first and mask.any():
                place = int(mask[index].argmax())
                self.first[kind] = rows[place], cells[place].as_py()

    @property
    def is_numeric(self) -> bool:
        return self.numeric * 2 > self.present

    def _problem(self, kind: str, rule: str) -> DataError:
        row, cell = self.first[kind]
        return DataError(f"row {row}: {show(cell)} in column {show(self.name)} {rule}")

    def settle(self, decimal: str | None, categorical: bool) -> None:
        """`decimal` is the file's decimal mark, if that is known."""
        if categorical or not self.is_numeric:
            if len(self.values) > min(MOST_CATEGORIES, max(20, self.present * 0.9)):
                raise DataError(
                    f"column {show(self.name)} has too many different texts to be a category, such as "
                    f"{show(min(self.values))}: list it under `ignore`, or turn it into numbers"
                )
            self.categories = sorted(self.values)
            return
        if "text" in self.first:
            raise self._problem(
                "text", "is not a number, as the rest are: mend it, or list the column under `categorical`"
            )
        own = [mark for mark in ".," if mark in self.first]
        if len(own) == 2:
            raise self._problem(max(own, key=self.first.__getitem__), "has another decimal mark than the rows above")
        if not own and decimal is None and "either" in self.first:
            raise self._problem("either", "could have a decimal mark or a thousands separator: set `decimal`")
        self.decimal = own[0] if own else decimal or "."

    @property
    def width(self) -> int:
        return (1 if self.decimal else len(self.categories)) + self.has_missing

    def encode(self, cells: pa.Array) -> Array:
        """A number or one-hot categories, then a flag for a missing value if the column has any."""
        if self.decimal:
            values = numbers(cells, self.decimal)
            return np.stack([values, np.isnan(values)][: self.width], axis=1)
        index = pc.index_in(pc.utf8_lower(cells), pa.array(self.categories, pa.string())).fill_null(
            len(self.categories)
        )
        return np.asarray(index.to_numpy()[:, None] == np.arange(self.width))

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "categories": None if self.decimal else self.categories,
            "missing_flag": self.has_missing,
        }

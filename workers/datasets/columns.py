"""Decides whether a table's column holds numbers, times or categories."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from actune.errors import DataError
from actune.options import show
from actune.tables.cells import is_missing, number_kinds
from actune.tables.features import Feature
from workers.datasets.time_columns import TimeColumn

MOST_CATEGORIES = 1000
WITH_TOKENIZER = "choose a model with a tokenizer, such as {name: huggingface, id: distilbert/distilbert-base-uncased}"


class Column:
    """Give `see` every chunk, then ask for its `feature`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.present = self.numeric = 0
        self.unrepeated = 0  # the number of different cells in each chunk, summed
        self.has_missing = False
        self.values: set[str] = set()
        # The first (row, cell) that is: no number; a number only with that decimal mark; a different one with each.
        self.first: dict[str, tuple[int, str]] = {}
        self.times: TimeColumn | None = TimeColumn(name)

    def see(self, cells: pa.Array, rows: list[int]) -> None:
        distinct = cells.dictionary_encode()
        texts, index = distinct.dictionary, distinct.indices.to_numpy()
        counts, missing, kinds = np.bincount(index), is_missing(texts), number_kinds(texts)
        number = kinds.pop("number")
        self.has_missing |= bool(missing.any())
        self.present += int(counts[~missing].sum())
        self.unrepeated += (~missing).sum()
        self.numeric += int(counts[number].sum())
        if len(self.values) <= MOST_CATEGORIES:
            self.values.update(pc.unique(pc.utf8_lower(texts.filter(~missing)))[: MOST_CATEGORIES + 1].to_pylist())
        for kind, mask in {"text": ~(missing | number), **kinds}.items():
            if kind not in self.first and mask.any():
                place = int(mask[index].argmax())
                self.first[kind] = rows[place], cells[place].as_py()
        # Looking on for times among numbers or plain words would only slow the reading.
        if self.times and (self.is_numeric or (self.present >= 20 and not self.times.may_be(texts))):
            self.times = None
        if self.times:
            self.times.see(texts, index, rows)

    @property
    def is_numeric(self) -> bool:
        return self.numeric * 2 > self.present

    @property
    def has_words(self) -> bool:
        return not self.is_numeric and not (self.times and self.times.share > 0.5)

    @property
    def has_too_many_texts(self) -> bool:
        return len(self.values) > min(MOST_CATEGORIES, max(20, self.present * 0.9))

    def problem(self, kind: str, rule: str) -> DataError:
        row, cell = self.first[kind]
        return DataError(f"row {row}: {show(cell)} in column {show(self.name)} {rule}")

    def decimal(self, usual: str | None) -> str:
        """This column's decimal mark. `usual` is the file's, if that is known."""
        own = [mark for mark in ".," if mark in self.first]
        if len(own) == 2:
            raise self.problem(max(own, key=self.first.__getitem__), "has another decimal mark than the rows above")
        if not own and usual is None and "either" in self.first:
            raise self.problem("either", "could have a decimal mark or a thousands separator: set `decimal`")
        return own[0] if own else usual or "."

    def feature(self, categorical: bool, date_order: str | None) -> Feature:
        if not categorical and self.is_numeric:
            if "text" in self.first:
                raise self.problem(
                    "text", "is not a number, as the rest are: mend it, or list the column under `categorical`"
                )
            return Feature(self.name, missing_flag=self.has_missing)
        if not categorical and self.times and (order := self.times.settle(date_order, len(self.values))):
            return Feature(self.name, missing_flag=self.times.has_missing, time=order)
        if self.has_too_many_texts:
            raise DataError(
                f"column {show(self.name)} has too many different texts to be a category, such as "
                f"{show(min(self.values))}: list it under `ignore`, or turn it into numbers. "
                f"To learn from free text, {WITH_TOKENIZER}"
            )
        return Feature(self.name, sorted(self.values), self.has_missing)


def usual_decimal(features: Collection[Column], delimiter: str | None) -> str | None:
    """The file's decimal mark, if its columns show one."""
    numeric = [column for column in features if column.is_numeric]
    marks = {mark for column in numeric for mark in ".," if mark in column.first}
    doubtful = any("," in column.first["either"][1] for column in numeric if "either" in column.first)
    if not marks and delimiter != ";" and not doubtful:
        return "."
    return marks.pop() if len(marks) == 1 else None

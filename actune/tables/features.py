"""How one column's cells become features, in training and in prediction alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from actune.errors import DataError
from actune.options import show
from actune.tables.cells import Array, as_numpy, is_missing, numbers
from actune.tables.times import CLOCK, DAY, Times, is_missing_time


def _meanings(cells: pa.Array) -> Array:
    """The number, truth value or time that each lower-case cell spells, or NaN."""
    cells = pc.replace_substring_regex(pc.replace_substring_regex(cells, "^true$", "1"), "^false$", "0")
    values = numbers(cells, ".")
    for others in (numbers(cells, ","), Times(cells).seconds("ymd")):
        values = np.where(np.isnan(values), others, values)
    return values


@dataclass(frozen=True)
class Feature:
    name: str
    categories: list[str] | None = None  # in lower case
    missing_flag: bool = False
    time: str | None = None  # for times: the order of day, month and year, or CLOCK

    @classmethod
    def described(cls, description: Mapping[str, Any]) -> "Feature":
        return cls(description["name"], description["categories"], description["missing_flag"], description.get("time"))

    def describe(self) -> dict[str, Any]:
        """This is part of the data's fingerprint, so a key added for every column would stop stored studies."""
        description = {"name": self.name, "categories": self.categories, "missing_flag": self.missing_flag}
        return {**description, "time": self.time} if self.time else description

    @property
    def kind(self) -> str:
        if self.time:
            return "time"
        return "number" if self.categories is None else "category"

    @property
    def width(self) -> int:
        return (1 if self.categories is None else len(self.categories)) + self.missing_flag

    def encode(self, cells: pa.Array, decimal: str) -> Array:
        """A number or one-hot categories, then a flag for a missing value if training had any."""
        if self.categories is not None:
            return np.asarray(self._places(cells, self.categories)[:, None] == np.arange(self.width))
        values = self._seconds(cells, self.time) if self.time else numbers(cells, decimal)
        valueless = ~np.isfinite(values)
        if valueless.any():
            self._check_missing(cells.filter(valueless))
        return np.stack([values, np.isnan(values)][: self.width], axis=1)

    def _check_missing(self, valueless: pa.Array) -> None:
        missing = is_missing_time(valueless) if self.time else is_missing(valueless)
        if not missing.all():
            cell = valueless[int(missing.argmin())].as_py()
            hint = " like those in training: write it as 2024-01-31 13:45" if self.time else ""
            raise DataError(f"{show(cell)} in column {show(self.name)} is not a {self.kind}{hint}")

    @staticmethod
    def _seconds(cells: pa.Array, order: str) -> Array:
        times = Times(cells)
        values = times.seconds(order)
        if order == CLOCK:
            # pandas puts a date in front of a time of day when it parses one.
            return np.where(np.isnan(values), times.seconds("ymd") % DAY, values)
        return values

    @staticmethod
    def _places(cells: pa.Array, categories: list[str]) -> Array:
        """Each cell's place among the categories: one past the last if it is missing, and -1 if it is new."""
        lower, known = pc.utf8_lower(cells), pa.array(categories, pa.string())
        places = as_numpy(pc.index_in(lower, known).fill_null(-1))
        if places.min() >= 0:
            return places
        places = np.where(is_missing(lower), len(categories), places)
        new = places == -1
        if new.any():
            # pandas respells what it parses: the category 01 comes back as 1, or as 1.0 beside a missing value.
            wanted = pa.array(_meanings(lower.filter(new)), from_pandas=True)
            places[new] = as_numpy(pc.index_in(wanted, pa.array(_meanings(known))).fill_null(-1))
        return places

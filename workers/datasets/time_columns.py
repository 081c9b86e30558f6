"""Decides whether a column holds points in time, and in which order its dates give day, month and year."""

import numpy as np
import pyarrow as pa

from actune.errors import DataError
from actune.options import show
from actune.tables.cells import Array, matches
from actune.tables.times import CLOCK, ORDERS, Times, is_missing_time

_FEW_CLOCK_TIMES = 20
_MAY_BE_A_TIME = r"\d[-/.: 年].*\d|\d{4}"
_COULD_BE_ELSE = r"^\d+[-/:]\d+$"  # seasons such as 2011-12, and ratios such as 1:10


class _Reading:
    """What a column is, if it is read in one order."""

    def __init__(self) -> None:
        self.count = 0
        self.failure: tuple[int, str] | None = None  # the first (row, cell) that does not read so
        self.earliest, self.latest = np.inf, -np.inf

    @property
    def span(self) -> float:
        return self.latest - self.earliest


class TimeColumn:
    """Give `see` every chunk, then call `settle`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.present = self.full_dates = 0
        self.has_missing = False
        self.readings = {order: _Reading() for order in (*ORDERS, CLOCK)}
        self.doubtful: tuple[int, str] | None = None  # the first (row, cell) that depends on the order

    def may_be(self, cells: pa.Array) -> bool:
        """Whether the cells seen so far, or else these, could include a time."""
        return self.share > 0 if self.present >= 20 else bool(matches(cells, _MAY_BE_A_TIME).any())

    def see(self, cells: pa.Array, index: Array, rows: list[int]) -> None:
        """`cells` are a chunk's different cells, and `index` has each row's place among them."""

        def first(mask: Array) -> tuple[int, str] | None:
            place = int(mask[index].argmax())
            return (rows[place], cells[index[place]].as_py()) if mask.any() else None

        counts, present = np.bincount(index), ~is_missing_time(cells)
        self.present += int(counts[present].sum())
        self.has_missing |= not present.all()
        values = {order: np.full(len(cells), np.nan) for order in self.readings}
        candidates = matches(cells, _MAY_BE_A_TIME)
        if candidates.any():
            times = Times(cells.filter(candidates))
            for order, seconds in values.items():
                seconds[candidates] = times.seconds(order)
        for order, reading in self.readings.items():
            read = ~np.isnan(values[order])
            reading.count += int(counts[read].sum())
            reading.failure = reading.failure or first(present & ~read)
            reading.earliest = values[order][read].min(initial=reading.earliest)
            reading.latest = values[order][read].max(initial=reading.latest)
        dates = np.stack([values[order] for order in ORDERS])
        self.doubtful = self.doubtful or first(np.fmax.reduce(dates) > np.fmin.reduce(dates))
        any_time = ~np.isnan(dates).all(0) | ~np.isnan(values[CLOCK])
        self.full_dates += counts[any_time & ~matches(cells, _COULD_BE_ELSE)].sum()

    @property
    def share(self) -> float:
        """How many of the cells so far read as times, in the order that fits best."""
        return max(reading.count for reading in self.readings.values()) / max(self.present, 1)

    def settle(self, order: str | None, distinct: int) -> str | None:
        """How the column reads, or None if it holds no times. `order` is the user's, if they gave one."""
        whole = {name: reading for name, reading in self.readings.items() if reading.count and not reading.failure}
        if CLOCK in whole:
            return CLOCK if self.full_dates or distinct > _FEW_CLOCK_TIMES else None
        if not whole:
            if self.full_dates * 2 <= self.present:
                return None
            likeliest = max(self.readings.values(), key=lambda reading: reading.count)
            raise self._problem(likeliest.failure, "is not a date or time like the rest: mend it")
        if len(whole) == len(ORDERS) and not self.doubtful:
            return "ymd"
        if order in whole:
            return order
        if order:
            raise self._problem(self.readings[order].failure, f"is not a date in the order {order}: mend `date_order`")
        # 25/01/24 could start with its year, but that is rare enough to doubt only if the dates then lie closer.
        if "ymd" in whole and any(reading.span < whole["ymd"].span for reading in whole.values()):
            del whole["ymd"]
        if len(whole) > 1 and self.doubtful:
            choices = " or ".join(f"`date_order: {name}`" for name in whole)
            raise self._problem(self.doubtful, f"could have its day and month in more than one order: set {choices}")
        return next(iter(whole))

    def _problem(self, where: tuple[int, str] | None, rule: str) -> DataError:
        assert where
        row, cell = where
        return DataError(
            f"row {row}: {show(cell)} in column {show(self.name)} {rule}, or list the column under `categorical`"
        )

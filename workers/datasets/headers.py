"""Finds a text table's delimiter and header in its first rows."""

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from actune.errors import DataError, UnknownColumn
from actune.options import show
from actune.tables.cells import Array, is_missing, matches, numbered_name, numbers, same_name, tidy

DELIMITERS = "\t;|, "  # where several fit equally, the first wins: commas and spaces also occur inside cells
SAMPLE_ROWS = 150
_TITLE_ROWS = 50
_COLUMNS_JUDGED = 50
_DATE_OR_TIME = r"^\d{1,4}([-/.]\d\d?[-/.]\d\d|:\d\d)|^\d{4}[-/.]\d\d?[-/.]\d"
NO_HEADER = (
    "set `header: false`. The columns are then named column_1, column_2 and so on, "
    "and the last is the target unless `target` names another"
)


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    header: Row | None = None


def unknown_column(name: str, names: list[str]) -> str:
    named = [known for known in names if known]
    listed = ", ".join(known[:80] for known in named[:40]) + (" and more" if len(named) > 40 else "")
    by_spelling = {same_name(known): known for known in named}
    near = difflib.get_close_matches(same_name(name[:80]), by_spelling, n=1, cutoff=0.75)
    hint = f": did you mean `{by_spelling[near[0]]}`?" if near else "."
    return f"unknown column {show(name)}{hint} The columns are {listed}"


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _usual_width(rows: list[Row]) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    if not rows:
        return 0, 0
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda width: (counts[width], width))
    return width, counts[width] / len(rows)


def _likeliest_delimiter(samples: Mapping[str, list[Row]]) -> str:
    shares: dict[str, float] = {}
    for delimiter, rows in samples.items():
        width, share = _usual_width(rows)
        if width > 1 and (delimiter != " " or not shares):
            shares[delimiter] = share
    return max(shares, key=shares.__getitem__, default=",")


def _values(cells: pa.Array) -> Array:
    with_point = numbers(cells, ".")
    return np.where(np.isnan(with_point), numbers(cells, ","), with_point)


def _numbers_its_columns(cells: list[str]) -> bool:
    """pandas names columns 0, 1, 2 and so on when they have no names."""
    digits = [cell.strip() for cell in cells if re.fullmatch(r"[-+]?[\d.,]+", cell.strip())]
    if len(cells) == len(digits) < 3:
        return False
    return any(digits == [str(start + place) for place in range(len(digits))] for start in (0, 1))


def _judge_cell(column: list[str], numbered: bool) -> str | None:
    """Whether a column's first cell is "like" or "unlike" those below, or is a "name" above numbers or times."""
    cells = tidy(pa.array(column, pa.string()))
    missing = is_missing(cells)
    if missing[0] or missing[1:].all():
        return None
    cells = cells.filter(~missing)
    values, times = _values(cells), matches(cells, _DATE_OR_TIME)
    if times[1:].mean() > 0.5:
        return "like" if times[0] else "name"
    if np.isfinite(values[1:]).mean() > 0.5:
        if np.isnan(values[0]):
            return "name"
        if numbered:
            return None
        below = values[1:][np.isfinite(values[1:])]
        return "like" if abs(values[0] - below.mean()) <= 3 * np.ptp(below) + 1 else "unlike"
    first, *texts = cells.to_pylist()
    if first in texts:
        return "like"
    return "unlike" if len(set(texts)) * 2 <= len(texts) else None  # a new text among all-new texts says nothing


class _Verdicts:
    """How a row's cells compare with the other rows'."""

    def __init__(self, row: Row, rows: list[Row]) -> None:
        cells = _with_row_names(row, rows)
        start = min(row.line, _first_full_row(rows).line)  # a row near the end has few below it to compare with
        others = [other.cells for other in rows if other.line >= start and other.cells != row.cells]
        columns = list(itertools.islice(itertools.zip_longest(cells, *others, fillvalue=""), len(cells)))
        if len(columns) > _COLUMNS_JUDGED:
            columns = columns[: _COLUMNS_JUDGED - 1] + columns[-1:]
        numbered = _numbers_its_columns(cells)
        counts = Counter(_judge_cell(list(column), numbered) for column in columns)
        self.has_numbers = not numbered and bool(np.isfinite(_values(pa.array(cells))).any())
        self.names, self.like, self.unlike = counts["name"], counts["like"], counts["unlike"]

    @property
    def is_data(self) -> bool:
        return not self.names and self.like >= max(1, self.unlike)

    @property
    def is_surely_header(self) -> bool:
        return self.names > self.like or (self.unlike > 0 and not self.like and not self.has_numbers)


def _with_row_names(header: Row, rows: list[Row]) -> list[str]:
    """The header's cells. R's write.table leaves out the one above the row names, so that is put back."""
    below = [row.cells for row in rows if row.line > header.line]
    if not below or any(len(cells) != len(header.cells) + 1 for cells in below) or not any(c[-1] for c in below):
        return header.cells
    firsts = [cells[0] for cells in below]
    counted = firsts == [str(number + 1) for number in range(len(firsts))]
    named = len(set(firsts)) == len(firsts) and np.isnan(_values(pa.array(firsts))).all()
    return ["", *header.cells] if counted or named else header.cells


def _row_naming(target: str, samples: Mapping[str, list[Row]]) -> tuple[str, Row] | None:
    """The widest early row that has a cell named `target`, with its delimiter."""
    found, wanted = [], same_name(target)
    for delimiter, rows in samples.items():
        if delimiter == " " and _likeliest_delimiter(samples) != " ":
            continue
        for row in rows[:_TITLE_ROWS]:
            if wanted in map(same_name, row.cells) and _filled(row.cells) > 1:
                found.append((delimiter, row))
                break
    return max(found, key=lambda pair: (len(pair[1].cells), -pair[1].line), default=None)


def _first_full_row(rows: list[Row]) -> Row:
    """The first that is no title. A header may have blanks, so it need not be the fullest."""
    usual = float(np.median([_filled(row.cells) for row in rows]))
    fewest = min(usual, max(2, usual * 0.6))
    return next(row for row in rows if len(row.cells) >= usual and _filled(row.cells) >= fewest)


def find_layout(name: str, samples: Mapping[str, list[Row]], target: str, header: bool | None) -> Layout:
    """`samples` has the file's first rows as each delimiter splits them. `header` is None to tell from the cells."""
    delimiter = _likeliest_delimiter(samples)
    rows = samples[delimiter]
    if not rows:
        raise DataError(f"{name} is empty")
    if header is False:
        return Layout(delimiter, [numbered_name(place) for place in range(_usual_width(rows)[0])])

    first = _first_full_row(rows)
    if found := _row_naming(target, samples):
        its_delimiter, row = found
        its_rows = samples[its_delimiter]
        if (header and row.line <= first.line) or not _Verdicts(row, its_rows).is_data:
            return Layout(its_delimiter, [cell.strip() for cell in _with_row_names(row, its_rows)], row)

    if _usual_width(rows)[0] == 1:
        raise DataError(f"{name} has only one column: separate its cells with commas, semicolons, tabs or bars")
    # A row of data may be about a person, so its cells are never shown as if they were the choices.
    if _Verdicts(first, rows).is_surely_header:
        names = [cell.strip() for cell in first.cells]
        rule = f"{name}: {unknown_column(target, names)}. Set `target` to the one to predict"
        raise UnknownColumn(rule, "target", [known for known in names if known])
    if found:
        raise DataError(
            f"{name} seems to have no header: row {found[1].line}, where {show(target)} is, looks like data. "
            f"If it is the header, set `header: true`. If not, {NO_HEADER}"
        )
    raise DataError(
        f"{name} has no column named {show(target)}, and row {first.line} does not look like a header. "
        f"If it is one, set `target` to a name in it. If not, {NO_HEADER}"
    )

"""Holds out the end of a table, in place of a random draw."""

from dataclasses import replace

from actune.errors import DataError
from actune.options import Option
from workers.datasets.source import Part, Source

LAST_ROWS_OPTIONS = {
    "val_rows": Option(int, 0, "validate on this many rows from the end, before any `test_rows`", low=0),
    "test_rows": Option(int, 0, "test on this many rows from the end, and not on a random draw", low=0),
}


def _rows(whole: Part, start: int, end: int) -> Part:
    return Part(whole.labels[start:end], lambda indices: whole.read(indices + start))


def with_last_rows_held_out(source: Source, val_rows: int, test_rows: int) -> Source:
    if not (val_rows or test_rows):
        return source
    whole = source.parts["train"]
    count = len(whole.labels)
    trained = count - val_rows - test_rows
    if trained < 2:
        raise DataError(f"the table has {count} rows, too few to hold out the last {val_rows + test_rows}")
    ends = {"train": (0, trained), "val": (trained, count - test_rows), "test": (count - test_rows, count)}
    return replace(source, parts={name: _rows(whole, start, end) for name, (start, end) in ends.items() if start < end})

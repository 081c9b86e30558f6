"""Cells as tidy text, and the numbers that they spell."""

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from actune.errors import DataError
from actune.options import show

Array = NDArray[Any]
MISSING = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "–", "—", "."])  # noqa: RUF001


def same_name(name: str) -> str:
    """What two spellings of one column's name have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def numbered_name(place: int) -> str:
    """The name of a column in a file that has no header."""
    return f"column_{place + 1}"


def tidy(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.utf8_normalize(cells.fill_null(""), "NFKC"))


def as_text(name: str, cells: pa.Array) -> pa.Array:
    """A typed column as the cells that a text file would hold."""
    try:
        return tidy(cells.cast(pa.string()))
    except pa.ArrowException as error:
        raise DataError(f"column {show(name)} holds {cells.type}, not numbers, text or times") from error


def as_numpy(values: pa.Array) -> Array:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def matches(cells: pa.Array, pattern: str) -> Array:
    return as_numpy(pc.match_substring_regex(cells, pattern))


def is_missing(cells: pa.Array) -> Array:
    return as_numpy(pc.is_in(pc.utf8_lower(cells), MISSING))


def _number(point: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+)"  # noqa: RUF001
    return rf"^[+-]?({whole}([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?$"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}


def _bare(cells: pa.Array) -> pa.Array:
    """Without what spreadsheets put around a number."""
    cells = pc.replace_substring_regex(pc.utf8_lower(cells), r" ?[$€£¥%] ?|^'", "")
    return pc.replace_substring_regex(pc.replace_substring(cells, "−", "-"), r"^\((.*)\)$", r"-\1")  # noqa: RUF001


def numbers(cells: pa.Array, decimal: str) -> Array:
    """Each cell's value, or NaN."""
    bare = _bare(cells)
    bare = pc.if_else(pc.match_substring_regex(bare, _NUMBER[decimal]), bare, None)
    digits = pc.replace_substring(pc.replace_substring_regex(bare, rf"[^0-9e+\-{decimal}]|^\+", ""), decimal, ".")
    return as_numpy(digits.cast(pa.float64()))


def number_kinds(cells: pa.Array) -> dict[str, Array]:
    """Which cells are a number at all, one only with "." or only with "," as its mark, or a different one with each."""
    bare = _bare(cells)
    point, comma = matches(bare, _NUMBER["."]), matches(bare, _NUMBER[","])
    return {
        "number": point | comma,
        ".": point & ~comma,
        ",": comma & ~point,
        "either": point & comma & matches(bare, "[.,]"),
    }

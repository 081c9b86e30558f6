"""Raw rows as the features that a table's model was trained on."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from actune.errors import DataError
from actune.options import show
from actune.tables.cells import Array, as_text, number_kinds, numbered_name, same_name
from actune.tables.features import Feature

_TYPED = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")  # not text, so never with a comma


def _as_frame(rows: Any) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, pd.Series):
        rows = rows.to_dict()
    if isinstance(rows, Mapping) and not any(map(pd.api.types.is_list_like, rows.values())):
        rows = [rows]
    try:
        return pd.DataFrame(rows)
    except (TypeError, ValueError) as error:
        raise DataError(f"rows must be a DataFrame, a list of dicts or a dict of columns: {error}") from error


def _columns_by_name(frame: pd.DataFrame) -> dict[str, list[pd.Series]]:
    found: dict[str, list[pd.Series]] = {}
    for label, series in frame.items():
        names = [str(label)]
        if isinstance(label, int):  # as pandas names the columns of a file with no header
            names.append(numbered_name(label))
        elif re.fullmatch(r"Unnamed: [1-9]\d*", str(label)):  # as it names a blank in the header
            names.append("")
        for name in names:
            found.setdefault(same_name(name), []).append(series)
    for level, label in enumerate(frame.index.names):
        if label is not None:
            found.setdefault(same_name(str(label)), [frame.index.get_level_values(level).to_series()])
    return found


def _named(frame: pd.DataFrame, wanted: Sequence[str]) -> list[pd.Series]:
    found = _columns_by_name(frame)
    names = [same_name(name) for name in wanted]
    if repeated := [name for name in names if name and len(found.get(name, ())) > 1]:
        raise DataError(f"the rows have more than one column named {show(repeated[0])}")
    columns, lacking = [], []
    for shown, name in zip(wanted, names, strict=True):
        if found.get(name):
            columns.append(found[name].pop(0))
        else:
            lacking.append(show(shown))
    if lacking:
        more = f" and {len(lacking) - 20} more" if len(lacking) > 20 else ""
        raise DataError(f"the rows lack columns that the model needs: {', '.join(lacking[:20])}{more}")
    return columns


def _is_bare_text(rows: Any, name: str) -> bool:
    """A Series is a column of texts, unless it is a row that has the column `name`."""
    if isinstance(rows, pd.Series):
        return same_name(name) not in [same_name(label) for label in rows.index if isinstance(label, str)]
    if isinstance(rows, list | tuple | np.ndarray):
        return all(map(pd.api.types.is_scalar, rows))
    return isinstance(rows, str)


def _cells(feature: Feature, series: pd.Series) -> pa.Array:
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = pd.Series(np.asarray(series))
    if feature.kind == "number" and pd.api.types.infer_dtype(series) == "boolean":
        series = series.astype("Float64")
    if series.dtype == object:  # its cells may each have another type
        series = series.map(str, na_action="ignore").astype("string")
    cells = pa.array(series, from_pandas=True)
    return as_text(feature.name, cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)


def texts(rows: Any, names: Sequence[str]) -> list[list[str]]:
    """The cells of these columns. Where there is only one, `rows` may also be a text, or several."""
    if len(names) == 1 and _is_bare_text(rows, names[0]):
        rows = {names[0]: [rows] if isinstance(rows, str) else list(rows)}
    frame = _as_frame(rows)
    if not len(frame):
        return [[] for _ in names]
    columns = zip(names, _named(frame, names), strict=True)
    return [_cells(Feature(name, categories=[]), series).to_pylist() for name, series in columns]


class Encoder:
    """`columns` is a table's `preprocessing["columns"]`. `decimal` settles numbers given as text, such as "1,234"."""

    def __init__(self, columns: Sequence[Mapping[str, Any]], decimal: str | None = None) -> None:
        self.features = [Feature.described(column) for column in columns]
        self.decimal = decimal

    def encode(self, frame: Any) -> Array:
        """float64 of shape (rows, features), not yet normalised. A missing number or time is NaN."""
        frame = _as_frame(frame)
        if not len(frame):
            return np.empty((0, sum(feature.width for feature in self.features)))
        columns = _named(frame, [feature.name for feature in self.features])
        cells = [_cells(feature, series) for feature, series in zip(self.features, columns, strict=True)]
        written = {
            place: number_kinds(cells[place])
            for place, feature in enumerate(self.features)
            if feature.kind == "number" and pd.api.types.infer_dtype(columns[place].astype(object)) not in _TYPED
        }
        shown = {mark for kinds in written.values() for mark in ".," if kinds[mark].any()}
        blocks = []
        for place, feature in enumerate(self.features):
            decimal = self._decimal(feature, cells[place], written[place], shown) if place in written else "."
            blocks.append(feature.encode(cells[place], decimal))
        return np.concatenate(blocks, axis=1, dtype=np.float64)

    def _decimal(self, feature: Feature, cells: pa.Array, kinds: Mapping[str, Array], shown: set[str]) -> str:
        """The mark that the column shows, else the one that was given, else the one that the other columns show."""
        own = [mark for mark in ".," if kinds[mark].any()]
        if own:
            return own[0]
        if self.decimal:
            return self.decimal
        if len(shown) == 1:
            return next(iter(shown))
        for cell in cells.filter(kinds["either"]).to_pylist():
            if "," in cell or shown:
                raise DataError(
                    f"{show(cell)} in column {show(feature.name)} could have a decimal mark or a thousands "
                    "separator: give it as a number, not as text"
                )
        return "."

"""A table with one row per example. It is read twice in chunks: to learn its columns, then to encode them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from actune.errors import DataError
from actune.options import Option, show, unknown
from workers.datasets.source import PATH, SUBSET_OPTIONS, Array, DatasetEntry, Part, Source, chunk_rows, picked

_MOST_FEATURES = 100_000
_MISSING_LABELS = ("", "NaN", "nan", "#N/A", "?")


def _class_labels(texts: list[str], values: Array) -> Array:
    """Whole numbers where all labels are, however they were spelled. `values` is NaN for other text."""
    if np.isnan(values).any():
        spellings = Counter(text.casefold() for text in texts)
        if twins := [text for text in texts if spellings[text.casefold()] > 1]:
            raise DataError(f"the labels {show(sorted(twins, key=str.casefold)[:2])} differ only in letter case")
        return np.array(texts)
    if (values == np.round(values)).all() and np.abs(values).max() < 2**53:
        return values.astype(np.int64)
    if len(values) > 20:
        raise DataError("the target column holds measurements, not class labels: Actune does classification")
    return values


def table(
    path: Path, target: str, ignore: list[str], categorical: list[str], decimal: str | None, encoding: str
) -> Source:
    import pyarrow as pa

    from workers.datasets.columns import Column, numbers
    from workers.datasets.table_files import Delimited, Parquet, same_name

    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise DataError(f"{path.name} is a workbook: save it as CSV UTF-8")
    file = Parquet(path) if path.suffix.lower() in (".parquet", ".pq") else Delimited(path, target, encoding)
    keys = [same_name(name) for name in file.names]
    if repeated := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise DataError(f"{path.name} has more than one column named {show(repeated[0])}")
    for name in (target, *ignore, *categorical):
        if same_name(name) not in keys:
            raise DataError(f"{path.name}: {unknown('column', name, file.names[:40])}")
    left_out, label_place = {same_name(name) for name in (target, *ignore)}, keys.index(same_name(target))
    columns = {place: Column(file.names[place]) for place, key in enumerate(keys) if key not in left_out}

    codes: dict[str, int] = {}
    labels = []
    for chunk in file.chunks():
        for place, column in columns.items():
            column.see(chunk.columns[place], chunk.rows)
        texts = chunk.columns[label_place].to_pylist()
        labels.append(np.array([codes.setdefault(text, len(codes)) for text in texts]))
        if absent := [texts.index(text) for text in _MISSING_LABELS if text in codes]:
            raise DataError(f"{path.name}, row {chunk.rows[min(absent)]}: the target is missing")
    if not labels:
        raise DataError(f"{path.name} has a header but no rows")

    # An unnamed first column is the row number that pandas and R write, which may give away the label.
    columns = {place: c for place, c in columns.items() if c.present and (place or c.name not in ("", "Unnamed: 0"))}
    if decimal is None:
        marks = {mark for c in columns.values() if c.is_numeric for mark in ".," if mark in c.first}
        doubtful = any("," in c.first["either"][1] for c in columns.values() if c.is_numeric and "either" in c.first)
        if not marks and file.delimiter != ";" and not doubtful:
            marks = {"."}
        decimal = marks.pop() if len(marks) == 1 else None
    try:
        for place, column in columns.items():
            column.settle(decimal, keys[place] in map(same_name, categorical))
        classes = _class_labels(list(codes), numbers(pa.array(list(codes)), decimal or "."))
    except DataError as error:
        raise DataError(f"{path.name}: {error}") from None
    width = sum(column.width for column in columns.values())
    if not 1 <= width <= _MOST_FEATURES:
        raise DataError(f"{path.name} gives {width} features, but a table must give 1 to {_MOST_FEATURES}")

    def encoded() -> Iterator[Array]:
        size = chunk_rows([width])
        for chunk in file.chunks():
            for start in range(0, len(chunk.rows), size):
                blocks = [
                    column.encode(chunk.columns[place][start : start + size]) for place, column in columns.items()
                ]
                yield np.concatenate(blocks, axis=1, dtype=np.float64)

    part = Part(classes[np.concatenate(labels)], lambda indices: picked(encoded(), indices))
    return Source((width,), {"train": part}, preprocessing={"columns": [c.describe() for c in columns.values()]})


ENTRY = DatasetEntry(
    table,
    "your CSV, TSV or Parquet file, with numeric, categorical and missing values",
    {
        "path": PATH,
        "target": Option(str, "target", "the column with the class labels"),
        "ignore": Option(str, [], "columns to leave out", length=(0, 1000)),
        "categorical": Option(str, [], "columns whose numbers are only names", length=(0, 1000)),
        "decimal": Option(str, None, "the decimal mark, where the file does not show it", choices=(".", ",")),
        "encoding": Option(str, "utf-8-sig", "the text encoding, such as cp1252 or utf-16"),
        **SUBSET_OPTIONS,
    },
)

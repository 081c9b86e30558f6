"""CSV, TSV and Parquet files, alone or in a folder, as chunks of text cells."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa

from actune.errors import DataError
from actune.options import show
from actune.tables.cells import as_text, tidy
from workers.datasets.headers import DELIMITERS, SAMPLE_ROWS, Row, find_layout
from workers.datasets.location import files_below
from workers.datasets.packed import check_packed, is_packed, unpacked

_CHUNK_CELLS = 2**19
_LONGEST_LINE = 2**24
_SAMPLE_CHARACTERS = 2**20
_PARQUET_SUFFIXES = (".parquet", ".pq")
_OTHER_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "a workbook: save it as CSV UTF-8"),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar"), "an archive: unpack it, and set `path` to the table"),
    **dict.fromkeys(
        (".json", ".jsonl", ".feather", ".arrow", ".orc", ".pkl", ".rds", ".sav", ".dta"),
        "in a format that `table` does not read: save it as CSV or Parquet",
    ),
}


@dataclass(frozen=True)
class Chunk:
    rows: list[int]  # each row's number, as an editor shows it
    columns: dict[int, pa.Array]  # by place: trimmed text, where an empty cell is ""


class Delimited:
    def __init__(self, name: str, files: list[Path], target: str, header: bool | None, encoding: str) -> None:
        self.name, self.files, self.encoding = name, files, encoding
        self.left_out: dict[str, str] = {}
        layout = find_layout(name, {delimiter: self._sample(delimiter) for delimiter in DELIMITERS}, target, header)
        self.delimiter, self.names, self.header = layout.delimiter, layout.names, layout.header

    def _lines(self) -> Iterator[str]:
        for path in self.files:
            with unpacked(path) as stream, io.TextIOWrapper(stream, self.encoding, newline="") as file:
                while line := file.readline(_LONGEST_LINE):
                    if len(line) == _LONGEST_LINE:
                        raise DataError(f"{self.name} has a line of more than {_LONGEST_LINE:,} characters")
                    yield line

    def _rows(self, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=True, strict=strict)
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield reader.line_num, cells
        except (UnicodeError, LookupError) as error:
            raise DataError(
                f"{self.name} is not {self.encoding.removesuffix('-sig')} text: save it as CSV UTF-8, or set `encoding`"
            ) from error
        except csv.Error as error:
            if strict and "field limit" in str(error):
                raise DataError(
                    f"{self.name}, row {reader.line_num}: a cell has more than {csv.field_size_limit():,} characters. "
                    "Close its quote or, for so long a text, save the table as Parquet"
                ) from error
            if strict:
                raise DataError(f"{self.name}, row {reader.line_num}: badly quoted cell ({error})") from error

    def _sample(self, delimiter: str) -> list[Row]:
        rows, size = [], 0
        for line, cells in itertools.islice(self._rows(delimiter, strict=False), SAMPLE_ROWS):
            rows.append(Row(line, cells))
            size += sum(map(len, cells))
            if size > _SAMPLE_CHARACTERS and len(rows) > 10:
                break
        return rows

    def _body(self) -> Iterator[tuple[int, list[str]]]:
        width = len(self.names)
        named = max(index for index, name in enumerate(self.names) if name) + 1
        header_line, header_cells = self.header or (0, None)
        for line, cells in self._rows(self.delimiter):
            if line <= header_line or cells == header_cells:  # joined files repeat their header
                continue
            if len(cells) != width:
                if len(cells) < named or "".join(cells[width:]).strip():
                    others = "the header has" if self.header else "the other rows have"
                    raise DataError(f"{self.name}, row {line}: {len(cells)} cells where {others} {named}")
                cells = (cells + [""] * width)[:width]
            yield line, cells

    def chunks(self, places: Sequence[int]) -> Iterator[Chunk]:
        body = self._body()
        while rows := list(itertools.islice(body, max(1, _CHUNK_CELLS // len(self.names)))):
            yield self._chunk(rows, set(places))

    @staticmethod
    def _chunk(rows: list[tuple[int, list[str]]], places: set[int]) -> Chunk:
        columns = enumerate(zip(*(cells for _, cells in rows), strict=True))
        wanted = {place: tidy(pa.array(column, pa.string())) for place, column in columns if place in places}
        return Chunk([line for line, _ in rows], wanted)


def _is_parquet(file: IO[bytes]) -> bool:
    with file:
        return file.read(5) == b"PAR1\x15"  # the format's name, then the start of the first page's header


def _partition(file: Path, root: Path) -> dict[str, str]:
    """The columns that a file's folders hold, as in `year=2024/part-0.parquet`."""
    pairs = [folder.split("=", 1) for folder in file.relative_to(root).parts[:-1] if "=" in folder]
    return {unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}


class Parquet:
    delimiter = None

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path, self.files = path, files
        stored = self._names(files[0])
        for file in files[1:]:
            if differing := set(stored) ^ set(self._names(file)):
                raise DataError(f"{path.name}: only one of {files[0].name} and {file.name} has {show(min(differing))}")
        # pandas stores a shuffled or filtered frame's row numbers, which may give away the label.
        indices = [name for name in stored if name.startswith(("__index_level_", "__null_dask_index__"))]
        self.left_out = dict.fromkeys(indices, "row numbers")
        self.names = [name for name in stored if name not in indices]

    def _open(self, file: Path) -> Any:
        from pyarrow import parquet

        source: Path | io.BytesIO = file
        if _is_wrapped(file):
            with unpacked(file) as stream:
                source = io.BytesIO(stream.read())  # Parquet is read from its end, which a stream cannot do
        try:
            return parquet.ParquetFile(source, pre_buffer=False)
        except pa.ArrowException as error:
            raise DataError(f"{file.name} is not a readable Parquet file") from error

    def _names(self, file: Path) -> list[str]:
        with self._open(file) as opened:
            names = opened.schema_arrow.names
        return [*names, *(name for name in _partition(file, self.path) if name not in names)]

    def _batches(self, file: Path, names: list[str]) -> Iterator[pa.RecordBatch]:
        with self._open(file) as opened:
            stored = set(opened.schema_arrow.names)
            wanted = [name for name in names if name in stored]
            try:
                yield from opened.iter_batches(max(1, _CHUNK_CELLS // len(self.names)), columns=wanted)
            except (OSError, pa.ArrowException) as error:
                raise DataError(f"{file.name} is not a readable Parquet file") from error

    def _text(self, name: str, cells: pa.Array) -> pa.Array:
        try:
            return as_text(name, cells)
        except DataError as error:
            raise DataError(f"{self.path.name}: {error}: list it under `ignore`") from error

    def chunks(self, places: Sequence[int]) -> Iterator[Chunk]:
        start = 1
        for file in self.files:
            partition = _partition(file, self.path)
            for batch in self._batches(file, [self.names[place] for place in places]):
                cells = {name: pa.repeat(value, len(batch)) for name, value in partition.items()}
                cells.update(zip(batch.schema.names, batch.columns, strict=True))
                columns = {place: self._text(self.names[place], cells[self.names[place]]) for place in places}
                yield Chunk(list(range(start, start + len(batch))), columns)
                start += len(batch)


def _is_wrapped(file: Path) -> bool:
    """Whether it must be unpacked. A name such as `table.parquet.gz` may only say how the columns are compressed."""
    return is_packed(file) and not _is_parquet(file.open("rb"))


def _holds_parquet(file: Path) -> bool:
    if file.suffix.lower() in _PARQUET_SUFFIXES or _is_parquet(file.open("rb")):
        return True
    if not is_packed(file):
        return False
    check_packed(file)
    with unpacked(file) as stream:
        return _is_parquet(stream)


def _in_counting_order(file: Path) -> list[str]:
    """So that part-2 comes before part-10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in file.parts]


def _open_folder(folder: Path, target: str, header: bool | None, encoding: str) -> Delimited | Parquet:
    if (folder / "_delta_log").exists():
        raise DataError(f"{folder.name} is a Delta table, which also keeps deleted rows: export it as Parquet")
    found = sorted((Path(entry).relative_to(folder) for entry in files_below(folder)), key=_in_counting_order)
    # Spark and Dask keep their own records in files such as _SUCCESS and _metadata.
    found = [file for file in found if not any(part.startswith("_") and "=" not in part for part in file.parts)]
    parquet = [file for file in found if _holds_parquet(folder / file)]
    parts = parquet or [file for file in found if len(file.parts) == 1 and file.name.startswith("part-")]
    if not parts:
        raise DataError(f"{folder.name} is a folder with no Parquet files: set `path` to the table's file")
    splits = {word for file in parts for word in re.findall(r"(?<![a-z=])(train|test|val|dev)", str(file).lower())}
    if len(splits) > 1:
        raise DataError(f"{folder.name} holds several splits, but a table is split by Actune: set `path` to one table")
    files = [folder / file for file in parts]
    table = Parquet(folder, files) if parquet else Delimited(folder.name, files, target, header, encoding)
    for file in sorted(set(found) - set(parts)):
        table.left_out[file.as_posix()] = "a file that is not a part of the table"
    return table


def open_table(path: Path, target: str, header: bool | None, encoding: str) -> Delimited | Parquet:
    """`target` is a column's name, by which the header is found below any title."""
    if path.is_dir():
        return _open_folder(path, target, header, encoding)
    suffix = Path(path.stem).suffix if is_packed(path) else path.suffix
    if problem := _OTHER_FORMATS.get(suffix.lower()):
        raise DataError(f"{path.name} is {problem}")
    if _holds_parquet(path):
        return Parquet(path, [path])
    return Delimited(path.name, [path], target, header, encoding)

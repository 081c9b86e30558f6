"""CSV, TSV and Parquet files as chunks of text cells."""

import csv
import itertools
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from actune.errors import DataError
from actune.options import show, unknown

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_CHUNK_CELLS = 2**19


@dataclass(frozen=True)
class Chunk:
    rows: list[int]  # each row's number, as an editor shows it
    columns: list[pa.Array]  # trimmed text; an empty cell is ""


def same_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def _tidy(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.utf8_normalize(cells.fill_null(""), "NFKC"))


class Delimited:
    def __init__(self, path: Path, target: str, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        widest: list[str] = []
        headers = []
        for delimiter in _DELIMITERS:
            for line, cells in itertools.islice(self._rows(delimiter, strict=False), _TITLE_LINES):
                widest = max(widest, cells, key=lambda row: sum(map(bool, row)))
                if same_name(target) in map(same_name, cells) and sum(map(bool, cells)) > 1:
                    headers.append((len(cells), -line, delimiter, cells))
                    break
        if not widest:
            raise DataError(f"{path.name} is empty")
        if not headers:
            raise DataError(
                f"{path.name} has no target column. " + unknown("column", target, widest[:40]) + " as `target`"
            )
        _, line, self.delimiter, cells = max(headers)
        self.header_line, self.names = -line, [cell.strip() for cell in cells]

    def _rows(self, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        try:
            with self.path.open(newline="", encoding=self.encoding) as file:
                reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=strict)
                for cells in reader:
                    if "".join(cells).strip():
                        yield reader.line_num, cells
        except (UnicodeError, LookupError) as error:
            raise DataError(
                f"{self.path.name} is not {self.encoding.removesuffix('-sig')} text: "
                "save it as CSV UTF-8, or set `encoding`"
            ) from error
        except csv.Error as error:
            if strict:
                raise DataError(f"{self.path.name}, row {reader.line_num}: badly quoted cell ({error})") from error

    def _body(self) -> Iterator[tuple[int, list[str]]]:
        width = len(self.names)
        named = max(index for index, name in enumerate(self.names) if name) + 1
        for line, cells in self._rows(self.delimiter):
            if line <= self.header_line or cells == self.names:  # joined files repeat their header
                continue
            if len(cells) != width:
                if len(cells) < named or "".join(cells[width:]).strip():
                    raise DataError(
                        f"{self.path.name}, row {line}: {len(cells)} cells where the header has {named}: {show(cells)}"
                    )
                cells = (cells + [""] * width)[:width]
            yield line, cells

    def chunks(self) -> Iterator[Chunk]:
        body = self._body()
        while rows := list(itertools.islice(body, max(1, _CHUNK_CELLS // len(self.names)))):
            columns = zip(*(cells for _, cells in rows), strict=True)
            yield Chunk([line for line, _ in rows], [_tidy(pa.array(column, pa.string())) for column in columns])


class Parquet:
    delimiter = None

    def __init__(self, path: Path) -> None:
        from pyarrow import parquet

        self.path = path
        try:
            self.file = parquet.ParquetFile(path, pre_buffer=False)
        except pa.ArrowException as error:
            raise DataError(f"{path.name} is not a readable Parquet file") from error
        # pandas stores a shuffled or filtered frame's row numbers, which may give away the label.
        self.names = [name for name in self.file.schema_arrow.names if not name.startswith("__index_level_")]

    def _text(self, name: str, cells: pa.Array) -> pa.Array:
        try:
            return _tidy(cells.cast(pa.string()))
        except pa.ArrowException as error:
            raise DataError(f"{self.path.name}: column {show(name)} holds {cells.type}, not numbers or text") from error

    def chunks(self) -> Iterator[Chunk]:
        start = 1
        for batch in self.file.iter_batches(max(1, _CHUNK_CELLS // len(self.names)), columns=self.names):
            columns = [self._text(name, cells) for name, cells in zip(self.names, batch.columns, strict=True)]
            yield Chunk(list(range(start, start + len(batch))), columns)
            start += len(batch)

"""A table's bytes, whether or not its file is compressed."""

import bz2
import contextlib
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from actune.errors import DataError
from workers.datasets.source import is_hidden

MOST_UNPACKED = 2 * 2**30


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        files = [member for member in archive.infolist() if not member.is_dir()]
        files = [member for member in files if not any(map(is_hidden, PurePosixPath(member.filename).parts))]
        if len(files) != 1:
            raise DataError(f"{path.name} holds {len(files)} files: unpack it, and set `path` to the table")
        return archive.open(files[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _only_member,
}
# zipfile raises RuntimeError for a password, or for a method that it lacks.
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    with _OPENERS[path.suffix.lower()](path) if is_packed(path) else path.open("rb") as file:
        yield file


def check_packed(path: Path) -> None:
    """Refuse a damaged or oversized file. Unpacking is far quicker than parsing, so this is done first."""
    size = 0
    try:
        with unpacked(path) as file:
            while size <= MOST_UNPACKED and (block := file.read(2**20)):
                size += len(block)
    except _DAMAGE as error:
        raise DataError(
            f"{path.name} cannot be unpacked: it is damaged, has a password, or is not a {path.suffix} file"
        ) from error
    if size > MOST_UNPACKED:
        raise DataError(f"{path.name} unpacks to more than {MOST_UNPACKED / 2**30:g} GiB: unpack it yourself")

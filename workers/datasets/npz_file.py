"""The arrays of an .npz file, read piece by piece. Pickled arrays are never loaded."""

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from actune.errors import DataError
from workers.datasets.source import Array, chunk_rows, is_hidden

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError)
_MOST_ARRAYS = 1000


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    old = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)


class NpzFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        except _DAMAGE as error:
            raise DataError(f"{path.name} is not a readable .npz file ({error}): save it with numpy.savez") from error
        names = [name for name in names if not any(map(is_hidden, name.split("/")))]
        if len(names) > _MOST_ARRAYS:
            raise DataError(f"{path.name} has more than {_MOST_ARRAYS} arrays: stack the examples into one, `x`")
        self.keys = [name.removesuffix(".npy") for name in names if name.endswith(".npy")]
        self.other_files = [name for name in names if not name.endswith(".npy")]

    @contextlib.contextmanager
    def _member(self, key: str) -> Iterator[IO[bytes]]:
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(f"{key}.npy") as file:
                yield file
        except _DAMAGE as error:
            raise DataError(f"`{key}` in {self.path.name} is damaged: {error}") from error

    def header(self, key: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        with self._member(key) as file:
            shape, _, dtype = _header(file)
        return shape, dtype

    def whole(self, key: str) -> Array:
        if self.header(key)[1].hasobject:
            raise DataError(f"`{key}` holds Python objects, which are never loaded: save it with .astype(str)")
        with self._member(key) as file:
            return np.asarray(np.lib.format.read_array(file, allow_pickle=False))

    def chunks(self, key: str) -> Iterator[Array]:
        with self._member(key) as file:
            (count, *shape), by_column, dtype = _header(file)
            if by_column:  # no row is whole until the end
                yield self.whole(key)
                return
            size = chunk_rows(shape)
            for start in range(0, count, size):
                rows = min(size, count - start)
                content = file.read(rows * math.prod(shape) * dtype.itemsize)
                yield np.frombuffer(content, dtype).reshape(rows, *shape)

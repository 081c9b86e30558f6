"""A file or a folder, made ready to upload."""

import contextlib
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from actune.errors import DataError

Say = Callable[[str], None]
_BLOCK = 2**20


@dataclass(frozen=True)
class Sendable:
    name: str
    file: IO[bytes]

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def blocks(self, say: Say) -> Iterator[bytes]:
        self.file.seek(0)
        size = self.size
        while block := self.file.read(_BLOCK):
            say(f"sending {self.name}: {self.file.tell() / 1e6:,.0f} of {size / 1e6:,.0f} MB")
            yield block
        say(f"the server is storing {self.name}")


def _zip(folder: Path, file: IO[bytes], say: Say) -> None:
    """Without compression, which gains nothing on pictures."""
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for parent, folders, names in os.walk(folder, onerror=_unreadable, followlinks=True):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
                archive.write(path, path.relative_to(folder))
                say(f"packing {folder.name}: {len(archive.filelist):,} files")
    file.flush()


def _unreadable(error: OSError) -> None:
    raise error


@contextlib.contextmanager
def sendable(path: Path, name: str | None, say: Say) -> Iterator[Sendable]:
    path = path.expanduser()
    if path.is_file():
        with path.open("rb") as file:
            yield Sendable(name or path.name, file)
    elif path.is_dir():
        with tempfile.TemporaryFile() as packed:
            _zip(path, packed, say)
            yield Sendable(f"{(name or path.resolve().name).removesuffix('.zip')}.zip", packed)
    else:
        raise DataError(f"there is no file or folder {str(path)!r}")

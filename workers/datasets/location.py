"""Where a data set's files are, and whether a study may read them."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from actune.errors import DataError
from actune.home import data_dir as data_dir
from actune.options import show
from workers.datasets.source import is_hidden
from workers.datasets.uploaded import FOLDER, Upload

_DEEPEST = 32


def files_below(folder: Path, root: Path | None = None, depth: int = 0) -> Iterator[os.DirEntry[str]]:
    """Every visible file, in a fixed order. With a `root`, a link that leads out of it is an error."""
    if depth > _DEEPEST:
        raise DataError(f"folders nest more than {_DEEPEST} deep at {folder.name}: is there a link in a loop?")
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_hidden(entry.name):
            continue
        if root and entry.is_symlink() and not Path(entry).resolve().is_relative_to(root):
            raise DataError(f"the link {show(f'{folder.name}/{entry.name}')} leads outside ACTUNE_DATA_DIR")
        if entry.is_dir():
            yield from files_below(Path(entry), root, depth + 1)
        else:
            yield entry


def _fetch_if_uploaded(path: Path, root: Path) -> None:
    storage = os.environ.get("ACTUNE_STORAGE")
    if not storage or root / FOLDER not in path.parents:
        return
    from workers.datasets.upload_copies import fetch  # it loads pyarrow
    from workers.storage import Storage

    upload = Upload(path.relative_to(root / FOLDER).parts[0])
    try:
        fetch(Storage(storage if "://" in storage else str(Path(storage).resolve())), upload)
    except OSError as error:
        raise DataError(f"cannot fetch the upload {show(upload.name)} from ACTUNE_STORAGE: {error}") from error


@dataclass(frozen=True)
class Location:
    path: Path
    root: Path | None = None  # nothing outside this may be read

    @classmethod
    def of(cls, path: str, confined: bool) -> "Location":
        root = data_dir()
        try:
            resolved = (root / path).resolve()
            if confined and not resolved.is_relative_to(root):
                raise DataError(f"{show(path)} is outside ACTUNE_DATA_DIR")
            _fetch_if_uploaded(resolved, root)
            if not resolved.exists():
                raise DataError(f"{show(path)} does not exist" + (" in ACTUNE_DATA_DIR" if confined else ""))
        except (OSError, ValueError, RuntimeError) as error:
            raise DataError(f"{show(path)} is not a usable path") from error
        return cls(resolved, root if confined else None)

    def signature(self) -> str:
        """Changes whenever a file here does, without reading any."""
        digest = hashlib.sha256()
        files = files_below(self.path, self.root) if self.path.is_dir() else [self.path] * self.path.exists()
        for file in files:
            status = file.stat()
            digest.update(os.fsencode(file) + f" {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
        return digest.hexdigest()

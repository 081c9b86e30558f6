"""What is in ACTUNE_DATA_DIR, and which studies read it."""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from actune.errors import DataError
from actune.home import data_dir
from service.datasets.kinds import readings
from service.store.studies import Reader
from workers.datasets import DATASETS, dataset_entry
from workers.datasets.source import is_hidden
from workers.datasets.uploaded import FOLDER, Upload


class Choice(BaseModel):
    name: str
    path: str


class Dataset(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    name: str
    path: str
    """For a study's `dataset`."""
    dataset: Choice
    """That path, with the kind of data set that it seems to be."""
    others: list[Choice]
    """If it is a folder or a zip of several data files, the rest of them."""
    uploaded: bool
    """Otherwise the operator put it there, and it cannot be deleted."""
    bytes: int | None
    files: int | None
    modified_at: datetime
    studies: int
    """How many use it."""


class Users:
    """The studies that read each file or folder."""

    def __init__(self, readers: Sequence[Reader]) -> None:
        self._at: dict[Path, set[int]] = defaultdict(set)
        self._readers = readers
        resolved = functools.cache(lambda path: (data_dir() / path).resolve())
        for index, reader in enumerate(readers):
            for path in reader.paths:
                self._at[resolved(path)].add(index)
        self._below: dict[Path, set[int]] = defaultdict(set)
        for place, indices in self._at.items():
            for folder in place.parents:
                self._below[folder] |= indices

    def of(self, place: Path) -> list[Reader]:
        """Those that read it, a part of it, or a folder that holds it."""
        indices = self._below[place].union(*(self._at[path] for path in (place, *place.parents)))
        return [self._readers[index] for index in sorted(indices)]


def _visible(folder: Path) -> list[Path]:
    """A name that is not text cannot be written in a study."""
    with contextlib.suppress(OSError):
        names = sorted(os.listdir(folder), key=str.casefold)  # noqa: PTH208
        return [folder / name for name in names if name.isprintable() and not is_hidden(name)]
    return []


def places() -> list[Path]:
    """The uploads, and then whatever else is there but the files of published data sets."""
    published = {Path(folder).parts[0] for name in list(DATASETS) for folder in dataset_entry(name).folders}
    own = [path for path in _visible(data_dir()) if path.name not in (FOLDER, *published)]
    return [*_visible(data_dir() / FOLDER), *own]


def described(place: Path, users: Users) -> Dataset:
    """Raises DataError or OSError for what no request can read, such as a link that leads outside."""
    root, status = data_dir(), place.stat()
    if not place.resolve().is_relative_to(root):
        raise DataError(f"{place.name} leads outside ACTUNE_DATA_DIR")
    first, *others = (Choice(name=kind, path=path.relative_to(root).as_posix()) for kind, path in readings(place, root))
    uploaded = place.parent == root / FOLDER
    record = Upload(place.name).record() if uploaded else None
    size, files = (record.bytes, record.files) if record else (None, None) if place.is_dir() else (status.st_size, 1)
    return Dataset(
        name=place.name,
        path=first.path,
        dataset=first,
        others=others,
        uploaded=uploaded,
        bytes=size,
        files=files,
        modified_at=datetime.fromtimestamp(status.st_mtime, UTC),
        studies=len(users.of(place.resolve())),
    )

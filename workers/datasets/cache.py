"""Data sets decoded once per node into flat files, which that node's trials then share."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from actune.errors import DataError
from actune.home import home
from workers.datasets import DATASETS
from workers.datasets.description import Description, describe
from workers.datasets.location import Location, data_dir
from workers.datasets.moments import Moments, Rounding, shifted
from workers.datasets.source import SUBSET_OPTIONS, Array, DatasetEntry, Source
from workers.datasets.splits import SPLITS, split

READERS = 2  # raise when decoding or splitting changes


@dataclass(frozen=True)
class Prepared:
    """A decoded data set. A model's input is `(example - offset - mean) * scale`, with missing values at 0."""

    fingerprint: str  # of the examples and labels in each split
    shape: list[int]
    dtype: str
    classes: list[str]
    sizes: dict[str, int]
    mean: list[float]  # of each channel, or each feature of a flat example, in the training split
    scale: list[float]
    preprocessing: dict[str, Any]
    offset: list[float] | None = None  # already taken from the stored examples, before they were rounded

    @property
    def folder(self) -> Path:
        return _root() / self.fingerprint


def _root() -> Path:
    return home() / "datasets"


def stored(fingerprint: str) -> Prepared | None:
    description = _root() / fingerprint / "description.json"
    return Prepared(**json.loads(description.read_bytes())) if description.exists() else None


def _decode(
    source: Source, sizes: Mapping[str, int | None], folder: Path, progress: Callable[[str], None], offset: Array
) -> Prepared:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rounding = Rounding(source.shape)
    classes, labels = source.classes()
    splits = split(labels, sizes)
    digests, moments = {name: hashlib.sha256() for name in SPLITS}, Moments(source.shape)
    done, total, dtype = 0, sum(len(indices) for _, indices in splits.values()), ""
    for part in source.parts:
        mine = {name: indices for name, (origin, indices) in splits.items() if origin == part}
        wanted, start = np.sort(np.concatenate(list(mine.values()))), 0
        members = {name: np.isin(wanted, indices) for name, indices in mine.items()}
        for read in source.parts[part].read(wanted):
            dtype = dtype or ("uint8" if read.dtype == np.uint8 else "float32")
            exact = shifted(read, offset, source.shape)
            with np.errstate(over="ignore"):
                chunk = exact.astype(dtype, copy=False)
            if dtype != "uint8" and np.isinf(chunk).any():
                row = wanted[start + np.argwhere(np.isinf(chunk))[0, 0]]
                raise DataError(f"example {row} of the {part} data has an infinite or oversized value")
            rounding.add(exact, chunk)
            for name, member in members.items():
                rows = np.ascontiguousarray(chunk[member[start : start + len(chunk)]])
                digests[name].update(rows.data)
                with (folder / f"{name}.bin").open("ab") as file:
                    file.write(rows.data)
                if name == "train":
                    moments.add(rows)
            start, done = start + len(chunk), done + len(chunk)
            progress(f"decoding the data: {done * 100 // total}%")
    if not offset.any() and (needed := rounding.offset(moments)).any():
        return _decode(source, sizes, folder, progress, needed)
    for name, (part, indices) in splits.items():
        np.save(folder / f"{name}.npy", labels[part][indices].astype(np.int64))
        digests[name].update(labels[part][indices].astype("<i8").tobytes())
    identity = [source.shape, classes, source.preprocessing, *(digest.hexdigest() for digest in digests.values())]
    identity += [offset.tolist()] if offset.any() else []
    return Prepared(
        fingerprint=hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32],
        shape=list(source.shape),
        dtype=dtype,
        classes=classes,
        sizes={name: len(indices) for name, (_, indices) in splits.items()},
        mean=moments.mean.tolist(),
        scale=moments.scale().tolist(),
        preprocessing=dict(source.preprocessing),
        offset=offset.tolist() if offset.any() else None,
    )


class Request:
    """A study's `dataset`, resolved on this node. `confined` keeps it inside ACTUNE_DATA_DIR."""

    def __init__(self, dataset: Mapping[str, Any], confined: bool) -> None:
        self.settings = DATASETS.complete(dataset)
        entry = DATASETS[self.settings["name"]]
        assert isinstance(entry, DatasetEntry)
        self.entry = entry
        self._description: Description | None = None
        self.sizes = {name: self.settings[f"{name}_size"] for name in SPLITS}
        if "path" in self.settings:
            self.location = Location.of(self.settings["path"], confined)
            self.watched = [self.location]
        else:
            self.location = Location(data_dir())
            self.watched = [Location(data_dir() / folder) for folder in entry.folders]

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            raise DataError(f"cannot read {Path(error.filename or '').name}: {error.strerror}") from error

    def _open(self) -> Source:
        own = {k: v for k, v in self.settings.items() if k not in ("name", "path", *SUBSET_OPTIONS)}
        source = self.entry.factory(self.location.path, **own, **({"task": None} if self.entry.takes_task else {}))
        if source.task != "classification":
            raise DataError("the targets are measurements, not class labels: Actune does classification")
        return source

    def _index(self) -> Path:
        key = json.dumps([READERS, self.settings, [place.signature() for place in self.watched]])
        return _root() / "index" / hashlib.sha256(key.encode()).hexdigest()[:32]

    def _known(self, index: Path) -> Prepared | None:
        # A plug-in's data can change without any file that we watch changing.
        if not index.exists() or self.entry.family == "plugin":
            return None
        fingerprint, description = json.loads(index.read_bytes())
        self._description = Description(**description)
        return stored(fingerprint)

    def downloaded(self, since: float) -> int:
        """Bytes that have arrived since then, in the places where torchvision puts its archives."""
        folders = {self.location.path, *(p for w in self.watched for p in (w.path, w.path.parent))}
        with contextlib.suppress(OSError):
            found = [
                file.stat() for folder in folders if folder.is_dir() for file in folder.iterdir() if file.is_file()
            ]
            return sum(status.st_size for status in found if status.st_mtime >= since)
        return 0

    def outline(self) -> tuple[tuple[int, ...], int]:
        """One example's shape and the number of classes, found without downloading or decoding."""
        if self.entry.outline:
            return self.entry.outline(self.settings)
        description = self.describe()
        return tuple(description.shape), len(description.classes or ())

    def describe(self) -> Description:
        """What the data holds, found without downloading or decoding."""
        with self._reading():
            if self._description is None:
                self._known(self._index())
            if self._description is None and self.entry.folders:
                notes = ["Its classes and sizes are counted when a study first reads it."]
                return Description(task="classification", shape=list(self.outline()[0]), notes=notes)
            if self._description is None:
                self._description = describe(self._open(), self.sizes)
        return self._description

    def prepare(self, progress: Callable[[str], None] = lambda message: None) -> Prepared:
        (_root() / "index").mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(f"{self.settings['name']} {self.location.path}".encode()).hexdigest()[:32]
        with FileLock(_root() / "index" / f"{name}.lock"), self._reading():
            index = self._index()
            if known := self._known(index):
                return known
            progress(f"fetching {self.settings['name']}" if self.entry.folders else "reading the data")
            source = self._open()
            if self.entry.folders:
                index = self._index()  # a download changes it
            scratch = _root() / f"{name}.partial"
            try:
                prepared = _decode(source, self.sizes, scratch, progress, np.zeros(source.shape[0]))
                (scratch / "description.json").write_text(json.dumps(asdict(prepared)))
                if not stored(prepared.fingerprint):
                    scratch.rename(prepared.folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            partial = index.with_suffix(f".{os.getpid()}")
            self._description = describe(source, self.sizes)
            partial.write_text(json.dumps([prepared.fingerprint, asdict(self._description)]))
            partial.replace(index)
            return prepared

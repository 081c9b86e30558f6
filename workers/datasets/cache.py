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
from workers.datasets.location import Location, data_dir
from workers.datasets.source import SUBSET_OPTIONS, Array, DatasetEntry, Source
from workers.datasets.splits import SPLITS, split

_FORMAT = 2  # raise when decoding or splitting changes


@dataclass(frozen=True)
class Prepared:
    """A decoded data set. A model's input is `(example - mean) * scale`, with missing values at 0."""

    fingerprint: str  # of the examples and labels in each split
    shape: list[int]
    dtype: str
    classes: list[str]
    sizes: dict[str, int]
    mean: list[float]  # of each channel, or each feature of a flat example, in the training split
    scale: list[float]
    preprocessing: dict[str, Any]

    @property
    def folder(self) -> Path:
        return _root() / self.fingerprint


def _root() -> Path:
    return home() / "datasets"


def stored(fingerprint: str) -> Prepared | None:
    description = _root() / fingerprint / "description.json"
    return Prepared(**json.loads(description.read_bytes())) if description.exists() else None


class _Moments:
    """Running mean and spread of each channel, ignoring missing values."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.axis, self.channels = (-1 if len(shape) == 3 else 1), shape[0]
        self.count, self.mean, self.squares = np.zeros((3, self.channels))
        self.binary = np.full(self.channels, len(shape) == 1)

    def add(self, chunk: Array) -> None:
        values = np.moveaxis(chunk, self.axis, 0).astype(np.float64, order="C").reshape(self.channels, -1)
        present = ~np.isnan(values)
        count = present.sum(1)
        mean = values.sum(1, where=present) / np.maximum(count, 1)
        shift, total = mean - self.mean, np.maximum(self.count + count, 1)
        self.squares += np.square(values - mean[:, None]).sum(1, where=present) + shift**2 * self.count * count / total
        self.mean += shift * count / total
        self.count += count
        if self.binary.any():
            self.binary &= ((values == 0) | (values == 1)).all(1)

    def scale(self) -> Array:
        spread = np.sqrt(self.squares / np.maximum(self.count, 1))
        # A rare 0/1 feature would become huge, and one that never varied in training says nothing.
        return np.where(spread > 1e-9 * np.abs(self.mean), 1 / np.where(self.binary | (spread == 0), 1, spread), 0)


def _decode(source: Source, sizes: Mapping[str, int | None], folder: Path, progress: Callable[[str], None]) -> Prepared:
    classes, labels = source.classes()
    splits = split(labels, sizes)
    digests, moments = {name: hashlib.sha256() for name in SPLITS}, _Moments(source.shape)
    done, total, dtype = 0, sum(len(indices) for _, indices in splits.values()), ""
    for part in source.parts:
        mine = {name: indices for name, (origin, indices) in splits.items() if origin == part}
        wanted, start = np.sort(np.concatenate(list(mine.values()))), 0
        members = {name: np.isin(wanted, indices) for name, indices in mine.items()}
        for chunk in source.parts[part].read(wanted):
            dtype = dtype or ("uint8" if chunk.dtype == np.uint8 else "float32")
            with np.errstate(over="ignore"):
                chunk = chunk.astype(dtype, copy=False)
            if dtype != "uint8" and np.isinf(chunk).any():
                row = wanted[start + np.argwhere(np.isinf(chunk))[0, 0]]
                raise DataError(f"example {row} of the {part} data has an infinite or oversized value")
            for name, member in members.items():
                rows = np.ascontiguousarray(chunk[member[start : start + len(chunk)]])
                digests[name].update(rows.data)
                with (folder / f"{name}.bin").open("ab") as file:
                    file.write(rows.data)
                if name == "train":
                    moments.add(rows)
            start, done = start + len(chunk), done + len(chunk)
            progress(f"decoding the data: {done * 100 // total}%")
    for name, (part, indices) in splits.items():
        np.save(folder / f"{name}.npy", labels[part][indices].astype(np.int64))
        digests[name].update(labels[part][indices].astype("<i8").tobytes())
    identity = [source.shape, classes, source.preprocessing, *(digest.hexdigest() for digest in digests.values())]
    return Prepared(
        fingerprint=hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32],
        shape=list(source.shape),
        dtype=dtype,
        classes=classes,
        sizes={name: len(indices) for name, (_, indices) in splits.items()},
        mean=moments.mean.tolist(),
        scale=moments.scale().tolist(),
        preprocessing=dict(source.preprocessing),
    )


class Request:
    """A study's `dataset`, resolved on this node. `confined` keeps it inside ACTUNE_DATA_DIR."""

    def __init__(self, dataset: Mapping[str, Any], confined: bool) -> None:
        self.settings = DATASETS.complete(dataset)
        entry = DATASETS[self.settings["name"]]
        assert isinstance(entry, DatasetEntry)
        self.entry = entry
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
        key = json.dumps([_FORMAT, self.settings, [place.signature() for place in self.watched]])
        return _root() / "index" / hashlib.sha256(key.encode()).hexdigest()[:32]

    def _known(self, index: Path) -> Prepared | None:
        # A plug-in's data can change without any file that we watch changing.
        return stored(index.read_text()) if index.exists() and self.entry.family != "plugin" else None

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
        with self._reading():
            if known := self._known(self._index()):
                return tuple(known.shape), len(known.classes)
            source = self._open()
        classes, labels = source.classes()
        split(labels, self.sizes)
        return source.shape, len(classes)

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
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            try:
                prepared = _decode(source, self.sizes, scratch, progress)
                (scratch / "description.json").write_text(json.dumps(asdict(prepared)))
                if not stored(prepared.fingerprint):
                    scratch.rename(prepared.folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            partial = index.with_suffix(f".{os.getpid()}")
            partial.write_text(prepared.fingerprint)
            partial.replace(index)
            return prepared

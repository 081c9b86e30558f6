"""A study's data set on one node: decoded once into files, which that node's trials then share."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from actune.errors import DataError, SettingError
from workers.datasets import DATASETS, dataset_entry
from workers.datasets.decoding import decode
from workers.datasets.description import Description, describe
from workers.datasets.location import Location, data_dir
from workers.datasets.partition import USUAL_FOLDS, Wishes
from workers.datasets.prepared import Prepared, root, stored
from workers.datasets.source import SUBSET_OPTIONS, Source
from workers.datasets.splits import SPLITS

READERS = 2  # raise when decoding or splitting changes


class Request:
    """A study's `dataset`, resolved on this node.

    `confined` keeps it inside ACTUNE_DATA_DIR. `reading` is what the study's task and model ask of its reader,
    with the study's `folds`.
    """

    def __init__(self, dataset: Mapping[str, Any], confined: bool, reading: Mapping[str, Any] | None = None) -> None:
        self.entry = entry = dataset_entry(dataset.get("name"))
        asked = {name: value for name, value in (reading or {}).items() if name in entry.takes and value is not None}
        given = DATASETS.complete(dataset)
        for name, value in asked.items():
            if dataset.get(name) is not None and given[name] != value:
                raise SettingError(f"is {given[name]}, but the model needs {value}: leave it out", name)
        self.settings: dict[str, Any] = dict.fromkeys(entry.takes) | given | asked
        self.wishes = self._wishes(reading or {})
        self._description: Description | None = None
        if "path" in self.settings:
            self.location = Location.of(self.settings["path"], confined)
            self.watched = [self.location]
        else:
            self.location = Location(data_dir())
            self.watched = [Location(data_dir() / folder) for folder in entry.folders]

    def _wishes(self, reading: Mapping[str, Any]) -> Wishes:
        first_rules = bool(reading.get("first_rules"))
        folds = 1 if first_rules else reading.get("folds", 1)
        if folds == "auto":
            is_the_users = "path" in self.settings or self.entry.family == "plugin"
            folds = None if is_the_users or self.entry.small else 1
        return Wishes(
            sizes={name: self.settings[f"{name}_size"] for name in SPLITS},
            folds=folds,
            pools_test=self.entry.small,
            first_rules=first_rules,
            noted="folds" in reading,
        )

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            raise DataError(f"cannot read {Path(error.filename or '').name}: {error.strerror}") from error

    def _open(self) -> Source:
        own = {k: v for k, v in self.settings.items() if k not in ("name", "path", *SUBSET_OPTIONS)}
        return self.entry.factory(self.location.path, **own)

    def _index(self) -> Path:
        key = json.dumps([READERS, self.settings, asdict(self.wishes), [place.signature() for place in self.watched]])
        return root() / "index" / hashlib.sha256(key.encode()).hexdigest()[:32]

    def _known(self, index: Path) -> Prepared | None:
        # A plug-in's data can change without any file that we watch changing.
        if not index.exists() or self.entry.family == "plugin":
            return None
        key, description = json.loads(index.read_bytes())
        self._description = Description(**description)
        return stored(key)

    def downloaded(self, since: float) -> int:
        """Bytes that have arrived since then, in the places where torchvision puts its archives."""
        folders = {self.location.path, *(p for w in self.watched for p in (w.path, w.path.parent))}
        with contextlib.suppress(OSError):
            found = [
                file.stat() for folder in folders if folder.is_dir() for file in folder.iterdir() if file.is_file()
            ]
            return sum(status.st_size for status in found if status.st_mtime >= since)
        return 0

    def outline(self) -> Description:
        """At least the task, shape, outputs and folds, as quickly as they can be found."""
        wishes = self.wishes
        if self.entry.outline is None or (wishes.folds is None and wishes.sizes["val"]):  # that may leave too little
            return self.describe()
        shape, classes = self.entry.outline(self.settings)
        notes = ["Its classes and sizes are counted when a study first reads it."]
        folds = wishes.folds or (1 if wishes.takes_subset else USUAL_FOLDS)
        return Description(task="classification", shape=list(shape), outputs=classes, folds=folds, notes=notes)

    def describe(self) -> Description:
        """What the data holds, found without downloading or decoding. Duplicates show once it is prepared."""
        with self._reading():
            if self._description is None:
                self._known(self._index())
            if self._description is None and self.entry.folders:
                return self.outline()
            if self._description is None:
                self._description = describe(self._open(), self.wishes)
        return self._description

    def prepare(self, progress: Callable[[str], None] = lambda message: None) -> Prepared:
        (root() / "index").mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(f"{self.settings['name']} {self.location.path}".encode()).hexdigest()[:32]
        with FileLock(root() / "index" / f"{name}.lock"), self._reading():
            index = self._index()
            if known := self._known(index):
                return known
            progress(f"fetching {self.settings['name']}" if self.entry.folders else "reading the data")
            source = self._open()
            if self.entry.folders:
                index = self._index()  # a download changes it
            scratch = root() / f"{name}.partial"
            try:
                prepared, split = decode(source, self.wishes, scratch, progress)
                if not stored(prepared.key):
                    scratch.rename(prepared.folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            self._description = describe(source, self.wishes, split)
            partial = index.with_suffix(f".{os.getpid()}")
            partial.write_text(json.dumps([prepared.key, asdict(self._description)]))
            partial.replace(index)
            return prepared

"""Writes a reader's examples into a folder of the cache."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from actune.errors import DataError
from workers.datasets import duplicates, folds
from workers.datasets.moments import Rounding, shifted
from workers.datasets.partition import UNUSED, Partition, Wishes, members, partition
from workers.datasets.prepared import DESCRIPTION, EXAMPLES, PLACES, TARGETS, UNITS, Prepared
from workers.datasets.source import Array, Source, token_dtype
from workers.datasets.splits import SPLITS


def _digest(identity: Any) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


class _Decoder:
    def __init__(self, source: Source, split: Partition, offset: Array) -> None:
        self.source, self.split, self.offset = source, split, offset
        self.used = np.flatnonzero(split.places != UNUSED)
        self.digests = {name: hashlib.sha256() for name in SPLITS}
        self.rounding = Rounding(source.shape)
        self.dtype = ""  # else the first chunk decides
        if source.tokens:
            self.dtype = token_dtype(source.vocabulary) if source.stream else "int64"

    def _stored(self, read: Array, part: str, indices: Array) -> Array:
        self.dtype = self.dtype or ("uint8" if read.dtype == np.uint8 else "float32")
        exact = shifted(read, self.offset, self.source.shape)
        with np.errstate(over="ignore"):
            chunk = np.ascontiguousarray(exact, self.dtype)
        if self.dtype == "float32":
            if len(infinite := np.argwhere(np.isinf(chunk))):
                row = indices[infinite[0, 0]]
                raise DataError(f"example {row} of the {part} data has an infinite or oversized value")
            self.rounding.add(exact, chunk)
        return chunk

    def chunks(self) -> Iterator[Array]:
        first, done = 0, 0
        for name, part in self.source.parts.items():
            wanted = np.flatnonzero(self.split.places[first : first + len(part.labels)] != UNUSED)
            first += len(part.labels)
            for read in part.read(wanted):
                chunk = self._stored(read, name, wanted)
                for split, rows in members(self.split.places[self.used[done : done + len(chunk)]], 0).items():
                    self.digests[split].update(chunk[rows].data)
                wanted, done = wanted[len(chunk) :], done + len(chunk)
                yield chunk


def _write_examples(decoder: _Decoder, wishes: Wishes, folder: Path, progress: Callable[[str], None]) -> Partition:
    """Returns the decoder's partition, once duplicates have been dealt with."""
    source, done, found = decoder.source, 0, []
    minds_duplicates = not (wishes.first_rules or source.stream)
    with (folder / EXAMPLES).open("wb") as file:
        for chunk in decoder.chunks():
            file.write(chunk.data)
            if minds_duplicates:
                found.append(duplicates.digests(chunk))
            done += len(chunk)
            progress(f"decoding the data: {done * 100 // len(decoder.used)}%")
    return duplicates.settle(decoder.split, np.concatenate(found), source, wishes) if found else decoder.split


def _write(
    source: Source, wishes: Wishes, folder: Path, progress: Callable[[str], None], offset: Array
) -> tuple[Prepared, Partition, Rounding]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    classes, targets = source.coded_targets()
    drawn = partition(source, targets, wishes)
    decoder = _Decoder(source, drawn, offset)
    split = _write_examples(decoder, wishes, folder, progress)
    places, units = split.places[decoder.used], split.units[decoder.used].astype("<i8")
    np.save(folder / PLACES, places)
    np.save(folder / UNITS, units)
    np.save(folder / TARGETS, split.targets[decoder.used])
    for name, rows in members(drawn.places, 0).items():
        decoder.digests[name].update(drawn.targets[rows].tobytes())

    # A stored study resumes only on the same fingerprint, so this must never change for the same reading.
    identity = [source.shape, classes, source.preprocessing, *(d.hexdigest() for d in decoder.digests.values())]
    identity += [offset.tolist()] if offset.any() else []
    layout = hashlib.sha256(places.tobytes() + units.tobytes()).hexdigest()
    is_plain = split.folds == 1 and len(np.unique(units)) == len(units)
    identity += [] if is_plain else [layout]
    reading = [source.task, list(source.targets), source.outputs(), source.scaling]
    prepared = Prepared(
        key=_digest([identity, reading, layout]),
        fingerprint=_digest(identity),
        task=source.task,
        shape=list(source.shape),
        dtype=decoder.dtype,
        outputs=source.outputs(),
        classes=classes,
        targets=list(source.targets),
        sizes={name: len(rows) for name, rows in members(places, 0).items()},
        folds=split.folds,
        fold_sizes=np.bincount(places[places >= 0]).tolist(),
        units=len(np.unique(units[places >= 0])),
        tokens=source.tokens,
        stream=source.stream,
        scaling=source.scaling,
        preprocessing=dict(source.preprocessing),
        offset=offset.tolist() if offset.any() else None,
    )
    (folder / DESCRIPTION).write_text(json.dumps(asdict(prepared)))
    return prepared, split, decoder.rounding


def decode(source: Source, wishes: Wishes, folder: Path, progress: Callable[[str], None]) -> tuple[Prepared, Partition]:
    """Channels that float32 would blur are centred and written again, unless the model takes them as they are."""
    prepared, split, rounding = _write(source, wishes, folder, progress, np.zeros(source.shape[0]))
    spread = np.array(folds.fit(prepared, 0, folder).spread)
    if not source.tokens and source.scaling == "standard" and (offset := rounding.offset(spread)).any():
        prepared, split, _ = _write(source, wishes, folder, progress, offset)
        folds.fit(prepared, 0, folder)
    return prepared, split

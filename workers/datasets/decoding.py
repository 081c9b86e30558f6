"""Writes a reader's examples into a folder of the cache."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from actune.errors import DataError
from workers.datasets import folds
from workers.datasets.moments import Rounding, shifted
from workers.datasets.prepared import DESCRIPTION, EXAMPLES, ORDER, TARGETS, Prepared
from workers.datasets.source import Array, Source, token_dtype
from workers.datasets.splits import SPLITS, Drawn, draw


def _digest(identity: Any) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


class _Decoder:
    def __init__(self, source: Source, drawn: Mapping[str, Drawn], offset: Array) -> None:
        self.source, self.drawn, self.offset = source, drawn, offset
        self.wanted = {
            part: np.sort(np.concatenate([indices for origin, indices in drawn.values() if origin == part]))
            for part in source.parts
        }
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
        for part, wanted in self.wanted.items():
            members = {name: np.isin(wanted, rows) for name, (origin, rows) in self.drawn.items() if origin == part}
            start = 0
            for read in self.source.parts[part].read(wanted):
                chunk = self._stored(read, part, wanted[start:])
                for name, member in members.items():
                    self.digests[name].update(chunk[member[start : start + len(chunk)]].data)
                start += len(chunk)
                yield chunk

    def order(self) -> Array:
        """Where each split's examples are stored, in the order in which they were drawn."""
        starts = dict(zip(self.wanted, np.cumsum([0, *map(len, self.wanted.values())]), strict=False))
        places = [starts[part] + np.searchsorted(self.wanted[part], rows) for part, rows in self.drawn.values()]
        return np.concatenate(places)


def _write(
    source: Source, sizes: Mapping[str, int | None], folder: Path, progress: Callable[[str], None], offset: Array
) -> tuple[Prepared, Rounding]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    classes, targets = source.coded_targets()
    drawn = draw(source, targets, sizes)
    decoder, done = _Decoder(source, drawn, offset), 0
    order = decoder.order()
    with (folder / EXAMPLES).open("wb") as file:
        for chunk in decoder.chunks():
            file.write(chunk.data)
            done += len(chunk)
            progress(f"decoding the data: {done * 100 // len(order)}%")
    np.save(folder / ORDER, order)
    np.save(folder / TARGETS, np.concatenate([targets[part][rows] for part, rows in decoder.wanted.items()]))
    for name, (part, rows) in drawn.items():
        decoder.digests[name].update(targets[part][np.sort(rows)].tobytes())

    # A stored study resumes only on the same fingerprint, so this must never change for the same reading.
    identity = [source.shape, classes, source.preprocessing, *(d.hexdigest() for d in decoder.digests.values())]
    identity += [offset.tolist()] if offset.any() else []
    made = [name for name in ("val", "test") if name not in source.parts]
    reading = [source.task, list(source.targets), source.outputs(), source.scaling, made]
    prepared = Prepared(
        key=_digest([identity, reading, hashlib.sha256(order.data).hexdigest()]),
        fingerprint=_digest(identity),
        task=source.task,
        shape=list(source.shape),
        dtype=decoder.dtype,
        outputs=source.outputs(),
        classes=classes,
        targets=list(source.targets),
        sizes={name: len(rows) for name, (_, rows) in drawn.items()},
        made=made,
        tokens=source.tokens,
        stream=source.stream,
        scaling=source.scaling,
        preprocessing=dict(source.preprocessing),
        offset=offset.tolist() if offset.any() else None,
    )
    (folder / DESCRIPTION).write_text(json.dumps(asdict(prepared)))
    return prepared, decoder.rounding


def decode(source: Source, sizes: Mapping[str, int | None], folder: Path, progress: Callable[[str], None]) -> Prepared:
    """Channels that float32 would blur are centred and written again, unless the model takes them as they are."""
    prepared, rounding = _write(source, sizes, folder, progress, np.zeros(source.shape[0]))
    spread = np.array(folds.fit(prepared, 0, folder).spread)
    if not source.tokens and source.scaling == "standard" and (offset := rounding.offset(spread)).any():
        prepared, _ = _write(source, sizes, folder, progress, offset)
        folds.fit(prepared, 0, folder)
    return prepared

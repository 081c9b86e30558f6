"""NumPy arrays, from an .npz file or a plug-in."""

import functools
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from actune.errors import DataError
from actune.options import Option
from workers.datasets.source import PATH, SUBSET_OPTIONS, Array, DatasetEntry, Part, Source, chunk_rows, picked
from workers.datasets.splits import SPLIT_NAMES

_ROLES = dict.fromkeys(("x", "images", "data", "features"), "x") | dict.fromkeys(
    ("y", "labels", "target", "targets"), "y"
)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError)


def _pairs(keys: Collection[str]) -> dict[str, tuple[str, str]]:
    """Each split's example and label keys."""
    found: dict[str, dict[str, str]] = {}
    for key in keys:
        *rest, role = sorted(re.split(r"[_ -]", key.lower()), key=_ROLES.__contains__)
        split = SPLIT_NAMES.get("_".join(rest) or "train")
        if split and role in _ROLES and found.setdefault(split, {}).setdefault(_ROLES[role], key) != key:
            raise DataError(
                f"both `{found[split][_ROLES[role]]}` and `{key}` could be the {split} split's {_ROLES[role]}"
            )
    if "train" not in found or any(len(pair) < 2 for pair in found.values()):
        raise DataError(
            f"expected arrays x and y, or x_train, y_train, x_test and so on, but found {sorted(keys)[:12]}"
        )
    return {split: (pair["x"], pair["y"]) for split, pair in found.items()}


def _labels(y: Array, key: str) -> Array:
    if y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        return np.asarray(y.argmax(1))
    if y.ndim != 1 and y.shape[1:] != (1,):
        raise DataError(f"`{key}` must hold one label for each example, but has shape {y.shape}")
    y = y.reshape(-1)
    if y.dtype.kind in "SUO":
        return y.astype(str)
    if y.dtype.kind == "f" and len(odd := np.flatnonzero(~np.isfinite(y) | (y != np.round(y)))):
        raise DataError(f"`{key}` has {y[odd[0]]} in row {odd[0]}, which is no class label")
    return y.astype(np.int64)


def _arrangement(shape: tuple[int, ...], layout: str | None) -> tuple[tuple[int, ...], Callable[[Array], Array]]:
    """The shape that a model sees, and how to turn stored rows into a reader's chunks."""
    if layout is None:
        last, first = shape[-1:] in ((1,), (3,), (4,)), shape[:1] in ((1,), (3,), (4,))
        options = {
            2: ["hw"] if min(shape, default=0) >= 8 else ["cl" if shape[:1] < shape[1:] else "lc"],
            3: ["hwc"] * last + ["chw"] * first,
        }.get(len(shape), ["flat"] * (len(shape) < 2))
        if len(options) != 1:
            raise DataError(f"examples of shape {shape} could be laid out in several ways: set `layout`")
        layout = options[0]
    if layout == "flat":
        return (math.prod(shape),), lambda rows: rows.reshape(len(rows), math.prod(shape))
    if len(layout) != len(shape):
        raise DataError(f"layout `{layout}` does not fit examples of shape {shape}")
    if layout == "hw":
        return (1, *shape), lambda rows: rows[..., None]
    seen, stored = ("chw", "hwc") if len(shape) == 3 else ("cl", "cl")
    axes = [0, *(1 + layout.index(axis) for axis in stored)]
    return tuple(shape[layout.index(axis)] for axis in seen), lambda rows: rows.transpose(axes)


def _source(
    keys: Collection[str],
    whole: Callable[[str], Array],
    header: Callable[[str], tuple[tuple[int, ...], np.dtype[Any]]],
    chunks: Callable[[str], Iterator[Array]],
    layout: str | None,
) -> Source:
    pairs = _pairs(keys)
    (_, *example), _ = header(pairs["train"][0]) if header(pairs["train"][0])[0] else ((0,), None)
    shape, arrange = _arrangement(tuple(example), layout)
    small = all(header(x)[1] == np.uint8 for x, _ in pairs.values())

    def read(key: str, indices: Array) -> Iterator[Array]:
        return (arrange(rows if small else rows.astype(np.float64)) for rows in picked(chunks(key), indices))

    parts = {}
    for split, (x, y) in pairs.items():
        labels, (sizes, dtype) = _labels(whole(y), y), header(x)
        if dtype.kind not in "biuf":
            raise DataError(f"`{x}` must hold real numbers, but holds {dtype}")
        if sizes != (len(labels), *example) or 0 in sizes:
            raise DataError(f"`{x}` has shape {sizes}, but {len(labels)} labels need {(len(labels), *example)}")
        parts[split] = Part(labels, functools.partial(read, x))
    return Source(shape, parts)


def from_arrays(given: Mapping[str, Any], layout: str | None = None) -> Source:
    arrays = {key: np.asarray(value) for key, value in given.items()}

    def chunks(key: str) -> Iterator[Array]:
        size = chunk_rows(arrays[key].shape[1:])
        return (arrays[key][start : start + size] for start in range(0, len(arrays[key]), size))

    return _source(arrays, arrays.__getitem__, lambda key: (arrays[key].shape, arrays[key].dtype), chunks, layout)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    old = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)


def npz(path: Path, layout: str | None) -> Source:
    def header(key: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
            shape, _, dtype = _header(file)
        return shape, dtype

    def whole(key: str) -> Array:
        if header(key)[1].hasobject:
            raise DataError(f"`{key}` holds Python objects, which are never loaded: save it with .astype(str)")
        with np.load(path) as arrays:
            return np.asarray(arrays[key])

    def chunks(key: str) -> Iterator[Array]:
        try:
            with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
                (count, *shape), by_column, dtype = _header(file)
                if by_column:  # no row is whole until the end
                    yield whole(key)
                    return
                size = chunk_rows(shape)
                for start in range(0, count, size):
                    rows = min(size, count - start)
                    yield np.frombuffer(file.read(rows * math.prod(shape) * dtype.itemsize), dtype).reshape(
                        rows, *shape
                    )
        except _DAMAGE as error:
            raise DataError(f"`{key}` in {path.name} is damaged: {error}") from error

    try:
        with zipfile.ZipFile(path) as archive:
            keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        return _source(keys, whole, header, chunks, layout)
    except _DAMAGE as error:
        raise DataError(f"{path.name} is not a readable .npz file: {error}") from error


LAYOUT = Option(str, None, "the order of an example's axes", choices=("flat", "hw", "hwc", "chw", "cl", "lc"))
ENTRY = DatasetEntry(
    npz,
    "your arrays: x and y, or x_train, y_train, x_test and so on",
    {"path": PATH, "layout": LAYOUT, **SUBSET_OPTIONS},
)

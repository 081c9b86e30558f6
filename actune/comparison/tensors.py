"""Copies a torch Dataset, or a pair of arrays, into an .npz file. Only one example is in memory at a time."""

import contextlib
import hashlib
import itertools
import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from actune.comparison import copies
from actune.comparison.own_code import seeded
from actune.errors import DataError
from actune.options import show

Array = NDArray[Any]
ARGUMENTS = {"train": "dataset", "val": "validation", "test": "test"}
_CHUNK_VALUES = 2**20
_MOST_TARGETS = 2**28  # values in a split: workers hold these in memory
_COPIES_ON_DISK = 2  # this one, and the one that workers read


def _as_array(value: Any, what: str) -> Array:
    if isinstance(value, torch.Tensor):
        dense = value.detach().cpu().to_dense()
        return (dense.float() if dense.dtype == torch.bfloat16 else dense).numpy()
    kind = type(value)
    if kind.__module__.startswith("PIL."):
        raise DataError(f"{what} is a PIL image, which no model takes: add a transform such as `ToTensor()`")
    if isinstance(value, Mapping) or (isinstance(value, tuple) and any(isinstance(v, torch.Tensor) for v in value)):
        raise DataError(f"{what} is a {kind.__name__} of several parts: join them into one tensor")
    if hasattr(value, "toarray"):
        raise DataError(f"{what} is a sparse matrix: convert it with .toarray()")
    try:
        array = np.asarray(value)
        return np.array(array.tolist()) if array.dtype == object else array
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"{what} is not one array: {error}") from error


def _pair(item: Any, target: str | None, what: str) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        if len(item) != 2 or target not in item:
            raise DataError(
                f"{what} is a dict with the keys {show(list(item))}: make the data set give (input, target) pairs or, "
                "if there are just two keys, name the target's with `target=`"
            )
        return next(value for key, value in item.items() if key != target), item[target]
    if not isinstance(item, tuple | list) or len(item) != 2:
        found = f"has {len(item)} parts" if isinstance(item, tuple | list) else f"is a {type(item).__name__}"
        raise DataError(f"{what} {found}: make the data set give (input, target) pairs")
    return item[0], item[1]


def _whole_arrays(data: Any) -> tuple[Any, Any] | None:
    if type(data) is TensorDataset and len(data.tensors) == 2:
        return data.tensors[0], data.tensors[1]
    is_pair = isinstance(data, tuple) or (isinstance(data, list) and data and hasattr(data[0], "shape"))
    return (data[0], data[1]) if is_pair and len(data) == 2 else None


def _slices(x: Any, y: Any, argument: str) -> Iterator[tuple[Array, Array]]:
    """A memory-mapped array stays on its disk."""
    x, y = (
        part if isinstance(part, torch.Tensor) else _as_array(part, f"`{argument}`'s {name}")
        for name, part in (("x", x), ("y", y))
    )
    if not (x.ndim and y.ndim and len(x) == len(y)):
        raise DataError(
            f"`{argument}` has x of shape {tuple(x.shape)} and y of {tuple(y.shape)}: give y a row for each"
        )
    size = max(1, _CHUNK_VALUES // max(1, math.prod(x.shape[1:])))
    for start in range(0, len(x), size):
        yield _as_array(x[start : start + size], "x"), _as_array(y[start : start + size], "y")


def _items(data: Any, argument: str) -> Iterable[Any]:
    if isinstance(data, DataLoader):
        raise DataError(f"`{argument}` is a DataLoader, but each run draws its own batches: pass its `.dataset`")
    if isinstance(data, torch.Tensor | np.ndarray):
        raise DataError(f"`{argument}` is a single array: pass the inputs and their targets as a pair, (x, y)")
    if isinstance(data, Sized) and hasattr(data, "__getitem__") and not isinstance(data, IterableDataset):
        return (data[index] for index in range(len(data)))
    if isinstance(data, Iterable):
        return data
    raise DataError(
        f"`{argument}` must be a torch Dataset with `__len__` or `__iter__`, a pair (x, y) or a DataFrame, "
        f"got {type(data).__name__}"
    )


def _chunks(data: Any, argument: str, target: str | None) -> Iterator[tuple[Array, Array]]:
    """Inputs and targets, each with a first axis over some examples."""
    if arrays := _whole_arrays(data):
        yield from _slices(*arrays, argument)
        return
    for index, item in enumerate(_items(data, argument)):
        what = f"example {index} of `{argument}`"
        x, y = _pair(item, target, what)
        yield _as_array(x, f"the input of {what}")[None], _as_array(y, f"the target of {what}")[None]


def _stored_dtype(dtype: np.dtype[Any], is_input: bool) -> np.dtype[Any]:
    if dtype.kind == "f":
        return np.dtype("float32" if is_input else "float64")
    is_small = is_input and dtype in (np.uint8, np.bool_)
    return np.dtype("int64") if dtype.kind in "iub" and not is_small else dtype


class _Spool:
    """One array, gathered in a file without a name, so that nothing is left if the caller is killed."""

    def __init__(self, role: str, argument: str, file: IO[bytes]) -> None:
        self.role, self.argument, self.file = role, argument, file
        self.count, self.digest = 0, hashlib.sha256()
        self.shape: tuple[int, ...] = ()
        self.dtype: np.dtype[Any] = np.dtype("float32")
        self._texts: list[str] = []

    def _refuse(self, problem: str, row: int = 0) -> DataError:
        return DataError(f"the {self.role} of example {self.count + row} of `{self.argument}` {problem}")

    def _widen(self) -> None:
        """A data set may give the target 3 as an integer, and then 2.5."""
        self.file.seek(0)
        earlier = np.frombuffer(self.file.read(), self.dtype).astype("float64")
        self.file.seek(0)
        self.file.write(earlier.data)
        self.dtype = earlier.dtype

    def _checked(self, rows: Array) -> Array:
        is_input = self.role == "input"
        if rows.dtype.kind not in ("biuf" if is_input else "biufU"):
            raise self._refuse(f"is {show(rows[:1].tolist()[0])}, but must hold real numbers")
        dtype = np.dtype(str) if rows.dtype.kind == "U" else _stored_dtype(rows.dtype, is_input)
        if not self.count:
            self.shape, self.dtype = rows.shape[1:], dtype
        if rows.shape[1:] != self.shape:
            raise self._refuse(f"has shape {rows.shape[1:]}, but the first has {self.shape}: resize or pad them alike")
        if not is_input and {dtype.kind, self.dtype.kind} == {"i", "f"}:
            if dtype.kind == "f":
                self._widen()
        elif dtype != self.dtype:
            raise self._refuse(f"holds {rows.dtype}, but the first holds {self.dtype}: convert them alike")
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(rows, self.dtype)
        if rows.dtype.kind == "f" and not np.isfinite(rows).all():
            raise self._refuse("has a value that is NaN or infinite", int(np.argwhere(~np.isfinite(rows))[0, 0]))
        return rows

    def add(self, rows: Array) -> None:
        rows = self._checked(rows)
        self.count += len(rows)
        if rows.dtype.kind == "U":  # their common width is known only at the end
            self._texts += rows.tolist()
        else:
            self.file.write(rows.data)
            self.digest.update(rows.data)

    def finish(self) -> None:
        if self._texts:
            texts = np.array(self._texts)
            self.dtype = texts.dtype
            self.file.write(texts.data)
            self.digest.update(texts.data)
        self.digest.update(f"{self.count} {self.shape} {self.dtype}".encode())

    def write_npy(self, target: IO[bytes]) -> None:
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": (self.count, *self.shape)}
        np.lib.format.write_array_header_1_0(target, header)
        self.file.seek(0)
        shutil.copyfileobj(self.file, target, 2**22)


def _check_room(x: _Spool, y: _Spool, count: int, free: int) -> None:
    size = count * math.prod(x.shape) * x.dtype.itemsize
    if size * _COPIES_ON_DISK > free:
        raise DataError(
            f"`{x.argument}` needs {size * _COPIES_ON_DISK / 1e9:,.1f} GB or more in {copies.folder().parent}, where "
            f"{free / 1e9:,.1f} GB are free: use a part of it, or set ACTUNE_HOME to a larger disk"
        )
    if count * math.prod(y.shape) > _MOST_TARGETS:
        raise DataError(f"the targets of `{x.argument}` have more than {_MOST_TARGETS:,} values: use a part of it")


def _gather(data: Any, target: str | None, x: _Spool, y: _Spool, progress: Callable[[str], None]) -> None:
    free = shutil.disk_usage(copies.folder()).free
    arrays = _whole_arrays(data)
    counted = arrays[0] if arrays else data
    total = 0
    for inputs, targets in _chunks(data, x.argument, target):
        x.add(inputs)
        y.add(targets)
        total = total or (len(counted) if isinstance(counted, Sized) else 1)
        _check_room(x, y, max(total, x.count), free)
        progress(f"copying `{x.argument}`: {x.count:,} examples")
    if not x.count:
        raise DataError(f"`{x.argument}` has no examples")
    x.finish()
    y.finish()


def refuse_repeats(identities: Mapping[str, object]) -> None:
    for (first, one), (second, other) in itertools.combinations(identities.items(), 2):
        if one == other:
            raise DataError(
                f"`{ARGUMENTS[first]}` and `{ARGUMENTS[second]}` are the same data, which would flatter the scores: "
                "leave one out, and that split is drawn from `dataset`"
            )


def _refuse_unlike(inputs: Iterable[_Spool]) -> None:
    first, *others = inputs
    for other in others:
        if (other.shape, other.dtype) != (first.shape, first.dtype):
            raise DataError(
                f"the inputs of `{other.argument}` are {other.dtype} of shape {other.shape}, but those of "
                f"`{first.argument}` are {first.dtype} of shape {first.shape}: give them alike"
            )


def copy(splits: Mapping[str, Any], target: str | None, progress: Callable[[str], None]) -> Path:
    """`splits` has `train`, and perhaps `val` and `test`. Random transforms draw the same each time."""
    with contextlib.ExitStack() as files, seeded(0):
        spools: dict[str, _Spool] = {}
        for split, data in splits.items():
            x, y = spools[f"x_{split}"], spools[f"y_{split}"] = tuple(
                _Spool(role, ARGUMENTS[split], files.enter_context(tempfile.TemporaryFile(dir=copies.folder())))
                for role in ("input", "target")
            )
            _gather(data, target, x, y, progress)
        digests = {key: spool.digest.hexdigest() for key, spool in spools.items()}
        refuse_repeats({split: (digests[f"x_{split}"], digests[f"y_{split}"]) for split in splits})
        _refuse_unlike(spools[f"x_{split}"] for split in splits)

        def write(file: IO[bytes]) -> None:
            with zipfile.ZipFile(file, "w") as archive:
                for key, spool in spools.items():
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        spool.write_npy(member)

        return copies.keep(hashlib.sha256(repr(digests).encode()).hexdigest(), ".npz", write)

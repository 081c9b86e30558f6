"""Copies DataFrames into one Parquet file, for the `table` reader."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from actune.comparison import copies
from actune.comparison.tensors import ARGUMENTS, refuse_repeats
from actune.errors import DataError
from actune.options import show, unknown

Target = str | Sequence[str] | None


def is_table(data: Any) -> bool:
    """A DataFrame, or one with its targets apart, as scikit-learn has them."""
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    return isinstance(data[0] if is_pair else data, pd.DataFrame)


def _joined(x: pd.DataFrame, y: Any, argument: str) -> tuple[pd.DataFrame, list[str]]:
    """Rows meet by position, whatever their index says."""
    targets = pd.DataFrame(y)
    if len(targets) != len(x):
        raise DataError(f"`{argument}` has {len(x)} rows, but {len(targets)} targets")
    targets.columns = [name if isinstance(name, str) else f"target_{name}" for name in targets.columns]
    if both := set(targets.columns) & set(x.columns):
        raise DataError(f"the target {show(min(both))} is also among the inputs of `{argument}`: drop that column")
    return pd.concat([x.reset_index(drop=True), targets.reset_index(drop=True)], axis=1), list(targets.columns)


def _with_targets(data: Any, target: Target, argument: str) -> tuple[pd.DataFrame, list[str]]:
    if not is_table(data):
        raise DataError(f"`dataset` is a DataFrame, so `{argument}` must be one too")
    if isinstance(data, pd.DataFrame):
        if target is None:
            raise DataError(f"name the column to predict with `target=`: `{argument}` has {show(list(data.columns))}")
        targets = list(map(str, target if pd.api.types.is_list_like(target) else [target]))
    else:
        data, targets = _joined(data[0], data[1], argument)
    frame = data.set_axis(list(map(str, data.columns.to_flat_index())), axis=1).reset_index(drop=True)
    if frame.columns.has_duplicates:
        raise DataError(
            f"`{argument}` has more than one column named {show(frame.columns[frame.columns.duplicated()][0])}"
        )
    if lacking := [name for name in targets if name not in frame.columns]:
        raise DataError(f"`{argument}`: {unknown('column', lacking[0], frame.columns)}")
    if not len(frame):
        raise DataError(f"`{argument}` has no rows")
    return frame, targets


def _plain(column: pd.Series) -> pd.Series:
    """Parquet needs one type for all of a column's cells."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    is_plain = column.dtype != object and not isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype)
    if is_plain or pd.api.types.infer_dtype(column) in ("boolean", "integer", "floating", "date", "datetime"):
        return column
    return column.map(str, na_action="ignore").astype("string")


def copy(splits: Mapping[str, Any], target: Target) -> dict[str, Any]:
    """The study's `dataset`. `splits` has `train`, and perhaps `val` and `test`, in that order."""
    train, targets = _with_targets(splits["train"], target, "dataset")
    frames = {}
    for split, data in splits.items():
        frame, names = _with_targets(data, target or targets, ARGUMENTS[split])
        frame = frame.rename(columns=dict(zip(names, targets, strict=False)))
        if lacking := [name for name in train.columns if name not in frame.columns]:
            raise DataError(f"`{ARGUMENTS[split]}` lacks columns that `dataset` has: {show(lacking)}")
        frames[split] = frame[train.columns]
    whole = pd.concat(frames)
    whole = pd.DataFrame({name: _plain(column) for name, column in whole.items()})
    rows = pd.util.hash_pandas_object(whole, index=False)
    refuse_repeats({split: rows[split].to_numpy().tobytes() for split in frames})
    content = whole.to_parquet(index=False)
    path = copies.keep(hashlib.sha256(content).hexdigest(), ".parquet", lambda file: file.write(content))
    categories = [name for name, dtype in train.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    return {
        "name": "table",
        "path": str(path),
        "target": targets,
        "categorical": [name for name in categories if name not in targets],
        **{f"{split}_rows": len(frame) for split, frame in frames.items() if split != "train"},
    }

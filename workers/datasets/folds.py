"""One fold of a decoded data set, and the normalisation that is fitted to its training split."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from actune.scaling import Scaling
from workers.datasets.dealing import numbered
from workers.datasets.moments import Moments
from workers.datasets.partition import members
from workers.datasets.prepared import EXAMPLES, PLACES, TARGETS, UNITS, Prepared
from workers.datasets.source import Array, chunk_rows


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """A model's input is `(example - mean) * scale`, for each channel or each feature of a flat example."""

    mean: list[float]  # empty for tokens
    scale: list[float]
    spread: list[float]
    white: float  # the brightest value, were the examples pictures
    target_mean: list[float]  # of a regression's targets
    target_scale: list[float]

    def with_scaling(self, scaling: Scaling) -> "Fitted":
        if scaling == "standard":
            return self
        scale = 1 / self.white if scaling == "unit" else 1.0
        return replace(self, mean=[0.0] * len(self.mean), scale=[scale] * len(self.scale))


def rows(prepared: Prepared, fold: int, folder: Path | None = None) -> dict[str, Array]:
    """Each split's examples, in the order in which they are stored."""
    if not 0 <= fold < prepared.folds:
        raise IndexError(f"there is no fold {fold} among {prepared.folds}")
    return members(np.load((folder or prepared.folder) / PLACES), fold)


def units(prepared: Prepared, chosen: Array) -> Array | None:
    """The units of these examples, numbered from 0. None if each is its own, or the task scores text in blocks."""
    if prepared.units == sum(prepared.fold_sizes) or prepared.task == "language_model":
        return None
    return numbered(np.load(prepared.folder / UNITS)[chosen])


def _input_moments(prepared: Prepared, train: Array, folder: Path) -> Moments:
    moments, size = Moments(prepared.shape), chunk_rows(prepared.shape)
    values = int(np.prod(prepared.shape))
    with (folder / EXAMPLES).open("rb") as file:
        for start in range(0, int(train[-1]) + 1, size):
            chunk = np.fromfile(file, prepared.dtype, size * values).reshape(-1, *prepared.stored_shape)
            low, high = np.searchsorted(train, [start, start + size])
            moments.add(chunk[train[low:high] - start])
    return moments


def fit(prepared: Prepared, fold: int, folder: Path) -> Fitted:
    """Reads the whole training split, and notes the result in `folder`."""
    train = rows(prepared, fold, folder)["train"]
    inputs = Moments([0]) if prepared.tokens else _input_moments(prepared, train, folder)
    targets = Moments([len(prepared.targets)], flags=False)
    if prepared.targets:
        targets.add(np.load(folder / TARGETS)[train])
    found = Fitted(
        mean=inputs.mean.tolist(),
        scale=inputs.scale().tolist(),
        spread=inputs.spread().tolist(),
        white=255.0 if prepared.dtype == "uint8" and inputs.highest > 127 else max(inputs.highest, 1.0),
        target_mean=targets.mean.tolist(),
        target_scale=targets.scale().tolist(),
    )
    if prepared.preprocessing.get("raw_targets"):
        found = replace(found, target_mean=[0.0] * prepared.outputs, target_scale=[1.0] * prepared.outputs)
    partial = folder / f"fold-{fold}.{os.getpid()}"
    partial.write_text(json.dumps(asdict(found)))
    partial.replace(partial.with_suffix(".json"))
    return found


def fitted(prepared: Prepared, fold: int) -> Fitted:
    noted = prepared.folder / f"fold-{fold}.json"
    return Fitted(**json.loads(noted.read_bytes())) if noted.exists() else fit(prepared, fold, prepared.folder)

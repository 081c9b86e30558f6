"""Train, validation and test splits. They depend on the targets alone, never on a study's seed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from actune.errors import DataError
from workers.datasets.source import Array, Source

SPLITS = ("train", "val", "test")
_TEST_SHARE, _VAL_SHARE, _MOST_VAL = 0.2, 0.15, 5000


class Drawn(NamedTuple):
    part: str  # of the source
    rows: Array  # of that part, in the order in which they were drawn


def _stratified_order(labels: Array) -> Array:
    """A shuffle in which every stretch has the classes in proportion, and the start has them all."""
    shuffled = np.random.RandomState(0).permutation(len(labels))  # the one generator that NumPy never changes
    grouped = shuffled[np.argsort(labels[shuffled], kind="stable")]
    counts = np.bincount(labels)
    rank = np.arange(len(labels)) - (np.cumsum(counts) - counts)[labels[grouped]]
    position = np.where(rank == 0, 0, (rank + 0.5) / counts[labels[grouped]])
    return grouped[np.argsort(position, kind="stable")]


def _shuffled(source: Source, targets: Array) -> Array:
    if source.task == "classification":
        return _stratified_order(targets)
    return np.random.RandomState(0).permutation(len(targets))


def draw(source: Source, targets: Mapping[str, Array], sizes: Mapping[str, int | None]) -> dict[str, Drawn]:
    """Each split's examples. `targets` are the source's coded ones, and `sizes` the subsets that were asked for."""
    drawn = {name: Drawn(name, _shuffled(source, part)) for name, part in targets.items()}
    pool = drawn["train"].rows
    classes = len(np.unique(targets["train"])) if source.task == "classification" else 0
    trained = sizes["train"] or len(pool)
    wanted = {
        "test": round(len(pool) * _TEST_SHARE),
        "val": max(min(round(len(pool) * _VAL_SHARE), _MOST_VAL), sizes["val"] or 0),
    }
    for name, count in wanted.items():
        if name not in drawn:
            if not 0 < count <= len(pool) - max(classes, 2):
                found = f"{len(targets['train'])} examples" + (f" in {classes} classes" if classes else "")
                raise DataError(f"{found} are too few for a {name} split")
            pool, drawn[name] = pool[:-count], Drawn("train", pool[-count:])
    drawn["train"] = Drawn("train", pool)
    if trained < classes:
        raise DataError(f"train_size is {trained}, fewer than the {classes} classes")
    # Validation runs every epoch, so it shrinks with a training subset.
    limits = {**sizes, "val": sizes["val"] or (sizes["train"] and max(1000, trained // 8))}
    for name, (_, rows) in drawn.items():
        if (sizes[name] or 1) > len(rows):
            raise DataError(f"the {name} split has {len(rows)} examples, fewer than {sizes[name] or 1}")
    return {name: Drawn(drawn[name].part, drawn[name].rows[: limits[name]]) for name in SPLITS}

"""Train, validation and test splits. They depend on the labels alone, never on a study's seed."""

from collections.abc import Mapping

import numpy as np

from actune.errors import DataError
from workers.datasets.source import Array

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)
_TEST_SHARE, _VAL_SHARE, _MOST_VAL = 0.2, 0.15, 5000


def _stratified_order(labels: Array) -> Array:
    """A shuffle in which every stretch has the classes in proportion, and the start has them all."""
    shuffled = np.random.RandomState(0).permutation(len(labels))  # the one generator that NumPy never changes
    grouped = shuffled[np.argsort(labels[shuffled], kind="stable")]
    counts = np.bincount(labels)
    rank = np.arange(len(labels)) - (np.cumsum(counts) - counts)[labels[grouped]]
    position = np.where(rank == 0, 0, (rank + 0.5) / counts[labels[grouped]])
    return grouped[np.argsort(position, kind="stable")]


def split(labels: Mapping[str, Array], sizes: Mapping[str, int | None]) -> dict[str, tuple[str, Array]]:
    """For each split: the part that it is drawn from, and ascending indices into that part."""
    drawn = {name: (name, _stratified_order(part)) for name, part in labels.items()}
    pool, classes = drawn["train"][1], len(np.unique(labels["train"]))
    trained = sizes["train"] or len(pool)
    wanted = {
        "test": round(len(pool) * _TEST_SHARE),
        "val": max(min(round(len(pool) * _VAL_SHARE), _MOST_VAL), sizes["val"] or 0),
    }
    for name, count in wanted.items():
        if name not in drawn:
            if not 0 < count <= len(pool) - classes:
                raise DataError(f"{len(labels['train'])} examples in {classes} classes are too few for a {name} split")
            pool, drawn[name] = pool[:-count], ("train", pool[-count:])
    drawn["train"] = "train", pool
    if trained < classes:
        raise DataError(f"train_size is {trained}, fewer than the {classes} classes")
    # Validation runs every epoch, so it shrinks with a training subset.
    limits = {**sizes, "val": sizes["val"] or (sizes["train"] and max(1000, trained // 8))}
    for name, (_, indices) in drawn.items():
        if (sizes[name] or 1) > len(indices):
            raise DataError(f"the {name} split has {len(indices)} examples, fewer than {sizes[name] or 1}")
    return {name: (drawn[name][0], np.sort(drawn[name][1][: limits[name]])) for name in SPLITS}

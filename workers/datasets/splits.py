"""One train, validation and test split. It depends on the targets alone, never on a study's seed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from actune.errors import DataError
from workers.datasets.source import IGNORED, Array, Source

SPLITS = ("train", "val", "test")
_TEST_SHARE, _VAL_SHARE, _MOST_VAL = 0.2, 0.15, 5000
_TEXT_SHARE = 0.1  # for each of validation and test
_MOST_TOKENS = {"val": 2**15, "test": 2**20}  # validation is scored ten times in every trial
_FEWEST_WINDOWS = 5  # to train on, so that some can be shifted

Sizes = Mapping[str, int | None]  # of the subsets that were asked for, by split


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


def _too_short(source: Source, count: int, wanted: Mapping[str, int]) -> DataError:
    held_out = " and ".join(f"{size:,} for {name}" for name, size in wanted.items())
    if source.stream:
        found = f"the text fills {count:,} windows of {source.shape[0]} tokens"
        way_out = "use a longer text, or a shorter `context`"
    else:
        found, way_out = f"there are {count:,} examples", "use more data"
    return DataError(f"{found}, too few to train on after holding out {held_out or 'none'}: {way_out}")


def _stretches(source: Source, targets: Mapping[str, Array], sizes: Sizes) -> dict[str, Drawn]:
    """Text is never shuffled, since neighbouring examples give each other away. It is cut from its end backwards."""
    count = len(targets["train"])
    share = max(1, round(count * _TEXT_SHARE))
    wanted = {
        name: sizes[name] or min(share, max(1, _MOST_TOKENS[name] // source.shape[0]))
        for name in ("test", "val")
        if name not in targets
    }
    fewest = _FEWEST_WINDOWS if source.stream else 2
    if count - sum(wanted.values()) < fewest:
        raise _too_short(source, count, wanted)
    if (sizes["train"] or fewest) < fewest:
        raise DataError(f"train_size must be at least {fewest} for text, got {sizes['train']}")

    drawn = {name: Drawn(name, np.arange(len(part))) for name, part in targets.items()}
    for name, size in wanted.items():
        pool = drawn["train"].rows
        drawn["train"], drawn[name] = Drawn("train", pool[:-size]), Drawn("train", pool[-size:])
    _check_sizes(drawn, sizes)
    # The end of each, so that a subset of the training text still runs on into the validation text.
    drawn = {name: Drawn(drawn[name].part, drawn[name].rows[-(sizes[name] or 0) :]) for name in SPLITS}
    for name, (part, rows) in drawn.items():
        if (targets[part][rows] == IGNORED).all():
            raise DataError(f"every target in the {name} split is {IGNORED}, so it has nothing to predict")
    return drawn


def _check_sizes(drawn: Mapping[str, Drawn], sizes: Sizes) -> None:
    for name, (_, rows) in drawn.items():
        if (sizes[name] or 1) > len(rows):
            raise DataError(f"the {name} split has {len(rows)} examples, fewer than {sizes[name] or 1}")


def held_out_sizes(count: int, sizes: Sizes) -> dict[str, int]:
    return {
        "test": round(count * _TEST_SHARE),
        "val": max(min(round(count * _VAL_SHARE), _MOST_VAL), sizes["val"] or 0),
    }


def _limits(sizes: Sizes) -> Sizes:
    """Validation runs every epoch, so it shrinks with a training subset."""
    return {**sizes, "val": sizes["val"] or (sizes["train"] and max(1000, sizes["train"] // 8))}


def subsets(source: Source, targets: Array, splits: Mapping[str, Array], sizes: Sizes) -> dict[str, Array]:
    """As many of each split's rows as were asked for: stratified, or the latest of those that have times."""
    _check_sizes({name: Drawn(name, rows) for name, rows in splits.items()}, sizes)
    chosen = dict(splits)
    for name, limit in _limits(sizes).items():
        rows = splits[name]
        if limit and source.times:
            chosen[name] = rows[np.argsort(source.times.values[rows], kind="stable")[-limit:]]
        elif limit:
            chosen[name] = rows[_shuffled(source, targets[rows])[:limit]]
    return chosen


def draw(source: Source, targets: Mapping[str, Array], sizes: Sizes) -> dict[str, Drawn]:
    """Each split's examples. `targets` are the source's coded ones, and `sizes` the subsets that were asked for."""
    if source.task == "language_model":
        return _stretches(source, targets, sizes)
    drawn = {name: Drawn(name, _shuffled(source, part)) for name, part in targets.items()}
    pool = drawn["train"].rows
    classes = len(np.unique(targets["train"])) if source.task == "classification" else 0
    trained = sizes["train"] or len(pool)
    for name, count in held_out_sizes(len(pool), sizes).items():
        if name not in drawn:
            if not 0 < count <= len(pool) - max(classes, 2):
                found = f"{len(targets['train'])} examples" + (f" in {classes} classes" if classes else "")
                raise DataError(f"{found} are too few for a {name} split")
            pool, drawn[name] = pool[:-count], Drawn("train", pool[-count:])
    drawn["train"] = Drawn("train", pool)
    if trained < classes:
        raise DataError(f"train_size is {trained}, fewer than the {classes} classes")
    limits = _limits(sizes)
    _check_sizes(drawn, sizes)
    return {name: Drawn(drawn[name].part, drawn[name].rows[: limits[name]]) for name in SPLITS}

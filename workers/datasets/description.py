"""What was understood of a data set, as people are shown it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from workers.datasets.partition import UNUSED, Partition, Wishes, members, partition
from workers.datasets.source import Array, Source

_MOST_NAMED = 5
_UNLIKE_SPREADS = 10


@dataclass(frozen=True, kw_only=True)
class Description:
    task: str
    shape: list[int]  # of one example, as a model sees it
    outputs: int  # classes, targets or tokens to choose from
    tokens: bool = False  # the inputs are integers
    classes: dict[str, int] | None = None  # each one's examples, in all splits
    targets: list[str] = field(default_factory=list)  # of a regression
    sizes: dict[str, int] | None = None  # like `classes`, unknown until a published set has been fetched
    folds: int = 1  # `sizes` are those of the first
    columns: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _class_notes(classes: list[str], split: Partition) -> list[str]:
    def absent(labels: Array) -> Array:
        return np.asarray(np.bincount(labels, minlength=len(classes)) == 0)

    each = [members(split.places, fold) for fold in range(split.folds)]
    which = "The" if split.folds == 1 else "Some fold's"
    sentences = {
        "train": f"{which} training split lacks the {{}}, so its models cannot learn that.",
        "val": "The validation split lacks the {}, so its scores leave that out.",
        "test": f"{which} test split lacks the {{}}, so its scores leave that out.",
    }
    notes = []
    for name, sentence in sentences.items():
        lacking = np.flatnonzero(np.any([absent(split.targets[fold[name]]) for fold in each], axis=0))
        named = ", ".join(f"`{classes[index]}`" for index in lacking[:_MOST_NAMED])
        more = f" and {len(lacking) - _MOST_NAMED} more" if len(lacking) > _MOST_NAMED else ""
        if len(lacking):
            notes.append(sentence.format(f"{'class' if len(lacking) == 1 else 'classes'} {named}{more}"))
    return notes


def _target_notes(source: Source, train: Array) -> list[str]:
    spreads = train.std(0)
    if not 0 < _UNLIKE_SPREADS * spreads.min() < spreads.max():
        return []
    widest, narrowest = source.targets[int(spreads.argmax())], source.targets[int(spreads.argmin())]
    return [
        f"`{widest}` varies {spreads.max() / spreads.min():,.0f} times as much as `{narrowest}`, so it rules RMSE and "
        "MAE. `metric: r2` weighs all targets alike."
    ]


def _text_notes(source: Source, drawn: Mapping[str, Array]) -> list[str]:
    length = source.shape[0]
    train, val, test = (len(targets) * length for targets in drawn.values())
    return [
        f"An example is a window of {length} tokens. The splits follow one another in the text: {train:,} tokens for "
        f"training, {val:,} for validation and the last {test:,} for testing."
    ]


def _how_split(source: Source, split: Partition, wishes: Wishes) -> list[str]:
    train, val, test = map(len, members(split.places, 0).values())
    if split.folds > 1:
        pooled = "test" in source.parts and not wishes.pools_test
        return [
            f"{val:,} examples are for validation. The other {train + test:,} are in {split.folds} folds: a run is "
            "tested on one fold and trained on the rest, so that each of these examples is tested.",
            *(["The test split that came with the data is pooled with its training split."] if pooled else []),
        ]
    if source.times:
        return [
            f"The data is split by `{source.times.name}`: the earliest {train:,} examples are for training, the next "
            f"{val:,} for validation and the latest {test:,} for testing."
        ]
    own = ", from the data's own test split" if "test" in source.parts else ""
    sentence = f"There is one split: {train:,} examples for training, {val:,} for validation and {test:,} for testing"
    return [f"{sentence}{own}."] if wishes.noted and not source.stream else []


def _group_notes(source: Source, split: Partition) -> list[str]:
    if not source.groups:
        return []
    count = len(np.unique(source.groups.values[split.places != UNUSED]))
    return [
        f"Each of the {count:,} groups of `{source.groups.name}` stays on one side of every split, and counts as one "
        "example when arms are compared."
    ]


def describe(source: Source, wishes: Wishes, split: Partition | None = None) -> Description:
    """Without the `split` that decoding settled, nothing is known of duplicates."""
    classes, targets = source.coded_targets()
    split = split or partition(source, targets, wishes)
    drawn = {name: split.targets[rows] for name, rows in members(split.places, 0).items()}
    notes = [*source.notes, *_how_split(source, split, wishes), *_group_notes(source, split), *split.notes]
    totals = None
    if classes:
        counts = np.bincount(split.targets[split.places != UNUSED], minlength=len(classes))
        totals = dict(zip(classes, counts.tolist(), strict=True))
        notes += _class_notes(classes, split)
    if source.targets:
        notes += _target_notes(source, drawn["train"])
    if source.stream:
        notes += _text_notes(source, drawn)
    return Description(
        task=source.task,
        shape=list(source.shape),
        outputs=source.outputs(),
        tokens=source.tokens,
        classes=totals,
        targets=list(source.targets),
        sizes={name: len(each) for name, each in drawn.items()},
        folds=split.folds,
        columns=dict(source.columns),
        left_out=dict(source.left_out),
        notes=notes,
    )

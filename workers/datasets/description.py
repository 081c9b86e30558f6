"""What was understood of a data set, as people are shown it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from workers.datasets.source import Array, Source
from workers.datasets.splits import draw

_MOST_NAMED = 5
_UNLIKE_SPREADS = 10
_SPLIT_WORDS = {"train": "training", "val": "validation", "test": "test"}


@dataclass(frozen=True, kw_only=True)
class Description:
    task: str
    shape: list[int]  # of one example, as a model sees it
    outputs: int  # classes, targets or tokens to choose from
    tokens: bool = False  # the inputs are integers
    classes: dict[str, int] | None = None  # each one's examples, in all splits
    targets: list[str] = field(default_factory=list)  # of a regression
    sizes: dict[str, int] | None = None  # like `classes`, unknown until a published set has been fetched
    columns: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _lacking(name: str, absent: list[str]) -> str:
    named = ", ".join(f"`{label}`" for label in absent[:_MOST_NAMED])
    more = f" and {len(absent) - _MOST_NAMED} more" if absent[_MOST_NAMED:] else ""
    what = "class" if len(absent) == 1 else "classes"
    return f"The {_SPLIT_WORDS[name]} split lacks the {what} {named}{more}, so its scores leave that out."


def _class_notes(classes: list[str], counts: Mapping[str, Array]) -> list[str]:
    absent = {name: [classes[index] for index in np.flatnonzero(counts[name] == 0)] for name in ("val", "test")}
    return [_lacking(name, labels) for name, labels in absent.items() if labels]


def _target_notes(source: Source, train: Array) -> list[str]:
    spreads = train.std(0)
    if not 0 < _UNLIKE_SPREADS * spreads.min() < spreads.max():
        return []
    widest, narrowest = source.targets[spreads.argmax()], source.targets[spreads.argmin()]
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


def describe(source: Source, sizes: Mapping[str, int | None]) -> Description:
    classes, targets = source.coded_targets()
    drawn = {name: targets[part][rows] for name, (part, rows) in draw(source, targets, sizes).items()}
    notes, totals = list(source.notes), None
    if classes:
        counts = {name: np.bincount(labels, minlength=len(classes)) for name, labels in drawn.items()}
        totals = dict(zip(classes, np.sum(list(counts.values()), axis=0).tolist(), strict=True))
        notes += _class_notes(classes, counts)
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
        columns=dict(source.columns),
        left_out=dict(source.left_out),
        notes=notes,
    )

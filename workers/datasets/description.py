"""What was understood of a data set, as people are shown it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from workers.datasets.source import Array, Source
from workers.datasets.splits import split

_MOST_NAMED = 5
_SPLIT_WORDS = {"train": "training", "val": "validation", "test": "test"}


@dataclass(frozen=True, kw_only=True)
class Description:
    task: str
    shape: list[int]  # of one example, as a model sees it
    classes: dict[str, int] | None = None  # each one's examples, in all splits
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


def describe(source: Source, sizes: Mapping[str, int | None]) -> Description:
    classes, labels = source.classes()
    counts = {
        name: np.bincount(labels[part][indices], minlength=len(classes))
        for name, (part, indices) in split(labels, sizes).items()
    }
    return Description(
        task=source.task,
        shape=list(source.shape),
        classes=dict(zip(classes, np.sum(list(counts.values()), axis=0).tolist(), strict=True)),
        sizes={name: int(each.sum()) for name, each in counts.items()},
        columns=dict(source.columns),
        left_out=dict(source.left_out),
        notes=[*source.notes, *_class_notes(classes, counts)],
    )

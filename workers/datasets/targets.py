"""Whether numeric targets are class labels or measurements."""

from typing import NamedTuple

import numpy as np

from workers.datasets.source import Array

FEW_VALUES = 20
_MOST_CODES = 100


class Guess(NamedTuple):
    task: str
    note: str | None = None  # what was chosen and how to choose otherwise, where the numbers could be either


def guess_task(values: Array) -> Guess:
    """`values` has one finite number for each example."""
    distinct, counts = np.unique(values, return_counts=True)
    whole = bool((distinct == np.round(distinct)).all())
    if len(distinct) <= 2 and whole:
        return Guess("classification")
    if counts.mean() < 2 or (len(distinct) > FEW_VALUES and not whole):
        return Guess("regression")
    gapless = bool((np.diff(distinct) == 1).all())
    numbered = gapless and distinct[0] in (0, 1)
    # Equal counts come from a design, but hundreds of prices that each occur twice are still prices.
    balanced = counts.max() <= counts.min() + 1 and counts.min() >= 5 and (gapless or len(distinct) <= _MOST_CODES)
    found = f"The target has {len(distinct)} different numbers, which were taken for"
    if len(distinct) <= FEW_VALUES or numbered or balanced:
        return Guess("classification", f"{found} classes. If they are amounts, set `task: regression`.")
    return Guess("regression", f"{found} amounts. If they name classes, set `task: classification`.")

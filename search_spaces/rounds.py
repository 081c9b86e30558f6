"""When an arm is looked at, and how much of the study's chance of a false verdict each look may use.

The shares of all arms, rounds and extensions add up to no more than ALPHA, so the promise holds whenever an arm stops.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

ALPHA = 0.05
_FOR_EXTENSIONS = 0.2  # of ALPHA


class Round(NamedTuple):
    runs: int  # in all, once it is over
    alpha: float  # for one comparison


def allowance(extension: int) -> float:
    """For the study as it was submitted (0), or for its nth extension. The series adds up to ALPHA."""
    if extension == 0:
        return ALPHA * (1 - _FOR_EXTENSIONS)
    return ALPHA * _FOR_EXTENSIONS / (extension * (extension + 1))


def schedule(first: int, last: int, alpha: float) -> list[Round]:
    """Runs double from `first` to `last`. Each round's share of `alpha` is its share of the runs."""
    totals = [first]
    while totals[-1] < last:
        totals.append(min(2 * totals[-1], last))
    before = [0, *totals]
    return [Round(runs, alpha * (runs - earlier) / last) for runs, earlier in zip(totals, before, strict=False)]


def joined(old: Sequence[Round], new: Sequence[Round]) -> list[Round]:
    alphas: defaultdict[int, float] = defaultdict(float)
    for runs, alpha in (*old, *new):
        alphas[runs] += alpha
    return [Round(runs, alphas[runs]) for runs in sorted(alphas)]

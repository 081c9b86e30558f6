"""Whether two arms really differ. docs/method.md explains the test."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from actune.units import Units
from search_spaces.spec import MOST_SEEDS

ALPHA = 0.05


@dataclass(frozen=True)
class Difference:
    """A mean difference in score. With one seed, nothing else is known."""

    delta: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    seeds: int = 1
    seed_variance: float = 0  # of one seed's mean difference: more seeds average it away
    test_variance: float = 0  # from the test set being finite: they do not


def difference(arm: NDArray[Any], other: NDArray[Any]) -> Difference:
    """`arm` minus `other`, each the scores of (seeds, examples), with rows paired by seed."""
    d = np.subtract(arm, other, dtype=np.float64 if "f" in (arm.dtype.kind, other.dtype.kind) else np.int8)
    seeds, examples = d.shape
    of_seeds, of_examples = d.sum(1, np.float64), d.sum(0, np.float64)
    total = float(of_seeds.sum())
    delta = total / d.size
    if seeds < 2 or examples < 2:
        return Difference(delta)
    # Two-way ANOVA, from sums so that identical arms give exactly zero.
    by_seed = (seeds * float(of_seeds @ of_seeds) - total**2) / d.size
    by_example = (examples * float(of_examples @ of_examples) - total**2) / d.size
    in_all = float(np.einsum("ij,ij->", d, d, dtype=np.float64)) - total * delta
    residual = max(0.0, in_all - by_seed - by_example) / ((seeds - 1) * (examples - 1))
    seed_variance = float(max(by_seed / (seeds - 1), residual)) / examples
    test_variance = float(max(0, by_example / (examples - 1) - residual)) / d.size
    error = math.sqrt(seed_variance / seeds + test_variance)
    p = 2 * float(stdtr(seeds - 1, -abs(delta) / error)) if error else float(not total)
    reach = float(stdtrit(seeds - 1, 1 - ALPHA / 2)) * error
    return Difference(delta, delta - reach, delta + reach, p, seeds, seed_variance, test_variance)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Corrected p-values. A comparison that has none yet still counts towards the family's size."""
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for place, (p, index) in enumerate(sorted((p, i) for i, p in enumerate(p_values) if p is not None)):
        highest = corrected[index] = max(highest, min(1.0, p * (len(p_values) - place)))
    return corrected


def verdict(found: Difference | None, corrected_p: float | None, units: Units) -> str:
    if found is None or corrected_p is None or corrected_p >= ALPHA:
        return "inconclusive"
    return "better" if units.gain(found.delta) > 0 else "worse"


def seeds_to_settle(found: Difference, comparisons: int) -> int | None:
    """About how many seeds in all would give a verdict if the estimates held. None if no allowed number would."""

    def enough(count: int) -> bool:
        error = math.sqrt(found.seed_variance / count + found.test_variance)
        return bool(stdtrit(count - 1, 1 - ALPHA / 2 / comparisons) * error < abs(found.delta))

    count = bisect.bisect_left(range(MOST_SEEDS + 1), True, found.seeds + 1, key=enough)
    return count if count <= MOST_SEEDS else None

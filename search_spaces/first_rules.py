"""How studies stored by release 0.1.0 are judged, so that they keep their verdicts: one look, and Holm's method."""

import math
from collections.abc import Sequence

from scipy.special import stdtr, stdtrit

from search_spaces.rounds import ALPHA
from search_spaces.statistics import Difference


def _error(found: Difference, runs: int) -> float:
    return math.sqrt(max(found.of_a_run, found.least_of_a_run) / runs + found.of_test_data)


def reach(found: Difference, runs: int, comparisons: int = 1) -> float:
    return float(stdtrit(runs - 1, 1 - ALPHA / 2 / comparisons)) * _error(found, runs)


def p_value(found: Difference) -> float:
    error = _error(found, found.runs)
    return 2 * float(stdtr(found.runs - 1, -abs(found.delta) / error)) if error else float(not found.delta)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Corrected p-values. A comparison that has none yet still counts towards the family's size."""
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for place, (p, index) in enumerate(sorted((p, i) for i, p in enumerate(p_values) if p is not None)):
        highest = corrected[index] = max(highest, min(1.0, p * (len(p_values) - place)))
    return corrected

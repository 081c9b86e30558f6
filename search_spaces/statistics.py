"""How far a measured difference between two arms may be from the true one. docs/method.md explains it."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtrit

_Z_STEP, _MOST_Z = 1e-5, 30


@dataclass(frozen=True)
class Difference:
    """A mean difference in score, with the sources of its error as variances."""

    delta: float
    runs: int
    units: int  # independent test examples, groups or blocks
    of_a_run: float = 0  # as seen between runs: more of them average it away
    least_of_a_run: float = 0  # what single examples show that it must at least be
    of_test_data: float = 0  # from its being finite
    seen_between_runs: float = 0  # the part of that which shows in `of_a_run`, as runs are on different folds
    of_tuning: float = 0

    @property
    def has_interval(self) -> bool:
        return self.runs > 1 and self.units > 1

    def reach(self, alpha: float, runs: float | None = None) -> float:
        """Half the width of an interval that misses with chance `alpha`: as it is, or as it would be after `runs`.

        Each variance has its own quantile (Banerjee, 1961), which keeps the tail safe when runs are few.
        """
        runs = runs or self.runs
        by_runs, by_units = (float(stdtrit(count - 1, alpha / 2)) ** 2 for count in (runs, self.units))
        of_runs = max(by_runs * self.of_a_run, by_units * self.least_of_a_run) / runs
        of_test_data = by_units * (self.of_test_data - self.seen_between_runs * self.runs / runs)
        return math.sqrt(of_runs + of_test_data + float(ndtri(alpha / 2)) ** 2 * self.of_tuning)

    def p(self) -> float:
        """The least `alpha` whose interval leaves out zero."""
        steps = range(round(_MOST_Z / _Z_STEP))

        def alpha(step: int) -> float:
            return 2 * float(ndtr(-step * _Z_STEP))

        return alpha(bisect.bisect_left(steps, True, key=lambda step: not self.reach(alpha(step)) < abs(self.delta)))


class _Fold(NamedTuple):
    """Sums of squares of one fold's two-way analysis of variance."""

    means: NDArray[np.float64]  # by run
    units: int
    by_unit: float
    residual: float


def _analysed(arm: NDArray[Any], other: NDArray[Any]) -> _Fold:
    """From sums, so that identical arms give exactly zero."""
    d = np.subtract(arm, other, dtype=np.float64 if "f" in (arm.dtype.kind, other.dtype.kind) else np.int8)
    runs, units = d.shape
    of_runs, of_units = d.sum(1, np.float64), d.sum(0, np.float64)
    total = float(of_runs.sum())
    by_run = (runs * float(of_runs @ of_runs) - total**2) / d.size
    by_unit = (units * float(of_units @ of_units) - total**2) / d.size
    in_all = float(np.einsum("ij,ij->", d, d, dtype=np.float64)) - total**2 / d.size
    return _Fold(of_runs / units, units, max(0.0, by_unit), max(0.0, in_all - by_run - by_unit))


def _unit_variances(folds: Sequence[_Fold]) -> tuple[float, float]:
    """Of one unit's difference: the part that every run repeats, and the part that is one run's own.

    They can be told apart only where a fold has several runs. Until then it does not matter which is which.
    """
    repeated = [fold for fold in folds if len(fold.means) > 1 and fold.units > 1]
    if not repeated:
        return 0, sum(fold.by_unit for fold in folds) / max(1, sum(fold.units - 1 for fold in folds))
    own = sum(fold.residual for fold in repeated) / sum((len(f.means) - 1) * (f.units - 1) for f in repeated)
    beyond_own = sum(fold.by_unit - own * (fold.units - 1) for fold in repeated)
    return max(0.0, beyond_own) / sum(len(fold.means) * (fold.units - 1) for fold in repeated), own


def difference(pairs: Sequence[tuple[NDArray[Any], NDArray[Any]]], unseen: float = 0) -> Difference:
    """One arm minus another. Each fold gives a pair of their scores, as (runs, units) with runs paired by seed.

    `unseen` is how much one more unit might differ. Without it, arms that agree on a few units would be equal for sure.
    """
    folds = [_analysed(arm, other) for arm, other in pairs]
    means = np.concatenate([fold.means for fold in folds])
    runs, units = len(means), sum(fold.units for fold in folds)
    if runs < 2 or units < 2:
        return Difference(float(means.mean()), runs, units)
    shared, own = _unit_variances(folds)
    weights = np.array([len(fold.means) / runs for fold in folds])
    sizes = np.array([fold.units for fold in folds])
    seen = shared * float(weights * (1 - weights) @ (1 / sizes)) / (runs - 1)
    return Difference(
        float(means.mean()),
        runs,
        units,
        of_a_run=float(means.var(ddof=1)),
        least_of_a_run=own * float(weights @ (1 / sizes)) + seen * runs,
        of_test_data=shared * float(weights**2 @ (1 / sizes)) + (unseen / units) ** 2,
        seen_between_runs=seen,
    )

"""The confirm runs of an arm, lined up for comparison."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from search_spaces.example_scores import lined_up, unpack
from search_spaces.metrics import Metric
from search_spaces.selection import Entrant
from search_spaces.smoothing import apart
from search_spaces.statistics import Difference, difference
from search_spaces.trials import Trial, TrialState
from search_spaces.tuning import Tuning

_RUNGS_TO_EXPLAIN_ALL = 3  # settings that are nearer can explain only a part of a difference


@dataclass(frozen=True)
class Evidence:
    entrant: Entrant
    runs: dict[int, Trial]  # by seed, in any state
    tuning: Tuning

    @property
    def name(self) -> str:
        return self.entrant.arm.name

    @cached_property
    def completed(self) -> dict[int, Trial]:
        return {seed: trial for seed, trial in sorted(self.runs.items()) if trial.state == TrialState.COMPLETED}

    @property
    def is_lost(self) -> bool:
        """No tune trial survived."""
        return self.entrant.settled and self.entrant.params is None

    def count(self, state: TrialState) -> int:
        """Of its runs or, if it was lost in tuning, of those trials."""
        return sum(trial.state == state for trial in (self.tuning.trials if self.is_lost else self.runs.values()))

    @cached_property
    def unstable(self) -> bool:
        return self.count(TrialState.DIVERGED) > 0

    def has_finished(self, seeds: Sequence[int]) -> bool:
        return all(seed in self.runs and self.runs[seed].state.is_finished() for seed in seeds)

    def curve(self, name: str) -> np.ndarray:
        """(runs, epochs)."""
        return np.array([trial.curves[name] for trial in self.completed.values()])

    def mean(self, name: str, seeds: Sequence[int] | None = None) -> float | None:
        """Of one of its completed runs' results."""
        runs = self.completed.values() if seeds is None else filter(None, map(self.completed.get, seeds))
        values = [trial.result[name] for trial in runs if trial.result.get(name) is not None]
        return statistics.fmean(values) if values else None

    @property
    def parameters(self) -> int | None:
        return max((trial.result["parameters"] for trial in self.completed.values()), default=None)

    @property
    def train_seconds(self) -> float | None:
        return statistics.median(t.train_seconds or 0 for t in self.completed.values()) if self.completed else None


def _within_folds(scores: np.ndarray, folds: np.ndarray) -> float:
    """The variance of runs on one fold, as tune trials are. With too few runs to tell, the larger one of all runs."""
    _, places, counts = np.unique(folds, return_inverse=True, return_counts=True)
    if len(scores) < 2 * len(counts):
        return float(scores.var(ddof=1))
    means = np.bincount(places, scores) / counts
    return float(np.square(scores - means[places]).sum()) / (len(scores) - len(counts))


def _luck(arm: Evidence, other: Evidence, seeds: Sequence[int], metric: Metric) -> float:
    """The variance that tuning adds to their difference.

    Arms are tuned on the same seeds. Where they chose alike, their luck is shared as far as their runs' noise is.
    """
    sides = arm, other
    scores = np.array([[side.completed[seed].smooth_score(metric) for seed in seeds] for side in sides])
    folds = np.array([arm.completed[seed].fold for seed in seeds])
    *noises, of_difference = (_within_folds(each, folds) for each in (*scores, scores[0] - scores[1]))
    # A search's finalist is the network that it is, so no luck is in its score.
    first, second = (
        side.tuning.luck(noise**0.5) if side.entrant.params and side.entrant.arm.role != "finalist" else 0
        for side, noise in zip(sides, noises, strict=True)
    )
    own, others = (side.entrant.params or {} for side in sides)
    chose_alike = all(own[name] == others[name] for name in own.keys() & others.keys())
    unshared = of_difference / sum(noises) if sum(noises) else 0
    correlation = max(0, 1 - unshared) if chose_alike else 0
    return max(0.0, float(first + second - 2 * correlation * (first * second) ** 0.5))


def _luck_of_validation(arm: Evidence, other: Evidence, found: Difference, folds: int) -> float:
    """The variance from the validation split being finite, where the arms chose different settings.

    Their difference may then be the settings' own, and that split could measure it only so well: as the test data
    does, but with its own number of examples.
    """
    own, others, share = arm.entrant.params, other.entrant.params, arm.mean("val_share")
    if not (own and others and share) or "finalist" in (arm.entrant.arm.role, other.entrant.arm.role):
        return 0
    rungs = apart(own, others, arm.tuning.design.space(arm.entrant.arm, own))
    # Until a fold has two runs, what every run repeats cannot be told from a run's own errors.
    of_test_data = found.of_test_data + (found.least_of_a_run / found.runs if found.runs <= folds else 0)
    return min(1, rungs / _RUNGS_TO_EXPLAIN_ALL) ** 2 * of_test_data * folds / share


def measured(arm: Evidence, other: Evidence, seeds: Sequence[int]) -> Difference:
    """`arm` minus `other`, on `seeds`, which both have completed."""
    design, pairs = arm.tuning.design, []
    for fold in sorted({arm.completed[seed].fold for seed in seeds}):
        of_fold = [seed for seed in seeds if arm.completed[seed].fold == fold]
        runs = lined_up([unpack(side.completed[seed].result["examples"]) for side in (arm, other) for seed in of_fold])
        pairs.append((runs[: len(of_fold)], runs[len(of_fold) :]))
    if design.first_rules:
        return difference(pairs)
    same_function = all(arm.completed[seed].curves == other.completed[seed].curves for seed in seeds)
    found = difference(pairs, unseen=float(design.metric.percent and not same_function))
    if not found.has_interval:
        return found
    luck = _luck(arm, other, seeds, design.metric) + _luck_of_validation(arm, other, found, len(pairs))
    return replace(found, of_tuning=luck)

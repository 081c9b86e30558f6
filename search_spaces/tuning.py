"""One arm's tune stage: what it tries next, and which settings it chooses. It sees validation scores alone."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from search_spaces import ladder
from search_spaces.design import Arm, Design, Params
from search_spaces.ranges import Range
from search_spaces.selection import ranked
from search_spaces.smoothing import Curve
from search_spaces.trials import Trial, TrialState, canonical

_MOST_SMOOTHED = 200  # trials, the best first
_MOST_RETREATS = 2


class Tuning:
    """`trials` is the arm's tune trials in order. The plan adds to it, and calls `forget` when one has ended."""

    def __init__(self, design: Design, arm: Arm, trials: list[Trial]) -> None:
        self.design, self.arm, self.trials = design, arm, trials
        self.planned = design.budget(arm)
        self._budget: int | None = None

    def forget(self) -> None:
        self._budget = None

    def _spans(self, trials: Sequence[Trial]) -> dict[str, Range]:
        # Only in a search do the settings differ from trial to trial.
        branches = [trial.params for trial in trials] if self.arm.role == "search" else [None]
        return {name: span for params in branches for name, span in self.design.space(self.arm, params).items()}

    @cached_property
    def _defaults(self) -> list[str]:
        return ladder.default_names(self.design.space(self.arm))

    @cached_property
    def _climbs(self) -> bool:
        """An extension may have added an arm with ranges of its own, which are sampled."""
        return self.design.sampler == "ladder" and len(self._defaults) == len(self.design.space(self.arm))

    def curve(self, trials: Sequence[Trial], noise: float = 0, diverged: Sequence[Params] = ()) -> Curve | None:
        """Over the trials that ran to their end, but none with steps as large as those of a run that diverged."""
        metric = self.design.metric
        unsafe = [*diverged, *(trial.params for trial in trials if trial.state == TrialState.DIVERGED)]
        completed = [trial for trial in ranked(trials, metric) if trial.state == TrialState.COMPLETED]
        safe = [t for t in completed if not any(ladder.is_beyond(t.params, each, self._defaults) for each in unsafe)]
        if not (used := (safe or completed)[:_MOST_SMOOTHED]):
            return None
        scores = [metric.gain(trial.smooth_score(metric)) for trial in used]
        margin = self.design.margin or metric.default_margin(used[0].validation(metric)[-1]) or 0
        return Curve([trial.params for trial in used], scores, self._spans(used), margin, noise)

    def _are_finished(self, count: int) -> bool:
        return len(self.trials) >= count and all(trial.state.is_finished() for trial in self.trials[:count])

    def _outward(self, count: int) -> Params | None:
        """What would follow the first `count` trials, if their best lies at the edge of a default range."""
        trials = self.trials[:count]
        curve = self.curve(trials) if self._defaults and count > 2 else None
        return ladder.outward(self._spans(trials), curve.ranked()[0], trials) if curve else None

    def _called_for(self) -> int:
        count = self.planned
        most = count if self.design.hurried else count + ladder.MOST_BEYOND
        while count < most and self._are_finished(count) and self._outward(count):
            count += 1
        return count

    @classmethod
    def within_budget(cls, design: Design, arm: Arm, trials: list[Trial]) -> list[Trial]:
        """Those of `trials` that `design` calls for. An extension may since have added more."""
        return trials[: cls(design, arm, trials)._called_for()]

    @property
    def budget(self) -> int:
        """The planned trials, and those that widen a default range, as far as they are known."""
        if self._budget is None:
            self._budget = max(self._called_for(), len(self.trials))
        return self._budget

    @property
    def is_over(self) -> bool:
        return self._are_finished(self.budget)

    def startable(self) -> int:
        """How many of its trials could start now."""
        left = range(len(self.trials), self.budget)
        if not self._climbs:
            return len(left)
        return sum(self._are_finished(ladder.known_before(index)) for index in left)

    @cached_property
    def _cells(self) -> Iterator[Params]:
        design, tried = self.design, {canonical(trial.params) for trial in self.trials}
        cells = design.cells(self.arm, design.trials_per_arm) or []
        return (cell for cell in cells if canonical(cell) not in tried and design.can_build(self.arm, cell))

    def suggest(self) -> Params | None:
        """None if nothing is left that could be built."""
        if len(self.trials) >= self.planned:
            return self._outward(len(self.trials))
        if self._climbs:
            return ladder.suggest(self._spans(self.trials), self.trials, self.curve)
        if self.design.sampler == "grid":
            return next(self._cells, None)
        from search_spaces.sampling import suggest

        return suggest(self.design, self.arm, self.trials)

    def choice(self, diverged: Sequence[Params]) -> Params | None:
        """The best settings. If confirm runs `diverged` at those and Actune chose the steps, it takes smaller ones."""
        retreats = diverged[:_MOST_RETREATS] if self._defaults else ()
        if not self.design.first_rules and (curve := self.curve(self.trials, diverged=retreats)):
            return curve.ranked()[0]
        return next((trial.params for trial in ranked(self.trials, self.design.metric)), None)

    def luck(self, noise: float) -> float:
        """The variance that tuning adds to the arm's score, given the spread of its confirm runs' smooth scores."""
        curve = self.curve(self.trials, noise)
        return curve.luck(sampled=not self._climbs and self.design.sampler != "grid") if curve else 0

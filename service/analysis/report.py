"""All conclusions about one study as it stood at one moment. Each is worked out when first asked for."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from search_spaces.design import Design
from search_spaces.plan import Plan
from search_spaces.standing import standing
from search_spaces.trials import Trial
from service.analysis import curves, leaderboard, placement, search
from service.analysis.recommendation import recommendation
from service.analysis.rows import Leaderboard
from service.provenance import provenance
from service.states import StudyState
from service.store.tables import Study

_ADDED = {"seeds": "Seeds were added", "arms": "Arms were added", "trials_per_arm": "Tune trials were added"}


class Report:
    def __init__(self, study: Study, trials: list[Trial]) -> None:
        self.study, self.trials = study, trials
        self.plan = Plan(study.id, Design(**study.design), trials)
        self._data = study.execution.get("data", {})
        self._standing = standing(self.plan)
        self._judge = self._standing.judge()

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return provenance(self.study, self.study.execution)

    @property
    def _is_provisional(self) -> bool:
        # An extension that was given up leaves the results from before it, and those may be whole.
        counts, state = self._standing.progress(), self.study.state
        whole = state == StudyState.CANCELLED and counts["finished"] >= counts["total"]
        return state != StudyState.COMPLETED and not whole

    @property
    def _pace(self) -> float:
        """Seconds of the study for each second of training, which is less than one with several workers."""
        first = self.study.extensions[-1].get("first_trial", 0) if self.study.extensions else 0
        training = sum(trial.train_seconds or 0 for trial in self.trials[first:])
        return float(self.study.progress.get("seconds", 0) / training) if training else 1

    def _was_added_after_results(self, what: str) -> bool:
        return any(what in extension["added"] and extension["results_seen"] for extension in self.study.extensions)

    def _notes(self) -> Iterator[str]:
        design = self.plan.design
        # Rounds allow for more seeds and more arms, but new hyperparameters are a second attempt.
        for what in filter(self._was_added_after_results, _ADDED if design.first_rules else ["trials_per_arm"]):
            yield f"{_ADDED[what]} after results had been seen, so p-values understate the chance of a false verdict."
        if self.study.state == StudyState.COMPLETED and self.study.reason:
            yield f"The study ended early, as {self.study.reason}. Extending it carries on from there."
        if design.hurried:
            yield f"To keep to the time limit, tuning stopped at {design.trials_per_arm} trials for each arm."
        if self._judge.baseline.unstable:
            yield "The baseline diverged in some runs, so comparisons use only the seeds that it survived."
        if design.first_rules and any(self.plan.budgets.values()):
            yield "Intervals hold for the chosen hyperparameters; they do not cover the luck of tuning."
        if design.folds > 1:
            yield f"Scores estimate how models trained on these {design.folds} folds do, on average, on new examples."
        yield from self.study.execution.get("notes", [])
        yield from self._data.get("notes", [])
        yield from (f"Left out of the data: {name} ({why})." for name, why in self._data.get("left_out", {}).items())
        if self._standing is not self.plan:
            yield (
                f"These rows come from each arm's first {self._standing.design.trials_per_arm} tune trials, "
                f"as the extension to {design.trials_per_arm} has not finished."
            )

    @cached_property
    def leaderboard(self) -> Leaderboard:
        design, provisional = self._standing.design, self._is_provisional
        rows = leaderboard.rows(self._judge, provisional)
        recommended = recommendation(self._judge, rows, provisional, self._pace)
        learning = leaderboard.learning(self._judge)
        return Leaderboard(
            study=self.study.id,
            name=self.study.name,
            state=self.study.state,
            task=design.task,
            metric=design.metric.name,
            units=design.metric.units,
            provisional=provisional,
            margin=None if design.first_rules else self._judge.margin,
            seeds=design.seeds,
            least_seeds=design.least_seeds,
            folds=design.folds,
            test_examples=self._data.get("tested") or self._data.get("sizes", {}).get("test"),
            seeds_added_after_results=self._was_added_after_results("seeds"),
            recommendation=recommended,
            conclusion=recommended.reason,
            learning=learning,
            notes=[*(each.sentence for each in learning), *self._notes()],
            rows=rows,
        )

    @cached_property
    def placement(self) -> placement.Placement:
        return placement.placement(self._judge, self.leaderboard)

    @cached_property
    def search(self) -> search.Tuning:
        return search.search(self.plan)

    @cached_property
    def curves(self) -> curves.Curves:
        return curves.curves(self._judge.arms, self.plan.design.metric)

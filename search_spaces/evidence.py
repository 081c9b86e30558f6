"""The confirm runs of each arm, lined up for comparison."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from search_spaces.example_scores import lined_up, unpack
from search_spaces.plan import Plan
from search_spaces.selection import Entrant
from search_spaces.statistics import Difference, difference
from search_spaces.trials import Trial, TrialState


@dataclass(frozen=True)
class Evidence:
    entrant: Entrant
    completed: dict[int, Trial]  # by seed
    diverged: int
    failed: int
    examples: int

    @property
    def unstable(self) -> bool:
        return self.diverged > 0

    @cached_property
    def _scores(self) -> dict[int, np.ndarray]:
        """On the test examples, by seed."""
        return {seed: unpack(trial.result["examples"]) for seed, trial in self.completed.items()}

    def against(self, other: "Evidence") -> Difference | None:
        """On the seeds that both completed."""
        seeds = sorted(self.completed.keys() & other.completed.keys())
        if not seeds:
            return None
        runs = lined_up([side._scores[seed] for side in (self, other) for seed in seeds])
        return difference(runs[: len(seeds)], runs[len(seeds) :])

    def curve(self, name: str) -> np.ndarray:
        """(runs, epochs)."""
        return np.array([trial.curves[name] for trial in self.completed.values()])


def gather(plan: Plan, examples: int) -> list[Evidence]:
    """One for each row of the leaderboard, the baseline first. `examples` is the size of the test split."""
    found = []
    for entrant in plan.entrants():
        runs = dict(sorted(plan.runs(entrant).items()))
        states = [trial.state for trial in runs.values()]
        lost = entrant.settled and entrant.params is None
        ended = [trial.state for trial in plan.tuning[entrant.arm.name]] if lost else states
        diverged = ended.count(TrialState.DIVERGED)
        completed = {seed: trial for seed, trial in runs.items() if trial.state == TrialState.COMPLETED}
        found.append(Evidence(entrant, completed, diverged, ended.count(TrialState.FAILED), examples))
    return found

"""The confirm runs of each arm, lined up for comparison."""

import base64
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from search_spaces.plan import Plan
from search_spaces.selection import Entrant
from search_spaces.trials import Trial, TrialState
from service.analysis.statistics import Difference, difference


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
    def _correct(self) -> dict[int, np.ndarray]:
        """One bit for each test example, by seed."""
        encoded = {seed: trial.result["test_correct"] for seed, trial in self.completed.items()}
        return {seed: np.frombuffer(base64.b64decode(text), np.uint8) for seed, text in encoded.items()}

    def against(self, other: "Evidence") -> Difference | None:
        """On the seeds that both completed."""
        seeds = sorted(self.completed.keys() & other.completed.keys())
        if not seeds:
            return None
        packed = (np.stack([side._correct[seed] for seed in seeds]) for side in (self, other))
        return difference(*(np.unpackbits(bits, axis=1, count=self.examples) for bits in packed))

    def curve(self, name: str = "val_accuracy") -> np.ndarray:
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

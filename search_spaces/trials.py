"""A trial as the plan, the store and the analysis all see it."""

import hashlib
import json
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from search_spaces.metrics import Metric


class TrialState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    PRUNED = "pruned"
    DIVERGED = "diverged"
    FAILED = "failed"
    CANCELLED = "cancelled"

    def is_finished(self) -> bool:
        """A cancelled trial is not: it runs again if its study is resumed."""
        return self not in (TrialState.PENDING, TrialState.RUNNING, TrialState.CANCELLED)


def canonical(params: dict[str, Any]) -> str:
    return json.dumps(params, sort_keys=True)


@dataclass(kw_only=True)
class Trial:
    id: str
    number: int  # in the order planned, from 0
    arm: str
    stage: Literal["tune", "confirm"]
    seed: int
    params: dict[str, Any]
    fold: int = 0  # which way the data is split
    state: TrialState = TrialState.PENDING
    crashes: int = 0
    failure: str | None = None  # error, out_of_memory, device_error, time_limit, hung or crashed
    error: str | None = None
    train_seconds: float | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)

    @property
    def epochs(self) -> int:
        """How many it has finished."""
        return len(self.curves.get("train_loss", ()))

    @property
    def test_scores(self) -> dict[str, float]:
        """By metric, once a confirm trial has completed."""
        return {name.removeprefix("test_"): value for name, value in self.result.items() if name.startswith("test_")}

    def smooth_score(self, metric: Metric) -> float:
        """Its last validation score, in a form that varies less from run to run where the task has one."""
        smooth = self.result.get("val_smooth")
        return self.validation(metric)[-1] if smooth is None else float(smooth)

    def validation(self, metric: Metric) -> list[float]:
        """Its scores on the validation split, by epoch."""
        return self.curves.get(f"val_{metric.name}", [])


def trial_id(study: str, arm: str, seed: int, params: dict[str, Any]) -> str:
    """The same work has the same id, so no crash or second driver can record it twice."""
    return hashlib.sha256(json.dumps([study, arm, seed, canonical(params)]).encode()).hexdigest()[:20]

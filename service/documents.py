"""Studies and trials as users see them."""

from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from search_spaces.design import Design
from search_spaces.plan import Plan
from search_spaces.trials import Trial, TrialState
from service.states import StudyState
from service.store.tables import Study
from workers.datasets.description import Description

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None


class Progress(BaseModel):
    total: int
    finished: int
    running: int = 0
    completed: int
    pruned: int
    diverged: int
    failed: int
    phase: str | None = None
    seconds: float = 0
    seconds_left: float | None = None


class StudySummary(BaseModel):
    id: str
    name: str
    state: StudyState
    reason: str | None
    priority: int
    position: int | None
    progress: Progress
    submitted_by: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    resources: dict[str, float | None]
    job: str | None
    version: int


class StudyDetail(StudySummary):
    spec: dict[str, Any]
    execution: dict[str, Any]
    extensions: list[dict[str, Any]]


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


S = TypeVar("S", bound=StudySummary)


def study_document(kind: type[S], study: Study, queue: list[str]) -> S:
    fields = {name: getattr(study, name) for name in kind.model_fields if name != "position"}
    times: dict[str, Any] = {name: _time(value) for name, value in fields.items() if name.endswith("_at")}
    waiting = study.state == StudyState.QUEUED and study.id in queue
    return kind(**fields | times, position=queue.index(study.id) + 1 if waiting else None)


class TrialSummary(BaseModel):
    id: str
    number: int
    arm: str
    stage: str
    seed: int
    params: dict[str, Any]
    state: TrialState
    failure: str | None
    error: str | None
    epochs: int
    val_accuracy: float | None
    test_accuracy: float | None
    test_loss: float | None
    top5_accuracy: float | None
    balanced_accuracy: float | None
    parameters: int | None
    train_seconds: float | None
    latency_ms: float | None


class TrialDetail(TrialSummary):
    study: str
    curves: dict[str, list[float]]
    network: dict[str, Any]
    training: dict[str, Any]
    has_model: bool


def trial_summary(trial: Trial) -> TrialSummary:
    results: dict[str, Any] = {
        name: trial.result.get(name) for name in ("test_accuracy", "test_loss", "parameters", "latency_ms")
    }
    results |= {name: trial.result.get(f"test_{name}") for name in ("top5_accuracy", "balanced_accuracy")}
    scored = trial.accuracies and trial.state not in (TrialState.DIVERGED, TrialState.FAILED)
    return TrialSummary(
        **vars(trial), **results, epochs=len(trial.accuracies), val_accuracy=trial.accuracies[-1] if scored else None
    )


class Activations(BaseModel):
    """For each adaptive site: `history` by the listed `epochs`, and a few units' `shapes` at the points `x`."""

    epochs: list[int] = []
    x: list[float] = []
    sites: list[dict[str, Any]] = []
    regions: dict[str, Any] | None = None


class PlannedArm(BaseModel):
    arm: str
    sites: list[int] | None
    tune_trials: int


class Preview(BaseModel):
    """What a study would train."""

    data: Description
    model: dict[str, Any]
    sites: list[str]
    arms: list[PlannedArm]
    seeds: int
    trials: int


def preview(design: Design, data: Description) -> Preview:
    plan = Plan("", design)
    return Preview(
        data=data,
        model=design.arms[0].model,
        sites=design.site_names,
        arms=[PlannedArm(arm=arm.name, sites=arm.sites, tune_trials=plan.budgets[arm.name]) for arm in design.arms],
        seeds=design.seeds,
        trials=plan.progress()["total"],
    )

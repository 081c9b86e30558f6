"""Studies and trials as users see them."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, TypeAdapter, computed_field

from actune.units import Units
from search_spaces.design import Design
from search_spaces.duration import study_seconds
from search_spaces.metrics import Metric
from search_spaces.plan import Plan
from search_spaces.trials import Trial, TrialState
from service.analysis.rows import Recommendation
from service.states import StudyState
from service.store.tables import Study
from workers.datasets.description import Description

_METRIC = TypeAdapter(Metric)


class Page[T](BaseModel):
    items: list[T]
    next: str | None


class Progress(BaseModel):
    total: int  # the most that it may come to, which falls as arms are settled
    likely: int | None = None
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
    dataset: str  # its path, if it has one, or its name
    model: str
    state: StudyState
    reason: str | None
    recommendation: Recommendation | None  # once it has finished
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
    task: str
    metric: str
    units: Units
    spec: dict[str, Any]
    execution: dict[str, Any]
    extensions: list[dict[str, Any]]


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def metric_of(study: Study) -> Metric:
    return _METRIC.validate_python(study.design["metric"])


def study_summary(study: Study, queue: list[str]) -> StudySummary:
    fields = {name: getattr(study, name) for name in StudySummary.model_fields if name != "position"}
    times: dict[str, Any] = {name: _time(value) for name, value in fields.items() if name.endswith("_at")}
    waiting = study.state == StudyState.QUEUED and study.id in queue
    return StudySummary(**fields | times, position=queue.index(study.id) + 1 if waiting else None)


def study_detail(study: Study, queue: list[str]) -> StudyDetail:
    metric = metric_of(study)
    return StudyDetail(
        **dict(study_summary(study, queue)),
        task=study.design["task"],
        metric=metric.name,
        units=metric.units,
        spec=study.spec,
        execution=study.execution,
        extensions=study.extensions,
    )


class TrialSummary(BaseModel):
    id: str
    number: int
    arm: str
    stage: str
    seed: int
    fold: int
    params: dict[str, Any]
    state: TrialState
    failure: str | None
    error: str | None
    epochs: int
    val_score: float | None
    test_score: float | None
    test_scores: dict[str, float]  # by every metric that the task reports
    val_accuracy: float | None
    test_accuracy: float | None
    test_loss: float | None
    top5_accuracy: float | None
    balanced_accuracy: float | None
    parameters: int | None
    train_seconds: float | None
    latency_ms: float | None


class TrialPage(Page[TrialSummary]):
    metric: str
    units: Units


class TrialDetail(TrialSummary):
    study: str
    metric: str
    units: Units
    curves: dict[str, list[float]]
    network: dict[str, Any]
    training: dict[str, Any]
    converters: list[str] | None  # the fast paths that it used
    engine: str | None  # the version of Actune that ran it
    has_model: bool


def trial_summary(trial: Trial, metric: Metric) -> TrialSummary:
    curves = {} if trial.state in (TrialState.DIVERGED, TrialState.FAILED) else trial.curves
    latest = {name: curve[-1] for name, curve in curves.items() if curve}
    return TrialSummary(
        **vars(trial),
        epochs=trial.epochs,
        val_score=latest.get(f"val_{metric.name}"),
        test_score=trial.result.get(f"test_{metric.name}"),
        test_scores=trial.test_scores,
        val_accuracy=latest.get("val_accuracy"),
        test_accuracy=trial.result.get("test_accuracy"),
        test_loss=trial.result.get("test_loss"),
        top5_accuracy=trial.result.get("test_top5_accuracy"),
        balanced_accuracy=trial.result.get("test_balanced_accuracy"),
        parameters=trial.result.get("parameters"),
        latency_ms=trial.result.get("latency_ms"),
    )


class Activations(BaseModel):
    """For each adaptive site: `history` by the listed `epochs`, and a few units' `shapes` at the points `x`.

    After a confirm run, a site has the `nearest` fixed activation and its `distance`, as on the leaderboard.
    `picture` is what the task shows of a confirm run, with its `kind`.
    """

    epochs: list[int] = []
    x: list[float] = []
    sites: list[dict[str, Any]] = []
    picture: dict[str, Any] | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def regions(self) -> dict[str, Any] | None:
        """The picture, if it is of a classifier's decision regions."""
        return self.picture if self.picture and self.picture["kind"] == "regions" else None


class PlannedArm(BaseModel):
    arm: str
    sites: list[int] | None
    tune_trials: int


class Preview(BaseModel):
    """What a study would train."""

    task: str
    metric: str
    data: Description
    model: dict[str, Any]
    training: dict[str, Any] = {}  # with the task's and the model's defaults
    sites: list[str]
    arms: list[PlannedArm]
    seeds: int  # the most for an arm
    least_seeds: int
    trials: int  # the most, unless a default range is widened
    likely_trials: int
    seconds: float | None  # about how long those take on `cores` CPU cores
    cores: int


def preview(design: Design, data: Description, cores: int) -> Preview:
    plan = Plan("", design)
    counts, budgets = plan.progress(), plan.budgets
    return Preview(
        task=design.task,
        metric=design.metric.name,
        data=data,
        model=design.arms[0].model,
        training=design.training,
        sites=design.site_names,
        arms=[PlannedArm(arm=arm.name, sites=arm.sites, tune_trials=budgets[arm.name]) for arm in design.arms],
        seeds=design.seeds,
        least_seeds=design.least_seeds,
        trials=counts["total"],
        likely_trials=counts["likely"],
        seconds=study_seconds(design.run_seconds, counts["likely"], cores),
        cores=cores,
    )

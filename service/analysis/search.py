"""What the tune stage tried, and which settings mattered."""

import warnings
from typing import Any

from pydantic import BaseModel

from actune.units import Units
from search_spaces.design import Arm
from search_spaces.metrics import Metric
from search_spaces.plan import Plan
from search_spaces.selection import pareto_front, ranked
from search_spaces.trials import Trial, TrialState

_FEWEST_FOR_IMPORTANCE = 5


class Point(BaseModel):
    trial: str
    number: int
    state: str
    params: dict[str, Any]
    epochs: int
    val_score: float | None
    val_accuracy: float | None
    parameters: int | None
    latency_ms: float | None


class ArmSearch(BaseModel):
    arm: str
    budget: int
    history: list[Point]
    importances: dict[str, float]


class Tuning(BaseModel):
    metric: str
    units: Units
    objectives: list[str]
    arms: list[ArmSearch]
    pareto: list[Point]


def _point(trial: Trial, metric: Metric) -> Point:
    latest = {name: curve[-1] for name, curve in trial.curves.items() if curve}
    return Point(
        trial=trial.id,
        number=trial.number,
        state=trial.state,
        params=trial.params,
        epochs=trial.epochs,
        val_score=latest.get(f"val_{metric.name}"),
        val_accuracy=latest.get("val_accuracy"),
        parameters=trial.result.get("parameters"),
        latency_ms=trial.result.get("latency_ms"),
    )


def _importances(plan: Plan, arm: Arm) -> dict[str, float]:
    """PED-ANOVA on each trial's rank. By score, it would have to leave out all that were pruned or diverged."""
    trials = plan.tuning[arm.name]
    order = ranked(trials, plan.design.metric) + [trial for trial in trials if trial.state == TrialState.DIVERGED]
    if len(order) < _FEWEST_FOR_IMPORTANCE:
        return {}
    import optuna

    from search_spaces.sampling import described

    study = optuna.create_study()
    study.add_trials(optuna.create_trial(value=rank, **described(plan.design, arm, t)) for rank, t in enumerate(order))
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=max(0.1, 2.5 / len(order)))
        return {
            name: float(value)
            for name, value in optuna.importance.get_param_importances(study, evaluator=evaluator).items()
        }


def search(plan: Plan) -> Tuning:
    metric, objectives = plan.design.metric, plan.design.objectives
    budgets = plan.budgets
    arms = [
        ArmSearch(
            arm=arm.name,
            budget=budget,
            history=[_point(trial, metric) for trial in plan.tuning[arm.name]],
            importances=_importances(plan, arm),
        )
        for arm in plan.design.arms
        if (budget := budgets[arm.name])
    ]
    front = pareto_front(plan.tuning["search"], metric, objectives) if plan.design.top else []
    pareto = [_point(trial, metric) for trial in front]
    return Tuning(metric=metric.name, units=metric.units, objectives=objectives, arms=arms, pareto=pareto)

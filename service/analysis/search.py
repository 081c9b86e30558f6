"""What the tune stage tried, and which settings mattered."""

import warnings
from typing import Any

from pydantic import BaseModel

from search_spaces.design import Arm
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
    val_accuracy: float | None
    parameters: int | None
    latency_ms: float | None


class ArmSearch(BaseModel):
    arm: str
    budget: int
    history: list[Point]
    importances: dict[str, float]


class Tuning(BaseModel):
    objectives: list[str]
    arms: list[ArmSearch]
    pareto: list[Point]


def _point(trial: Trial) -> Point:
    return Point(
        trial=trial.id,
        number=trial.number,
        state=trial.state,
        params=trial.params,
        epochs=len(trial.accuracies),
        val_accuracy=trial.accuracies[-1] if trial.accuracies else None,
        parameters=trial.result.get("parameters"),
        latency_ms=trial.result.get("latency_ms"),
    )


def _importances(plan: Plan, arm: Arm) -> dict[str, float]:
    """PED-ANOVA on each trial's rank. By accuracy, it would have to leave out all that were pruned or diverged."""
    trials = plan.tuning[arm.name]
    order = ranked(trials) + [trial for trial in trials if trial.state == TrialState.DIVERGED]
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
    arms = [
        ArmSearch(
            arm=arm.name,
            budget=budget,
            history=list(map(_point, plan.tuning[arm.name])),
            importances=_importances(plan, arm),
        )
        for arm in plan.design.arms
        if (budget := plan.budgets[arm.name])
    ]
    front = pareto_front(plan.tuning["search"], plan.design.objectives) if plan.design.top else []
    return Tuning(objectives=list(plan.design.objectives), arms=arms, pareto=list(map(_point, front)))

"""Ranks tune trials, and picks a search's finalists. It sees validation scores alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from search_spaces.design import Arm, Design, Params
from search_spaces.metrics import Metric
from search_spaces.trials import Trial, TrialState

_RESULT_KEYS = {"parameters": "parameters", "latency": "latency_ms"}
_NEAR_THE_BEST = 0.1  # of the metric's noise


@dataclass(frozen=True)
class Entrant:
    """An arm of the confirm stage. `params` is None until it is tuned, or if no trial of it survived."""

    arm: Arm
    params: Params | None
    settled: bool


def outcomes(trial: Trial, metric: Metric, objectives: Sequence[str]) -> list[float]:
    """A completed trial's value of each objective, of which the metric is the first."""
    return [trial.validation(metric)[-1], *(trial.result[_RESULT_KEYS[name]] for name in objectives[1:])]


def ranked(trials: Sequence[Trial], metric: Metric) -> list[Trial]:
    """Best first. Pruned trials follow completed ones, and diverged or failed ones are left out."""

    def merit(trial: Trial) -> tuple[float, ...]:
        scores = trial.validation(metric)
        reached = len(scores) if trial.state == TrialState.PRUNED else np.inf
        return -reached, -metric.gain(scores[-1]), trial.curves["val_loss"][-1], trial.number

    return sorted((t for t in trials if t.state in (TrialState.COMPLETED, TrialState.PRUNED)), key=merit)


def pareto_front(trials: Sequence[Trial], metric: Metric, objectives: Sequence[str]) -> list[Trial]:
    """The completed trials that no other beats on every objective, the best score first."""

    def costs(trial: Trial) -> list[float]:
        score, *others = outcomes(trial, metric, objectives)
        return [-metric.gain(score), *others]

    completed = [trial for trial in ranked(trials, metric) if trial.state == TrialState.COMPLETED]
    front: list[Trial] = []
    for trial in sorted(completed, key=costs):
        own = costs(trial)
        if not any(all(a <= b for a, b in zip(costs(other), own, strict=True)) for other in front):
            front.append(trial)
    return front


def _worth_having(front: list[Trial], trials: Sequence[Trial], metric: Metric) -> list[Trial]:
    """However cheap it is, a network is of no use if it is far from the best, and nearer to the worst."""
    scores = [trial.validation(metric)[-1] for trial in trials if trial.state == TrialState.COMPLETED]
    best, worst = max(scores, key=metric.gain), min(scores, key=metric.gain)
    shortfall = max(abs(best - worst) / 2, _NEAR_THE_BEST * metric.noise(best))
    return [trial for trial in front if metric.gain(best - trial.validation(metric)[-1]) <= shortfall]


def _finalists(design: Design, trials: Sequence[Trial]) -> list[Trial]:
    """The best few, or a spread along the Pareto front."""
    front = pareto_front(trials, design.metric, design.objectives) if len(design.objectives) > 1 else []
    if front and not design.first_rules:
        front = _worth_having(front, trials, design.metric)
    spread = [front[round(place)] for place in np.linspace(0, len(front) - 1, min(design.top, len(front)))]
    return (spread + [trial for trial in ranked(trials, design.metric) if trial not in spread])[: design.top]


def _finalist_arm(design: Design, search: Arm, trial: Trial) -> Arm:
    by_label = {candidate.label: candidate for candidate in design.candidates}
    keys = (f"{design.per}.{index}" for index in range(1, len(trial.params) + 1))
    chosen = [by_label[trial.params[key]] for key in keys if key in trial.params]
    names, used = [c.choice["name"] for c in chosen], {c.family for c in chosen}
    family = next(family for family in ("gated", "fractional", "learned", "fixed") if family in used)
    return search.model_copy(
        update={"name": f"search#{trial.number}", "role": "finalist", "activation": " ".join(names), "family": family}
    )


def finalists(design: Design, search: Arm, trials: Sequence[Trial]) -> list[Entrant]:
    """The networks that a finished search sends to the confirm stage."""
    return [Entrant(_finalist_arm(design, search, trial), trial.params, True) for trial in _finalists(design, trials)]

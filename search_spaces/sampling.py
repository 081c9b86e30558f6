"""Asks Optuna for an arm's next hyperparameters. Each answer is a function of the arm's trials so far."""

import json
import random
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, create_trial
from optuna.trial import TrialState as OptunaState

from actune.units import Direction
from search_spaces import ranges
from search_spaces.design import Arm, Design, Params
from search_spaces.selection import outcomes, pareto_front, ranked
from search_spaces.trials import Trial, TrialState, canonical

_STARTUP_TRIALS = 6  # spread evenly, before TPE takes over
_GUIDED_ATTEMPTS, _RANDOM_ATTEMPTS, _MOST_ATTEMPTS = 3, 50, 1000
_BEST_KEPT, _LATEST_KEPT = 25, 100
_HOPELESS = 1e12  # stands for the score or cost of a trial that has none

optuna.logging.set_verbosity(optuna.logging.WARNING)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


def _label(choice: Any) -> Any:
    return json.dumps(choice) if isinstance(choice, list) else choice


def _distribution(span: ranges.Range) -> BaseDistribution:
    if "choices" in span:
        return CategoricalDistribution([_label(choice) for choice in span["choices"]])
    kind = IntDistribution if isinstance(span["low"], int) else FloatDistribution
    return kind(span["low"], span["high"], log=span["log"], step=span["step"])


def _holding(span: ranges.Range, value: Any) -> ranges.Range:
    """A default range may have been widened."""
    return span | {"low": min(span["low"], value), "high": max(span["high"], value)} if "rung" in span else span


def _value(span: ranges.Range, drawn: Any) -> Any:
    if "choices" in span:
        return next(choice for choice in span["choices"] if _label(choice) == drawn)
    return min(max(float(f"{drawn:.12g}"), span["low"]), span["high"]) if isinstance(drawn, float) else drawn


def objectives_of(design: Design, arm: Arm) -> list[str]:
    return list(design.objectives) if arm.role == "search" else [design.metric.name]


def described(design: Design, arm: Arm, trial: Trial) -> dict[str, Any]:
    """The arguments of `optuna.create_trial` that do not depend on how the trial went."""
    spans = design.space(arm, trial.params)
    return {
        "params": {name: _label(value) for name, value in trial.params.items()},
        "distributions": {name: _distribution(_holding(span, trial.params[name])) for name, span in spans.items()},
        "user_attrs": {"id": trial.id, "state": str(trial.state)},
    }


def frozen(design: Design, arm: Arm, trial: Trial) -> FrozenTrial:
    """`trial` as Optuna should understand it. Its values are in their own units."""
    objectives, metric = objectives_of(design, arm), design.metric
    outcome: dict[str, Any] = {"state": OptunaState.RUNNING}
    if trial.state == TrialState.COMPLETED:
        outcome = {"values": outcomes(trial, metric, objectives)}
    elif trial.state.is_finished() and len(objectives) > 1:
        worst = metric.gain(-_HOPELESS) if metric.worst is None else metric.worst
        outcome = {"values": [worst, *[_HOPELESS] * len(objectives[1:])]}
    elif trial.state.is_finished():
        # TPE ignores failed trials, so it would go back there. It ranks a pruned one with no values last.
        curve = trial.validation(metric) if trial.state == TrialState.PRUNED else []
        share = round(100 * len(curve) / design.epochs(trial.params)) if curve else 0
        outcome = {"state": OptunaState.PRUNED, "intermediate_values": {share: curve[-1]} if curve else {}}
    return create_trial(**described(design, arm, trial), **outcome)


def new_study(design: Design, arm: Arm, **options: Any) -> optuna.Study:
    of_metric = "maximize" if design.metric.direction == Direction.HIGHER else "minimize"
    directions: Any = [of_metric, *["minimize"] * len(objectives_of(design, arm)[1:])]
    return optuna.create_study(directions=directions, **options)


def _ask(design: Design, arm: Arm, study: optuna.Study) -> Params:
    trial, params = study.ask(), {}

    def pick(name: str, span: ranges.Range) -> Any:
        distribution = _distribution(span)
        if isinstance(distribution, CategoricalDistribution):
            drawn = trial.suggest_categorical(name, distribution.choices)
        else:
            suggest: Any = trial.suggest_int if isinstance(distribution, IntDistribution) else trial.suggest_float
            drawn = suggest(name, span["low"], span["high"], log=span["log"], step=span["step"])
        params[name] = _value(span, drawn)
        return params[name]

    design.walk(arm, pick)
    return params


def _evenly(design: Design, arm: Arm, index: int) -> Params:
    """Point `index` of a scrambled Halton sequence.

    Optuna's QMCSampler draws its first trial and all choices at random, and orders its dimensions by name.
    Here a shared setting has the same dimension, and so the same values, in every arm.
    """
    from scipy.stats import qmc

    params: Params = {}
    point: list[float] = []

    def pick(name: str, span: ranges.Range) -> Any:
        if len(params) == len(point):
            sequence = qmc.Halton(2 * len(point) + 8, seed=design.seed)
            point[:] = sequence.fast_forward(index).random(1)[0].tolist()
        share = point[len(params)]
        if span.get("log"):
            value = span["low"] * (span["high"] / span["low"]) ** share
            params[name] = round(value) if span["step"] else _value(span, value)
        elif "choices" in span or span["step"]:
            params[name] = ranges.nth(span, int(share * ranges.size(span)))
        else:
            params[name] = _value(span, span["low"] + share * (span["high"] - span["low"]))
        return params[name]

    design.walk(arm, pick)
    return params


def _informative(design: Design, arm: Arm, history: Sequence[Trial]) -> Sequence[Trial]:
    """The best trials and the latest, so that a suggestion costs no more late in a long search than early."""
    if len(history) <= _BEST_KEPT + _LATEST_KEPT:
        return history
    objectives, older = objectives_of(design, arm), history[:-_LATEST_KEPT]
    metric = design.metric
    best = pareto_front(older, metric, objectives) if len(objectives) > 1 else ranked(older, metric)[:_BEST_KEPT]
    return [
        *sorted(best[:: 1 + len(best) // (_BEST_KEPT + 1)], key=lambda trial: trial.number),
        *history[-_LATEST_KEPT:],
    ]


def _draw(design: Design, arm: Arm, history: Sequence[Trial], attempt: int) -> Params:
    index, sampler = len(history), design.sampler if attempt < _GUIDED_ATTEMPTS else "random"
    seed = int(np.random.SeedSequence([design.seed, index, attempt]).generate_state(1)[0])
    if sampler == "tpe" and index >= _STARTUP_TRIALS:
        tpe = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=1, multivariate=True, group=True, constant_liar=True
        )
        study = new_study(design, arm, sampler=tpe)
        study.add_trials(frozen(design, arm, trial) for trial in _informative(design, arm, history))
        return _ask(design, arm, study)
    if sampler != "random" and not attempt:
        return _evenly(design, arm, index)
    return _ask(design, arm, new_study(design, arm, sampler=optuna.samplers.RandomSampler(seed)))


def suggest(design: Design, arm: Arm, history: Sequence[Trial]) -> Params | None:
    """Values that can be built, and that no trial in `history` has. None if there are no more."""
    seen = {canonical(trial.params) for trial in history}

    def usable(params: Params) -> bool:
        return canonical(params) not in seen and design.can_build(arm, params)

    def drawn(attempts: range) -> Params | None:
        return next(filter(usable, (_draw(design, arm, history, attempt) for attempt in attempts)), None)

    if params := drawn(range(_RANDOM_ATTEMPTS)):
        return params
    # Nearly every cell is taken, or cannot be built.
    if (cells := design.cells(arm, _MOST_ATTEMPTS * (1 + len(seen)))) is None:
        return drawn(range(_RANDOM_ATTEMPTS, _MOST_ATTEMPTS))
    random.Random(design.seed).shuffle(cells)
    return next(filter(usable, cells), None)

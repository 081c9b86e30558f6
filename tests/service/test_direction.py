"""Plans and their analysis where lower is better, with made-up errors of any size."""

import math

import numpy as np
import pytest
from studies import EXAMPLES, designed, report_of

from search_spaces.example_scores import pack
from search_spaces.plan import Plan
from search_spaces.trials import TrialState
from service.analysis.search import search

RATES = {"low": 1e-4, "high": 1, "log": True}
SCALES = [1e-20, 1, 1e20]


def played(error, **spec):
    """`error(trial)` is the RMSE that a trial falls to."""
    plan = Plan("s", designed(metric="rmse", **{"seeds": 5, "training": {"epochs": 9, "lr": 0.1}} | spec))
    while trial := plan.next():
        final, state = error(trial), TrialState.COMPLETED
        for epoch in range(1, 10):
            curve = [final * (1 + (9 - done) / 8) for done in range(1, epoch + 1)]
            trial.curves = {"val_rmse": curve, "val_loss": curve, "train_loss": curve}
            if epoch in plan.pauses(trial) and plan.should_prune(trial):
                state = TrialState.PRUNED
                break
        if state == TrialState.COMPLETED:
            trial.result = {"parameters": trial.params.get("model.width", 1), "latency_ms": 1.0, "site_count": 0}
        if trial.stage == "confirm":
            scores = final * np.random.default_rng(trial.seed).exponential(size=EXAMPLES)
            trial.result |= {"test_rmse": scores.mean(), "examples": pack(scores)}
        plan.finish(trial, state)
    return plan


def bowl(trial):
    return 1 + (math.log10(trial.params["lr"]) + 2) ** 2


def tuned(scale, pruner):
    budget = {"trials_per_arm": 24, "pruner": pruner}
    return played(lambda trial: scale * bowl(trial), activations=[], training={"epochs": 9, "lr": RATES}, search=budget)


@pytest.mark.parametrize("pruner", ["asha", "median"])
def test_tuning_seeks_the_lowest_error_and_prunes_the_highest(pruner):
    plan = tuned(1, pruner)
    trials = plan.tuning["baseline"]
    best = min(trials, key=bowl)
    assert bowl(best) < 1.02 and plan.entrants()[0].params == best.params
    assert np.median([bowl(trial) for trial in trials[12:]]) < np.median([bowl(trial) for trial in trials[:6]])
    pruned = [bowl(trial) for trial in trials if trial.state == TrialState.PRUNED]
    assert pruned and min(pruned) > 1.04


@pytest.mark.parametrize("scale", [2.0**-66, 2.0**66])
def test_tuning_goes_the_same_way_in_any_units(scale):
    plain, scaled = ([(t.params, t.state) for t in tuned(size, "asha").tuning["baseline"]] for size in (1, scale))
    assert scaled == plain


@pytest.mark.parametrize("scale", SCALES)
def test_the_lower_error_is_ranked_first_and_called_better(scale):
    plan = played(lambda trial: scale * {"gated@late": 0.5, "gated@early": 2}.get(trial.arm, 1))
    report = report_of(plan)
    board, places = report.leaderboard, report.placement
    verdicts = [(row.arm, row.verdict, row.epochs_to_baseline) for row in board.rows]
    assert verdicts == [("gated@late", "better", 1), ("baseline", "baseline", 9), ("gated@early", "worse", None)]
    best = board.rows[0]
    assert best.delta_low < best.delta < best.delta_high < 0 and best.delta / scale == pytest.approx(-0.5, rel=0.1)
    assert board.conclusion.startswith("gated@late beat the baseline, relu (RMSE -")
    assert places.rows[0].sentence.startswith("gated is better in the late layers")
    assert [(effect.site, effect.verdict) for effect in places.depth] == [(1, "worse"), (2, "better")]
    assert report.curves.arms[0].curves["val_rmse"].mean[-1] / scale == pytest.approx(1)


def test_the_pareto_front_trades_error_against_size():
    def error(trial):
        return 1 + abs(trial.params.get("model.width", 0) - 40) / 10

    model = {"name": "mlp", "depth": 1, "width": {"low": 8, "high": 64}}
    budget = {"trials_per_arm": 20, "objectives": ["rmse", "parameters"], "top": 2}
    plan = played(error, mode="search", model=model, activations=["gelu"], search=budget, seeds=1)
    front = [(point.val_score, point.parameters) for point in search(plan).pareto]
    tried = {(error(trial), trial.params["model.width"]) for trial in plan.tuning["search"]}
    unbeaten = [a for a in tried if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in tried)]
    assert len(front) > 2 and front == sorted(unbeaten)

import math
import random

import numpy as np
import pytest
from studies import designed, play, rebuilt

from search_spaces import ladder
from search_spaces.plan import Plan
from search_spaces.trials import TrialState

SCALE = "activation.update_scale"


def default_plan(training=None, **spec):
    return Plan("s", designed(training=training or {}, **{"placements": ["late"]} | spec))


def peak_at(lr, scale=None):
    def score(trial):
        off = math.log2(trial.params["lr"] / lr) ** 2
        off += math.log10(trial.params[SCALE] / scale) ** 2 if scale and SCALE in trial.params else 0
        return 0.9 / (1 + 0.05 * off)

    return score


def chosen(plan):
    return [entrant.params for entrant in plan.entrants()]


def test_every_arm_tunes_its_learning_rate_and_a_learned_shape_its_update_scale():
    plan = play(default_plan(activations=["gelu", "gated"]), peak_at(0.1, 10))
    assert chosen(plan) == [{"lr": 0.1}, {"lr": 0.1}, {"lr": 0.1, SCALE: 10}]
    surveys = [[(trial.params["lr"], trial.seed) for trial in trials[:5]] for trials in plan.tuning.values()]
    assert surveys[0] == surveys[1] == surveys[2]
    assert len(plan.tuning["baseline"]) == len(plan.tuning["gelu@late"]) == ladder.TRIALS


@pytest.mark.parametrize(
    ("training", "activation", "names"),
    [
        ({"lr": 0.1}, "gated", set()),
        ({"lr": {"low": 0.1, "high": 0.2}}, "gated", {"lr"}),
        ({}, {"name": "gated", "update_scale": 100}, {"lr"}),
        ({}, {"name": "gated", "learn": False}, {"lr"}),
        ({"momentum": {"low": 0.5, "high": 0.9}}, "gated", {"lr", "momentum", SCALE}),
        ({"optimizer": "lbfgs"}, "gated", set()),
    ],
)
def test_what_the_user_fixed_stays_fixed(training, activation, names):
    design = default_plan(training, activations=[activation]).design
    assert set(design.space(design.arms[1])) == names


@pytest.mark.parametrize("best", [0.05 * 2**7, 0.05 / 2**7])
@pytest.mark.parametrize("training", [{}, {"momentum": {"low": 0.5, "high": 0.9}}], ids=["ladder", "sampled"])
def test_a_best_value_at_the_edge_widens_the_range(best, training):
    plan = play(default_plan(training, activations=["gelu"], search={"pruner": "none"}), peak_at(best))
    assert all(abs(math.log2(params["lr"] / best)) < 1.5 for params in chosen(plan))
    assert plan.progress()["finished"] == plan.progress()["total"] == rebuilt(plan).progress()["total"]


def test_a_range_that_the_user_gave_is_never_widened():
    plan = play(default_plan({"lr": {"low": 0.01, "high": 0.1}}), peak_at(5))
    assert max(trial.params["lr"] for trial in plan.trials.values()) <= 0.1


def test_smoothing_chooses_better_than_the_luckiest_run():
    truth, smoothed, luckiest = peak_at(0.05), [], []
    for seed in range(30):
        noise = random.Random(seed)
        plan = play(default_plan(activations=[]), lambda t, noise=noise: truth(t) / 4 + 0.5 + noise.gauss(0, 0.015))
        lucky = max(plan.tuning["baseline"], key=lambda trial: trial.curves["val_accuracy"][-1])
        luckiest.append(truth(lucky))
        smoothed.append(truth(plan.runs(plan.entrants()[0])[1]))
    assert np.mean(smoothed) > np.mean(luckiest)


def test_neither_the_order_of_finishing_nor_a_restart_changes_what_is_trained():
    def work(plan):
        return sorted(plan.trials)

    def score(trial):
        return peak_at(0.2)(trial) + random.Random(trial.id).gauss(0, 0.01)

    def start():
        return default_plan(activations=["gelu", "gated"], placements=["early", "late"], seeds={"max": 20})

    whole = play(start(), score)
    assert work(play(rebuilt(play(start(), score, most=37)), score)) == work(whole)
    assert work(play(start(), score, at_once=9)) == work(whole)


def test_a_diverging_confirm_run_sends_the_arm_to_a_smaller_step():
    def score(trial):
        return None if trial.params["lr"] >= 0.2 and trial.seed == 2 else peak_at(0.2)(trial)

    plan = play(default_plan(activations=[], seeds=3), score)
    (baseline,) = plan.judge().arms
    assert (baseline.entrant.params, len(baseline.completed), baseline.unstable) == ({"lr": 0.1}, 3, False)


def test_an_arm_that_diverges_at_every_step_size_ends_as_unstable():
    plan = play(default_plan(seeds=3), lambda trial: None if trial.seed == 2 else peak_at(0.2)(trial))
    assert all(arm.unstable for arm in plan.judge().arms) and not plan.startable()
    plan = play(default_plan(), lambda trial: None if trial.params["lr"] > 1e-4 else 0.5)
    assert all(params["lr"] <= 1e-4 for params in chosen(plan))


def test_hurrying_ends_every_arms_tuning_at_the_same_count():
    plan = play(default_plan(activations=["gelu", "gated"]), peak_at(5), most=10)
    plan.hurry()
    play(plan, peak_at(5))
    assert [len(trials) for trials in plan.tuning.values()] == [4] * 3
    assert {trial.state for trial in plan.trials.values()} == {TrialState.COMPLETED}

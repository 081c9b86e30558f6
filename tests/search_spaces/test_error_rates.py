"""Seeded simulations through the real plan, with its tuning, rounds and folds."""

from dataclasses import replace

import numpy as np
import pytest
from simulation import Runs, World, design_for, simulated, verdicts
from studies import rebuilt

from search_spaces import evidence
from search_spaces.plan import Plan
from search_spaces.spending import with_more_rounds
from search_spaces.tuning import Tuning

PRECISE = World(examples=5000, of_arm=0.03, of_run=0.005, of_example_in_run=0.05)
LUCKY_TUNING = World(examples=5000, folds=1, of_arm=0.01, of_run=0.06, of_example_in_run=0.05, curvature=0.02)
FEW_TO_VALIDATE = World(arms=4, examples=400, of_rung=0.3, of_run=0.01, of_example_in_run=0.05, curvature=0.02)


def has_false_verdict(plan):
    return bool({"better", "worse"} & set(verdicts(plan)))


@pytest.mark.parametrize(
    ("world", "studies"),
    [
        (World(), 100),
        (World(group=4, of_arm=0.4), 100),
        (LUCKY_TUNING, 100),
        (FEW_TO_VALIDATE, 40),
        (World(arms=7, folds=1, examples=360), 60),
        (World(arms=20, examples=1000), 20),
    ],
    ids=["folds", "groups", "tuning", "few to validate", "7 arms", "20 arms"],
)
def test_with_no_true_difference_few_studies_have_any_false_verdict(world, studies):
    assert np.mean([has_false_verdict(simulated(world, seed)) for seed in range(studies)]) <= 0.05


def test_leaving_out_the_luck_of_tuning_would_mislead(monkeypatch):
    monkeypatch.setattr(evidence, "_luck", lambda *_: 0)
    assert np.mean([has_false_verdict(simulated(LUCKY_TUNING, seed)) for seed in range(60)]) > 0.05


@pytest.mark.parametrize(("rate", "times"), [(0.05, 0), (0.1, 1 / 9), (0.4, 1), (0.8, 1)])
def test_arms_that_chose_differently_bear_the_validation_splits_error(monkeypatch, rate, times):
    monkeypatch.setattr(evidence, "_luck", lambda *_: 0)
    monkeypatch.setattr(Tuning, "choice", lambda self, _: {"lr": 0.05 if self.arm.name == "baseline" else rate})
    (comparison,) = simulated(World(examples=600), 0, seeds=10).judge().against_baseline.values()
    found = comparison.look.found
    assert found.of_tuning == pytest.approx(times * found.of_test_data * 600 / 100) and found.of_test_data > 0


def test_extending_again_and_again_keeps_the_error_rate():
    def ever_false(seed):
        runs = Runs(World(of_run=0.05), seed)
        plan = runs.play(Plan("s", design_for(2, 5, seeds=3)))
        for total in (5, 8, 12, 20):
            if has_false_verdict(plan):
                return True
            design = plan.design.model_copy(update={"seeds": total, "least_seeds": total})
            plan = runs.play(rebuilt(plan, with_more_rounds(design, plan.design)))
        return has_false_verdict(plan)

    assert np.mean([ever_false(seed) for seed in range(60)]) <= 0.05


@pytest.mark.parametrize("gain", [0.01, -0.01])
def test_a_true_difference_of_one_margin_is_rarely_called_equivalent(gain):
    found = [verdicts(simulated(replace(PRECISE, gain=gain), seed)) for seed in range(60)]
    assert np.mean(np.array(found) == "equivalent") <= 0.05


@pytest.mark.parametrize(("gain", "verdict"), [(0.03, "better"), (-0.03, "worse"), (0, "equivalent")])
def test_clear_cases_are_settled_in_few_runs(gain, verdict):
    plans = [simulated(replace(PRECISE, arms=4, gain=gain), seed) for seed in range(5)]
    assert np.mean([np.array(verdicts(plan)) == verdict for plan in plans]) > 0.9
    assert np.mean([len(arm.runs) for plan in plans for arm in plan.judge().arms]) < 15

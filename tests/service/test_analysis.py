import math

import pytest
from studies import EXAMPLES, designed, play

from search_spaces.evidence import gather
from search_spaces.plan import Plan
from service.analysis.leaderboard import leaderboard
from service.analysis.placement import placement
from service.analysis.search import search


def analysed(scores, most=None, **spec):
    score = scores if callable(scores) else lambda trial: scores.get(trial.arm, 0.7)
    plan = play(Plan("s", designed(**{"seeds": 5, **spec})), score, most)
    arms = gather(plan, EXAMPLES)
    board = leaderboard(plan, arms, "name", "running" if most is not None else "completed", [])
    return board, {row.arm: row for row in board.rows}, placement(arms, board), plan


def test_verdicts_ranks_and_the_headline():
    board, rows, places, _ = analysed({"gated@late": 0.9, "gated@early": 0.5}, training={"epochs": 10})
    assert [(row.rank, row.arm, row.verdict) for row in board.rows] == [
        (1, "gated@late", "better"),
        (2, "baseline", "baseline"),
        (3, "gated@early", "worse"),
    ]
    late = rows["gated@late"]
    assert late.delta == pytest.approx(late.test_accuracy - rows["baseline"].test_accuracy)
    assert [row.epochs_to_baseline for row in board.rows] == [8, 10, None]
    assert late.adapt == "model = actune.adapt(model, example, activation='gated', placement='late')"
    assert board.conclusion.startswith("gated@late beat the baseline, relu (accuracy +")
    (effect,) = places.rows
    assert effect.delta == pytest.approx(late.delta - rows["gated@early"].delta)
    assert effect.sentence.startswith("gated is better in the late layers")
    assert [(e.site, e.verdict) for e in places.depth] == [(1, "worse"), (2, "better")]


def test_one_diverged_run_makes_an_arm_unstable_and_last():
    board, rows, places, _ = analysed(lambda t: 0.5 if t.arm != "gated@late" else None if t.seed == 2 else 0.99)
    assert (board.rows[-1].arm, board.rows[-1].verdict) == ("gated@late", "unstable")
    assert (rows["gated@late"].runs, rows["gated@late"].diverged, places.rows[0].verdict) == (4, 1, "unstable")


@pytest.mark.parametrize(("survivor", "named"), [(None, "every arm"), ("gated@late", "baseline, gated@early")])
def test_the_conclusion_says_when_divergence_leaves_nothing_to_compare(survivor, named):
    board, *_ = analysed(lambda trial: 0.7 if trial.arm == survivor else None)
    assert board.conclusion.startswith(f"Nothing can be compared, because {named} diverged")


@pytest.mark.parametrize("most", [0, 1, 4, 7])
def test_a_running_study_is_provisional_and_has_no_nan(most):
    board, *_ = analysed({"gated@late": 0.8}, most)
    assert board.provisional and all(row.provisional for row in board.rows)
    values = [value for row in board.rows for value in row.model_dump().values() if isinstance(value, float)]
    assert all(map(math.isfinite, values))


def test_notes_flag_an_edge_winner_and_shapes_that_stood_still():
    training = {"lr": {"low": 0.1, "high": 0.9, "step": 0.2}}
    *_, plan = analysed(lambda trial: trial.params["lr"], training=training, search={"sampler": "grid"})
    for trial in plan.trials.values():
        trial.result["movement"] = {"gated@late": 0.001, "gated@early": 0.2}.get(trial.arm)
    rows = leaderboard(plan, gather(plan, EXAMPLES), "", "completed", []).rows
    assert [(row.at_edge, row.barely_moved) for row in rows] == [(["lr"], False), (["lr"], False), (["lr"], True)]


def test_a_single_test_example_is_blamed_and_not_the_seeds():
    plan = play(Plan("s", designed()), lambda trial: 0.7)
    (note,) = leaderboard(plan, gather(plan, 1), "", "completed", []).rows[1].notes
    assert "single example" in note


def test_importances_find_the_setting_that_matters():
    training = {"lr": {"low": 0.1, "high": 0.9}, "momentum": {"low": 0.1, "high": 0.9}}
    budget = {"trials_per_arm": 40, "sampler": "random"}
    *_, plan = analysed(lambda trial: trial.params["lr"], activations=[], training=training, search=budget)
    importances = search(plan).arms[0].importances
    assert importances["lr"] > 2 * importances["momentum"]

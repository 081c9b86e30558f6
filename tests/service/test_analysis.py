import math

import pytest
from simulation import World, simulated
from studies import designed, play, report_of

from search_spaces.example_scores import pack, unpack
from search_spaces.plan import Plan
from service.analysis.search import search


def analysed(scores, most=None, **spec):
    score = scores if callable(scores) else lambda trial: scores.get(trial.arm, 0.7)
    plan = play(Plan("s", designed(**{"seeds": 5, **spec})), score, most)
    report = report_of(plan, "completed" if most is None else "running")
    return report.leaderboard, {row.arm: row for row in report.leaderboard.rows}, report.placement, plan


def test_verdicts_ranks_and_the_headline():
    board, rows, places, _ = analysed({"gated@late": 0.9, "gated@early": 0.5}, training={"epochs": 10, "lr": 0.1})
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
    advice = board.recommendation
    assert (advice.arm, advice.delta, advice.adapt, advice.trial) == (late.arm, late.delta, late.adapt, late.trial)
    (effect,) = places.rows
    assert effect.delta == pytest.approx(late.delta - rows["gated@early"].delta)
    assert effect.sentence.startswith("gated is better in the late layers")
    assert [(e.site, e.verdict) for e in places.depth] == [(1, "worse"), (2, "better")]


@pytest.mark.parametrize("gain", [-0.02, 0, 0.01, 0.03])
def test_intervals_verdicts_order_and_sentence_tell_one_story(gain):
    for seed in range(4):
        board = report_of(simulated(World(arms=5, gain=gain, of_example_in_run=0.1), seed)).leaderboard
        for row in (row for row in board.rows if row.role != "baseline"):
            within = -board.margin <= row.delta_low and row.delta_high <= board.margin
            sign = "better" if row.delta_low > 0 else "worse" if row.delta_high < 0 else "inconclusive"
            assert row.verdict == ("equivalent" if within else sign)
            assert (row.p_value < 0.05) == (sign != "inconclusive")
            assert row.delta == pytest.approx(row.test_score - row.baseline_score)
        first, arm = board.rows[0], board.recommendation.arm
        assert first.arm == (arm or "baseline") and board.conclusion == board.recommendation.reason
        assert board.conclusion.startswith({None: "Not settled", "baseline": "Keep relu"}.get(arm, arm))


def test_an_interval_ends_where_the_metric_does():
    board = report_of(simulated(World(arms=5, of_run=0.5, of_example_in_run=0.1), 0, seeds=2)).leaderboard
    ends = [end for row in board.rows if row.role != "baseline" for end in (row.delta_low, row.delta_high)]
    assert (min(ends), max(ends)) == (-1, 1)
    assert board.conclusion.startswith("Not settled") and "None gains more than" not in board.conclusion


def test_runs_go_only_to_open_arms():
    scores = {"silu@all": 0.3, "gelu@all": 0.7, "tanh@all": None}

    def score(trial):
        return scores.get(trial.arm, 0.7) or 0.7 + 0.03 * (-1) ** trial.seed

    board, rows, *_ = analysed(score, activations=["silu", "gelu", "tanh"], placements=["all"], seeds={"max": 30})
    assert {arm: (row.verdict, row.runs) for arm, row in rows.items()} == {
        "baseline": ("baseline", 30),
        "gelu@all": ("equivalent", 5),
        "silu@all": ("worse", 5),
        "tanh@all": ("inconclusive", 30),
    }
    advice = board.recommendation
    assert advice.arm is None and advice.seeds_needed > 30 and advice.seconds_needed == advice.seeds_needed - 30
    assert f"About {advice.seeds_needed} seeds would settle it, in " in advice.reason


def test_an_arm_that_no_number_of_runs_could_settle_stops():
    board = report_of(simulated(World(examples=200, of_arm=0.5, of_example_in_run=0.05), 0)).leaderboard
    assert (board.rows[1].verdict, board.rows[1].runs, board.recommendation.arm) == ("inconclusive", 10, None)
    assert "too small" in board.recommendation.reason


def test_keeping_the_baseline_is_an_answer():
    board, _, places, _ = analysed({})
    assert (board.recommendation.arm, board.margin) == ("baseline", 0.01)
    assert board.conclusion == "Keep relu: nothing tried gains as much as one point."
    assert places.rows[0].verdict == "equivalent" and "within one point of each other" in places.rows[0].sentence


def test_a_margin_of_ones_own():
    assert analysed({"gated@late": 0.72})[1]["gated@late"].verdict == "better"
    assert analysed({"gated@late": 0.72}, margin=0.1)[1]["gated@late"].verdict == "equivalent"


@pytest.mark.parametrize(("of_gated", "recommended"), [(0.801, "gelu@all"), (0.9, "gated@all")])
def test_of_winners_that_cannot_be_told_apart_the_simplest_is_taken(of_gated, recommended):
    scores = {"gelu@all": 0.8, "gated@all": of_gated}
    *_, plan = analysed(scores, activations=["gated", "gelu"], placements=["all"])
    for trial in plan.trials.values():
        trial.result["parameters"] = 100 + 10 * (trial.arm == "gated@all")
    board = report_of(plan).leaderboard
    assert board.recommendation.arm == board.rows[0].arm == recommended
    assert board.recommendation.extra_parameters == 10 * (recommended == "gated@all")


@pytest.mark.parametrize(("frozen", "verdict"), [(0.7, "better"), (0.9, "equivalent")])
def test_a_winning_learned_activation_can_be_trained_frozen_too(frozen, verdict):
    board, rows, _, plan = analysed({"gated@late": 0.9, "gated@late, frozen": frozen}, frozen_control=True)
    (learning,) = board.learning
    assert (learning.arm, learning.verdict, len(rows)) == ("gated@late", verdict, 3)
    assert "'learn': False" in learning.adapt and learning.sentence in board.notes
    assert plan.progress()["total"] == plan.progress()["finished"] == 20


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
    assert board.provisional and all(row.provisional for row in board.rows) and board.recommendation.arm is None
    values = [value for row in board.rows for value in row.model_dump().values() if isinstance(value, float)]
    assert all(map(math.isfinite, values))


def test_notes_flag_an_edge_winner_and_shapes_that_stood_still():
    training = {"lr": {"low": 0.1, "high": 0.9, "step": 0.2}}
    *_, plan = analysed(lambda trial: trial.params["lr"], training=training, search={"sampler": "grid"})
    for trial in plan.trials.values():
        trial.result["movement"] = {"gated@late": 0.001, "gated@early": 0.2}.get(trial.arm)
    rows = report_of(plan).leaderboard.rows
    assert [(row.at_edge, row.barely_moved) for row in rows] == [(["lr"], False), (["lr"], False), (["lr"], True)]


def test_a_single_test_example_is_blamed_and_not_the_seeds():
    plan = play(Plan("s", designed()), lambda trial: 0.7)
    for trial in plan.trials.values():
        trial.result["examples"] = pack(unpack(trial.result["examples"])[:1])
    (note,) = report_of(plan).leaderboard.rows[1].notes
    assert "single example" in note


def test_importances_find_the_setting_that_matters():
    training = {"lr": {"low": 0.1, "high": 0.9}, "momentum": {"low": 0.1, "high": 0.9}}
    budget = {"trials_per_arm": 40, "sampler": "random"}
    *_, plan = analysed(lambda trial: trial.params["lr"], activations=[], training=training, search=budget)
    importances = search(plan).arms[0].importances
    assert importances["lr"] > 2 * importances["momentum"]

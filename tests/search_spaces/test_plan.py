import math

import pytest
from studies import designed, play, rebuilt

from actune.errors import InvalidStudy, SettingError
from search_spaces.design import Design
from search_spaces.metrics import METRICS
from search_spaces.outline import Frame
from search_spaces.plan import Plan
from search_spaces.pruning import Pruning
from search_spaces.selection import pareto_front
from search_spaces.standing import standing
from search_spaces.trials import Trial, TrialState, canonical

LR = {"low": 1e-3, "high": 1, "log": True}


def peak(trial):
    return 0.9 - 0.05 * math.log10(trial.params.get("lr", 0.05) / 0.05) ** 2


def tuned(sampler="tpe", pruner="asha", budget=12, training=None, **spec):
    search = {"sampler": sampler, "pruner": pruner, "trials_per_arm": budget, **spec.pop("search", {})}
    return Plan("s", designed(training=training or {"epochs": 9, "lr": LR}, search=search, **spec))


def tried(plan, arm, name="lr"):
    return [trial.params[name] for trial in plan.tuning[arm]]


def test_with_nothing_to_vary_there_is_no_tune_stage():
    plan = play(Plan("s", designed(seeds=3)), peak)
    assert {trial.stage for trial in plan.trials.values()} == {"confirm"}
    assert plan.progress()["finished"] == plan.progress()["total"] == 9


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc"])
def test_arms_share_budget_draws_and_seeds_and_confirm_on_fresh_ones(sampler):
    plan = tuned(sampler, activations=[{"name": "gated", "gate_cost": {"low": 0, "high": 1}}])
    total = plan.progress()["total"]
    play(plan, peak)
    assert len(plan.trials) == total == 3 * (12 + 2)
    assert tried(plan, "baseline")[:6] == tried(plan, "gated(gate_cost=0.0..1.0)@late")[:6]
    seeds = {stage: {t.seed for t in plan.trials.values() if t.stage == stage} for stage in ("tune", "confirm")}
    assert len(seeds["tune"]) == 1 and len(seeds["confirm"]) == 2 and not seeds["tune"] & seeds["confirm"]
    for entrant in plan.entrants():
        tuning = plan.tuning[entrant.arm.name]
        assert peak(plan.runs(entrant)[1]) == pytest.approx(max(map(peak, tuning)), abs=0.002)
        assert len(plan.runs(entrant)) == 2


def test_another_study_seed_shares_no_run():
    assert not set(designed(seed=0, seeds=1000).confirm_seeds) & set(designed(seed=1, seeds=1000).confirm_seeds)


@pytest.mark.parametrize("pruner", ["asha", "median"])
def test_pruning_is_within_an_arm_and_survives_a_restart(pruner):
    def score(trial):
        return peak(trial) * (1 if trial.arm == "baseline" else 0.3)

    whole = play(tuned(pruner=pruner), score)
    states = {arm: [trial.state for trial in trials] for arm, trials in whole.tuning.items()}
    beside_an_equal = play(tuned(pruner=pruner), lambda trial: peak(trial) * 0.3)
    assert states["gated@late"] == [trial.state for trial in beside_an_equal.tuning["gated@late"]]
    assert TrialState.PRUNED in states["baseline"]
    resumed = play(rebuilt(play(tuned(pruner=pruner), score, most=17)), score)
    assert list(resumed.trials.values()) == list(whole.trials.values())


def test_a_grid_runs_each_cell_once():
    training = {"lr": {"choices": [0.1, 0.2]}, "momentum": {"low": 0.7, "high": 0.9, "step": 0.1}}
    plan = play(tuned("grid", budget=None, training=training), peak)
    cells = [(trial.params["lr"], trial.params["momentum"]) for trial in plan.tuning["baseline"]]
    assert sorted(cells) == [(lr, momentum) for lr in (0.1, 0.2) for momentum in (0.7, 0.8, 0.9)]


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc"])
def test_no_suggestion_is_trained_twice(sampler):
    training = {"epochs": {"low": 1, "high": 15}, "lr": 0.05}
    plan = play(tuned(sampler, budget=50, activations=[], training=training), peak)
    assert sorted(tried(plan, "baseline", "epochs")) == list(range(1, 16))


VIT = {"name": "vit", "depth": 1, "width": {"choices": [8, 12, 16]}, "heads": {"choices": [8, 2, 4]}}


@pytest.mark.parametrize(("sampler", "budget", "tuned_per_arm"), [("tpe", 3, 3), ("qmc", 9, 8), ("grid", None, 8)])
def test_what_cannot_be_built_is_never_trained_and_costs_no_budget(sampler, budget, tuned_per_arm):
    plan = play(
        tuned(sampler, budget=budget, training={"epochs": 1, "lr": 0.05}, model=VIT, activations=["silu"], seed=10),
        peak,
    )
    for trials in plan.tuning.values():
        cells = {(trial.params["model.width"], trial.params["model.heads"]) for trial in trials}
        assert len(cells) == len(trials) == tuned_per_arm and (12, 8) not in cells
    assert rebuilt(plan).progress()["total"] == plan.progress()["finished"] == 2 * (tuned_per_arm + 2)


def test_a_choice_that_goes_with_nothing_is_refused():
    with pytest.raises(InvalidStudy, match="model.width: must be a multiple of `heads`"):
        designed(model=VIT | {"width": {"choices": [8, 9]}})


@pytest.mark.parametrize("further", [0, 1, 19, 21])  # in tuning, and in the new winners' confirm runs
def test_finished_results_stand_until_an_extension_has_replaced_them(further):
    def score(trial):
        return trial.params["lr"]

    before = play(tuned(budget=2, pruner="none", placements=["late"]), score)
    design = before.design.model_copy(update={"trials_per_arm": 12})
    extended = play(rebuilt(before, design), score, most=further)
    assert standing(extended).entrants() == before.entrants()
    assert standing(extended).progress() == before.progress()
    assert standing(play(extended, score)).entrants() == extended.entrants() != before.entrants()


def test_diverging_values_never_win_and_the_sampler_leaves_them():
    def score(trial):
        return None if trial.params["lr"] > 0.03 else peak(trial)

    plan = play(tuned(budget=40, activations=[]), score)
    assert 0.015 < plan.entrants()[0].params["lr"] <= 0.03
    assert sum(lr > 0.1 for lr in tried(plan, "baseline")[10:]) <= 4  # random search would try ten


def test_an_arm_that_always_diverges_is_not_confirmed():
    plan = play(tuned(), lambda trial: peak(trial) if trial.arm == "baseline" else None)
    assert plan.progress()["finished"] == plan.progress()["total"] == 3 * 12 + 2


def test_an_arm_is_confirmed_while_another_still_tunes():
    plan = tuned(budget=1, placements=["late"])
    straggler = plan.next()
    play(plan, peak)
    assert straggler.arm == "baseline"
    assert [trial.stage for trial in plan.trials.values()] == ["tune", "tune", "confirm", "confirm"]


def test_a_trial_that_was_cut_off_keeps_its_id():
    plan = tuned()
    cut = plan.next()
    cut.state = TrialState.RUNNING
    assert rebuilt(plan).next().id == cut.id


def test_more_seeds_train_only_what_is_new():
    plan = play(tuned(), peak)
    assert rebuilt(plan, plan.design.model_copy(update={"seeds": 5, "least_seeds": 5})).startable() == 3 * 3


SEARCH = {
    "mode": "search",
    "model": {"name": "mlp", "depth": {"low": 1, "high": 3}, "width": {"low": 8, "high": 64}},
    "activations": ["gelu", {"name": "gated", "label": "gated", "start": {"choices": ["half", "relu"]}}],
}


def test_a_search_chooses_each_site_and_its_conditional_settings():
    def score(trial):
        return peak(trial) - 0.2 * (trial.params.get("site.1", "gated") != "gated")

    plan = play(tuned(budget=30, **SEARCH), score)
    searched = plan.tuning["search"]
    assert len({canonical(trial.params) for trial in searched}) == len(plan.tuning["baseline"]) == 30
    assert {trial.params["site.1"] for trial in searched} == {"relu", "gelu", "gated"}
    for params in (trial.params for trial in searched):
        assert ("site.3" in params) == (params["model.depth"] == 3)
        assert ("site.1.gated.start" in params) == (params["site.1"] == "gated")
    _, *finalists = plan.entrants()
    assert [(entrant.params["site.1"], len(plan.runs(entrant))) for entrant in finalists] == [("gated", 2)] * 3


def test_several_objectives_send_the_pareto_front_to_be_confirmed():
    plan = tuned(budget=20, search={"objectives": ["accuracy", "parameters"]}, **SEARCH)
    play(plan, lambda trial: peak(trial) * trial.params["model.width"] / 64)
    assert not any(plan.pauses(trial) for trial in plan.trials.values())
    front = pareto_front(plan.tuning["search"], plan.design.metric, plan.design.objectives)
    for trial in plan.tuning["search"]:
        size, accuracy = trial.result["parameters"], trial.curves["val_accuracy"][-1]
        beaten = any(
            o.result["parameters"] <= size and o.curves["val_accuracy"][-1] > accuracy for o in plan.tuning["search"]
        )
        assert (trial in front) != beaten
    scores = {canonical(trial.params): trial.curves["val_accuracy"][-1] for trial in front}
    first, middle, last = (scores[canonical(entrant.params)] for entrant in plan.entrants()[1:])
    assert max(scores.values()) == first > middle > last > 0.45 > min(scores.values())  # none that is nearly useless


def test_a_search_by_block():
    design = designed(mode="search", model={"name": "vgg", "blocks": [2, 1], "head": 8}, search={"per": "block"})
    assert design.groups == [[1, 2], [3], [4]]
    assert design.budget(design.arms[1]) == 2**3


def test_a_search_of_a_varying_model_is_read_without_the_models_code(monkeypatch):
    def missing(*_):
        raise SettingError("unknown model")

    model = {"name": "mlp", "depth": {"low": 1, "high": 3}}
    plan = tuned("random", "none", 6, mode="search", model=model, activations=["gelu"], seeds=2)
    play(plan, peak)
    arm, trials = plan.design.arms[1], list(plan.trials.values())
    stored = Design(**plan.design.model_dump())
    monkeypatch.setattr(Frame, "sites", missing)
    searched = [trial.params for trial in trials if trial.arm == arm.name]
    assert len(searched) == stored.budget(arm) == 6
    assert [len(stored.configure(arm, params)[0]["changes"]) for params in searched] == [
        params["model.depth"] for params in searched
    ]


def test_a_trial_within_noise_of_the_leader_is_not_pruned():
    def pruned(*accuracies):
        pruning = Pruning("asha", METRICS["accuracy"], [])
        trials = [
            Trial(id=str(n), number=n, arm="a", stage="tune", seed=0, params={}, curves={"val_accuracy": [accuracy]})
            for n, accuracy in enumerate(accuracies)
        ]
        return [pruning.should_prune(trial, 9) for trial in trials]

    assert pruned(0.50, 0.46, 0.40) == [False, False, True]
    assert pruned(0.99, 0.98, 0.95) == [False, False, True]
    assert pruned(*[0.5] * 40, 0.46)[-1]

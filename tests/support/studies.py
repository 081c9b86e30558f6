"""Studies for tests: small specs, and a plan played out with made-up scores."""

import copy

import numpy as np

from search_spaces.arms import design_study
from search_spaces.example_scores import pack
from search_spaces.metrics import METRICS
from search_spaces.outline import Frame, Outline
from search_spaces.plan import Plan
from search_spaces.spec import Spec, validate
from search_spaces.trials import TrialState

TINY = {
    "dataset": "digits",
    "model": {"name": "mlp", "depth": 2, "width": 32},
    "activations": ["gated"],
    "training": {"epochs": 2},
    "seeds": 2,
}
EXAMPLES = 400


def slow(seconds, **changes):
    """A study whose every trial takes about `seconds`: 9 steps an epoch, through two slow sites."""
    epochs = max(2, round(seconds))
    baseline = {"name": "faulty", "seconds": seconds / epochs / 18}
    model = {"name": "mlp", "depth": 2, "width": 32, "dropout": 0.1}
    training = {"epochs": epochs, "augment": "crop"}
    return {**TINY, "model": model, "baseline": baseline, "activations": [], "training": training, **changes}


def designed(shape=(1, 8, 8), **spec):
    metric, losses = METRICS[spec.get("metric", "accuracy")], ("cross_entropy", "squared_error")
    outline = Outline(task="classification", metric=metric, frame=Frame(shape, 10), losses=losses)
    return design_study(validate(Spec, {**TINY, **spec}), outline)


def play(plan, score, most=None):
    """Run trials one at a time. `score(trial)` is the final accuracy, or None to diverge."""
    count = 0
    while count != most and (trial := plan.next()):
        count += 1
        final, epochs = score(trial), plan.design.configure(plan.arm_of(trial), trial.params)[1]["epochs"]
        pauses, state = plan.pauses(trial), TrialState.DIVERGED if final is None else TrialState.COMPLETED
        for epoch in range(1, epochs + 1 if final is not None else 0):
            curve = [final * done / epochs for done in range(1, epoch + 1)]
            trial.curves = {"val_accuracy": curve, "val_loss": [1 - a for a in curve], "train_loss": curve}
            if epoch in pauses and plan.should_prune(trial):
                state = TrialState.PRUNED
                break
        if state == TrialState.COMPLETED:
            trial.train_seconds = 1.0
            trial.result = {"parameters": trial.params.get("model.width", 1), "latency_ms": 1.0, "site_count": 0}
        if state == TrialState.COMPLETED and trial.stage == "confirm":
            correct = np.random.default_rng(trial.seed).random(EXAMPLES) < final
            trial.result |= {
                "test_accuracy": correct.mean(),
                "examples": pack(correct),
            }
        plan.finish(trial, state)
    return plan


def rebuilt(plan, design=None):
    return Plan(plan.study, design or plan.design, copy.deepcopy(list(plan.trials.values())))

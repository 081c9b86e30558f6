"""Studies for tests: small specs, and a plan played out with made-up scores."""

import copy
import random
from types import SimpleNamespace

import numpy as np

from search_spaces.arms import design_study
from search_spaces.example_scores import pack
from search_spaces.metrics import METRICS
from search_spaces.outline import Frame, Outline
from search_spaces.plan import Plan
from search_spaces.spec import Spec, validate
from search_spaces.trials import TrialState
from service.analysis.report import Report

TINY = {
    "dataset": "digits",
    "model": {"name": "mlp", "depth": 2, "width": 32},
    "activations": ["gated"],
    "training": {"epochs": 2, "lr": 0.05},
    "seeds": 2,
    "folds": 1,
}
EXAMPLES = 400


def slow(seconds, **changes):
    """A study whose every trial takes about `seconds`: 9 steps an epoch, through two slow sites."""
    epochs = max(2, round(seconds))
    baseline = {"name": "faulty", "seconds": seconds / epochs / 18}
    model = {"name": "mlp", "depth": 2, "width": 32, "dropout": 0.1}
    training = {"epochs": epochs, "augment": "crop", "lr": 0.05}
    return {**TINY, "model": model, "baseline": baseline, "activations": [], "training": training, **changes}


def designed(shape=(1, 8, 8), **spec):
    metric, losses = METRICS[spec.get("metric", "accuracy")], ("cross_entropy", "squared_error")
    outline = Outline(
        task="classification", metric=metric, frame=Frame(shape, 10), folds=spec.get("folds", 1), losses=losses
    )
    return design_study(validate(Spec, {**TINY, **spec}), outline)


def _train(plan, trial, final):
    epochs, pauses = plan.design.epochs(trial.params), plan.pauses(trial)
    if final is None:
        return TrialState.DIVERGED
    for epoch in range(1, epochs + 1):
        curve = [final * done / epochs for done in range(1, epoch + 1)]
        trial.curves = {"val_accuracy": curve, "val_loss": [1 - a for a in curve], "train_loss": curve}
        if epoch in pauses and plan.should_prune(trial):
            return TrialState.PRUNED
    trial.train_seconds = 1.0
    trial.result = {"parameters": trial.params.get("model.width", 1), "latency_ms": 1.0, "site_count": 0}
    if trial.stage == "confirm":
        correct = np.random.default_rng(trial.seed).random(EXAMPLES) < final
        trial.result |= {"test_accuracy": correct.mean(), "examples": pack(correct)}
    return TrialState.COMPLETED


def play(plan, score, most=None, at_once=1):
    """Run trials, of which those under way end in any order. `score(trial)` is the accuracy, or None to diverge."""
    count, running, order = 0, [], random.Random(0)
    while count != most:
        while len(running) < at_once and (trial := plan.next()):
            running.append(trial)
        if not running:
            break
        trial = running.pop(order.randrange(len(running)))
        plan.finish(trial, _train(plan, trial, score(trial)))
        count += 1
    return plan


def rebuilt(plan, design=None):
    return Plan(plan.study, design or plan.design, copy.deepcopy(list(plan.trials.values())))


def report_of(plan, state="completed"):
    design, progress = plan.design.model_dump(), {"seconds": len(plan.trials) / 2}
    fields = {"execution": {}, "extensions": [], "reason": None, "progress": progress}
    return Report(SimpleNamespace(id="s", name="", state=state, design=design, **fields), list(plan.trials.values()))

"""The validation accuracy that pruning costs an arm with the default eight trials, and the epochs that it saves.

python benchmarks/pruning.py {mnist1d,fashion_mnist}

Sixty settings are trained to the end. Random sets of eight are then replayed through the pruner.
"""

import argparse
import copy
import random

import numpy as np
from in_process import Study
from search import DATASETS
from timing import print_header, print_row

from search_spaces.metrics import METRICS
from search_spaces.pruning import Pruning, rungs
from search_spaces.trials import TrialState

ACCURACY = METRICS["accuracy"]
SETTINGS, TRIALS, REPEATS, EPOCHS = 60, 8, 300, 18
TRAINING = {
    "epochs": EPOCHS,
    "lr": {"low": 0.01, "high": 0.5, "log": True},
    "weight_decay": {"low": 1e-5, "high": 1e-2, "log": True},
}


def replay(pruner, trials):
    """The accuracy lost, and the share of the epochs that was run."""
    pruning, kept, spent = Pruning(pruner, ACCURACY, []), [0], 0
    for whole in trials:
        trial = copy.copy(whole)
        for epoch in (*rungs(EPOCHS), EPOCHS):
            trial.curves = {"val_accuracy": whole.validation(ACCURACY)[:epoch]}
            if pruning.should_prune(trial, EPOCHS):
                trial.state = TrialState.PRUNED
                break
        pruning.finish(trial)
        spent += len(trial.validation(ACCURACY))
        kept += trial.validation(ACCURACY)[-1:] * (trial.state == TrialState.COMPLETED)
    best = max((t.validation(ACCURACY)[-1] for t in trials if t.state == TrialState.COMPLETED), default=0)
    return best - max(kept), spent / sum(trial.epochs for trial in trials)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", choices=DATASETS)
    name = parser.parse_args().dataset
    dataset, search = {"name": name, **DATASETS[name]}, {"sampler": "qmc", "pruner": "none", "trials_per_arm": SETTINGS}
    spec = {"dataset": dataset, "model": "mlp", "activations": [], "training": TRAINING, "search": search}
    study = Study(spec | {"folds": 1})
    plan = study.plan
    for _ in range(SETTINGS):
        plan.finish(trial := plan.next(), study.train(trial))
    print_header("pruner", "points lost", "at the 95th percentile", "share of epochs")
    for pruner in ("asha", "median"):
        draws = (random.Random(seed).sample(plan.tuning["baseline"], TRIALS) for seed in range(REPEATS))
        lost, share = np.array([replay(pruner, trials) for trials in draws]).T
        print_row(pruner, f"{lost.mean() * 100:.2f}", f"{np.percentile(lost, 95) * 100:.2f}", f"{share.mean():.2f}")


if __name__ == "__main__":
    main()

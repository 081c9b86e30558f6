"""The share of random search's training epochs that Actune's search needs to reach its final accuracy.

python benchmarks/search.py {mnist1d,fashion_mnist} [--repeats N] [--ways tpe+asha tpe+median ...]

One arm's tune stage, trial after trial, without Ray. Only a trial that ran to its end counts as a result.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from in_process import Study
from timing import print_header, print_row

from search_spaces.trials import TrialState

DATASETS = {"mnist1d": {}, "fashion_mnist": {"train_size": 2000, "val_size": 1000}}
RANDOM_TRIALS, EPOCHS = 48, 18
BUDGET = RANDOM_TRIALS * EPOCHS
SPACE = {
    "model": {"name": "mlp", "depth": {"low": 1, "high": 5}, "width": {"low": 16, "high": 256, "log": True}},
    "training": {
        "epochs": EPOCHS,
        "lr": {"low": 1e-3, "high": 1, "log": True},
        "weight_decay": {"low": 1e-6, "high": 0.1, "log": True},
        "momentum": {"low": 0.5, "high": 0.99},
    },
}


def best_by_epoch(dataset, way, seed, budget):
    """The best final validation accuracy known after each number of epochs, up to `budget`."""
    sampler, pruner = way.split("+")
    search = {"sampler": sampler, "pruner": pruner, "trials_per_arm": BUDGET}
    study = Study({"dataset": dataset, "activations": [], "search": search, "seed": seed, "folds": 1, **SPACE})
    best, spent = np.zeros(budget + 1), 0
    while spent < budget:
        state = study.train(trial := study.plan.next())
        study.plan.finish(trial, state)
        spent += trial.epochs + (state == TrialState.DIVERGED)
        if state == TrialState.COMPLETED:
            best[spent:] = best[spent:].clip(trial.curves["val_accuracy"][-1])
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", choices=DATASETS)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--ways", nargs="+", default=["tpe+asha"])
    args = parser.parse_args()
    dataset, budgets = {"name": args.dataset, **DATASETS[args.dataset]}, dict.fromkeys(args.ways, BUDGET // 2)
    print_header("search", "% after a third", "% after half", "% at the end", "share of epochs to random's end")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        runs = {
            way: [pool.submit(best_by_epoch, dataset, way, seed, budget) for seed in range(args.repeats)]
            for way, budget in ({"random+none": BUDGET} | budgets).items()
        }
        goal = None
        for way, futures in runs.items():
            curves = np.stack([future.result() for future in futures])
            mean, spread = curves.mean(0), curves.std(0, ddof=1)
            goal = goal or mean[-1]
            marks = (BUDGET // 3, BUDGET // 2, BUDGET)
            cells = (f"{mean[n] * 100:.2f} (sd {spread[n] * 100:.2f})" if n < len(mean) else "" for n in marks)
            reached = np.flatnonzero(mean >= goal)
            print_row(way, *cells, f"{reached[0] / BUDGET:.2f}" if len(reached) else "over 0.5")


if __name__ == "__main__":
    main()

"""A whole study several ways on the same cores, from command start to leaderboard.

python benchmarks/study.py [WORKLOAD ...] [--images DATASET] [--table DATASET] [--ways WAY ...] [--seeds N]

The scripts read one .npz file, written beforehand. So does Actune, for images and MNIST-1D's first workload; otherwise
it decodes the data itself. It starts from an empty home: `cold` has to compile its kernels, and `warm` finds them.

`settled` is a default study, and needs `--ways cold careful`. The script then tries as many learning rates for each arm
as Actune has tune trials, and gives every arm as many seeds as Actune's last one needed.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from split_file import write_splits
from timing import machine, print_header, print_row

from search_spaces import ladder, presets
from search_spaces.document import parse_value
from search_spaces.training import completed
from service.dispatch.embedded import LOCAL_RAY
from service.store.database import Database
from service.store.trials import TrialStore
from service.submission import check

ADAPTIVE = ["fractional_relu", "fractional_softplus", "gated"]
COMMON = {"activations": ADAPTIVE, "placements": ["early", "late"], "seeds": 3}
IMAGES = {"batch_size": 128, "lr": 0.05, "augment": "crop_flip"}
WORKLOADS = {
    "vgg": ({"train_size": 8000, "test_size": 2000}, {"model": "vgg", "training": {**IMAGES, "epochs": 3}}),
    "resnet20": ({"train_size": 4000, "test_size": 2000}, {"model": "resnet20", "training": {**IMAGES, "epochs": 2}}),
    "mlp": (
        {"name": "mnist1d"},
        {
            "model": "mlp",
            "activations": [*ADAPTIVE, "fractional_tanh"],
            "placements": ["all"],
            "training": {"batch_size": 128, "lr": 0.05, "epochs": 10},
            "seeds": 40,
        },
    ),
}
BRIEF = {"placements": ["all"], "seeds": 10, "folds": 1}
OTHER_TASKS = {
    "regression": BRIEF | {"task": "regression", "model": "mlp", "training": {"lr": 0.003}, "seeds": 20},
    "language": BRIEF | {"dataset": "python_reference", "training": {"lr": 0.003, "steps": 200}, "seeds": 3},
    "field": BRIEF | {"dataset": "photo", "training": {"lr": 0.01, "steps": 500}, "seeds": 5},
    "settled": presets.load("demo") | {"seeds": {}},
}
WAYS = ("tutorial", "careful", "cold", "warm")


class Outcome(NamedTuple):
    seconds: float
    scores: dict  # each arm's, on the test split: accuracies, or else losses
    training: float | None = None  # the share of all the cores' time that went to epochs


def timed(command, folder, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ACTUNE_")}
    start = time.perf_counter()
    ended = subprocess.run(command, cwd=folder, env=inherited | LOCAL_RAY | environment, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(ended.stderr[-3000:])
    return time.perf_counter() - start, ended.stdout


def by_script(style, study):
    here = Path(__file__).resolve().parent
    with tempfile.TemporaryDirectory() as ray_folder:
        environment = {"PYTHONPATH": str(here), "RAY_TMPDIR": ray_folder, "RAY_AUTH_TOKEN": os.urandom(32).hex()}
        seconds, _ = timed([sys.executable, here / "hand_written.py", style, study], study.parent, **environment)
    return Outcome(seconds, json.loads(study.with_name(f"{style}.json").read_text()))


def by_actune(cache, study):
    home = study.with_name(cache)
    if cache == "warm":
        shutil.copytree(study.with_name("cold") / "kernels", home / "kernels")
    command = [Path(sys.executable).with_name("actune"), "run", study, "--json"]
    seconds, board = timed(command, study.parent, ACTUNE_HOME=str(home))
    scores, trials = {}, TrialStore(Database(f"sqlite:///{home}/actune.db")).of(json.loads(board)["study"])
    for trial in (trial for trial in trials if "test_loss" in trial.result):
        scores.setdefault(trial.arm, []).append(trial.result.get("test_accuracy", trial.result["test_loss"]))
    return Outcome(seconds, scores, sum(trial.train_seconds or 0 for trial in trials) / (seconds * os.cpu_count()))


def spec_of(name, args, data):
    if name in OTHER_TASKS:
        return COMMON | {"dataset": args.table} | OTHER_TASKS[name]
    dataset, settings = WORKLOADS[name]
    write_splits(dataset if "name" in dataset else args.images | dataset, data)
    return COMMON | settings | {"dataset": {"name": "npz", "path": str(data)}}


def for_a_script(spec, data, so_far):
    """The same study, with all that Actune takes by default spelled out."""
    checked = check(spec, {}, [Path.cwd()])
    design = checked.design
    if not data.exists():
        write_splits(checked.sources.dataset, data, checked.sources.reading)
    study = spec | {"dataset": {"path": str(data)}, "model": design.arms[0].model, "outputs": design.outputs}
    if isinstance(span := design.training["lr"], dict):
        study["rates"] = np.geomspace(span["low"], span["high"], ladder.TRIALS).tolist()
        study["seeds"] = max(map(len, so_far["cold"].scores.values()))
    return study | {"training": completed(design.training)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--images", type=parse_value, default={"name": "cifar10"}, help="a data set, as in a study")
    parser.add_argument("--table", type=parse_value, default={"name": "diabetes"}, help="for regression")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--seeds", type=int, help="in place of the workload's own")
    args = parser.parse_args()
    print(machine())
    for name in args.workloads:
        with tempfile.TemporaryDirectory() as folder:
            study, data, runs = Path(folder, "study.json"), Path(folder, "data.npz"), {}
            spec = spec_of(name, args, data) | ({"seeds": args.seeds} if args.seeds else {})
            for way in args.ways:
                is_script = way in WAYS[:2]
                study.write_text(json.dumps(for_a_script(spec, data, runs) if is_script else spec))
                runs[way] = (by_script if is_script else by_actune)(way, study)
        print_header(name, *runs)
        print_row("seconds", *(f"{run.seconds:.1f}" for run in runs.values()))
        print_row("share spent training", *(f"{run.training:.3f}" if run.training else "" for run in runs.values()))
        for way in (way for way in WAYS[:2] if way in runs):
            print_row(f"speed over {way}", *(f"{runs[way].seconds / run.seconds:.2f}" for run in runs.values()))
        for arm in runs[args.ways[-1]].scores:
            each = (run.scores[arm] for run in runs.values())
            print_row(f"{arm} (sd)", *(f"{statistics.mean(s):.3f} ({statistics.stdev(s):.3f})" for s in each))


if __name__ == "__main__":
    main()

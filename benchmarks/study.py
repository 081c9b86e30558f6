"""A whole study three ways on the same cores, from command start to leaderboard.

python benchmarks/study.py [vgg resnet20 mlp] [--images DATASET] [--ways tutorial careful cold warm] [--seeds N]

All read one .npz file, written beforehand. Actune starts from an empty home, with no stored result or decoded
data: `cold` has to compile its kernels, and `warm` finds them compiled.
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

from split_file import write_splits
from timing import machine, print_header, print_row

from search_spaces.document import parse_value
from service.dispatch.embedded import LOCAL_RAY
from service.store.database import Database
from service.store.trials import TrialStore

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
WAYS = ("tutorial", "careful", "cold", "warm")


class Outcome(NamedTuple):
    seconds: float
    scores: dict  # each arm's test accuracies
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
    for trial in trials:
        scores.setdefault(trial.arm, []).append(trial.result["test_accuracy"])
    return Outcome(seconds, scores, sum(trial.train_seconds for trial in trials) / (seconds * os.cpu_count()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--images", type=parse_value, default={"name": "cifar10"}, help="a data set, as in a study")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--seeds", type=int, help="in place of the workload's own")
    args = parser.parse_args()
    print(machine())
    for name in args.workloads:
        dataset, settings = WORKLOADS[name]
        settings |= {"seeds": args.seeds} if args.seeds else {}
        with tempfile.TemporaryDirectory() as folder:
            study, data = Path(folder, "study.json"), Path(folder, "data.npz")
            write_splits(dataset if "name" in dataset else args.images | dataset, data)
            study.write_text(json.dumps(COMMON | settings | {"dataset": {"name": "npz", "path": str(data)}}))
            runs = {way: (by_script if way in WAYS[:2] else by_actune)(way, study) for way in args.ways}
        print_header(name, *runs)
        print_row("seconds", *(f"{run.seconds:.1f}" for run in runs.values()))
        print_row("share spent training", *(f"{run.training:.3f}" if run.training else "" for run in runs.values()))
        for way in (way for way in WAYS[:2] if way in runs):
            print_row(f"speed over {way}", *(f"{runs[way].seconds / run.seconds:.2f}" for run in runs.values()))
        for arm in runs[args.ways[-1]].scores:
            each = (run.scores[arm] for run in runs.values())
            print_row(
                f"{arm}, % (sd)", *(f"{statistics.mean(s) * 100:.1f} ({statistics.stdev(s) * 100:.1f})" for s in each)
            )


if __name__ == "__main__":
    main()

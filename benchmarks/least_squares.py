"""The test RMSE of a regression study, beside that of least squares on the same folds.

python benchmarks/least_squares.py TABLE TARGET [TARGET ...] [--training '{batch_size: 32}']

Least squares gets the features that the networks get. It has nothing to tune, so it is also fitted with the
validation rows added.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LinearRegression
from timing import print_header, print_row

from search_spaces.document import parse_value
from workers.batches import Data
from workers.datasets.cache import Request


def examples(data, splits):
    batches = [batch for name in splits for batch in data.in_order(name)]
    return [torch.cat(part).double().numpy() for part in zip(*batches, strict=True)]


def least_squares(folds, splits):
    errors = []
    for data in folds:
        fitted = LinearRegression().fit(*examples(data, splits))
        inputs, targets = examples(data, ["test"])
        errors.append(np.sqrt(np.square(fitted.predict(inputs) - targets).mean()))
    return np.mean(errors)


def leaderboard(study):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study.json")
        file.write_text(json.dumps(study))
        return json.loads(subprocess.check_output([Path(sys.executable).with_name("actune"), "run", file, "--json"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--training", type=parse_value, default={})
    args = parser.parse_args()
    dataset = {"name": "table", "path": str(args.table.resolve()), "target": args.targets}
    prepared = Request(dataset, confined=False, reading={"task": "regression", "folds": "auto"}).prepare()
    folds = [Data(prepared, torch.device("cpu"), fold) for fold in range(prepared.folds)]
    board = leaderboard({"task": "regression", "dataset": dataset, "training": args.training})

    print(f"Rows: {prepared.sizes}")
    print_header("model", "test RMSE")
    print_row("least squares", f"{least_squares(folds, ['train']):.4g}")
    print_row("least squares, with the validation rows", f"{least_squares(folds, ['train', 'val']):.4g}")
    for row in board["rows"]:
        print_row(f"{row['rank']}. {row['arm']}", f"{row['test_score']:.4g}" if row["runs"] else row["verdict"])


if __name__ == "__main__":
    main()

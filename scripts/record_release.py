"""Runs small studies on a release, and keeps what it stored for tests/service/test_released.py.

python scripts/record_release.py CHECKOUT tests/released/NAME

Later code must open these files as they are, so record each release once and never edit the result.
"""

import contextlib
import json
import shutil
import sqlite3
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT, TARGET = (Path(argument).resolve() for argument in sys.argv[1:])
sys.path[:0] = [str(CHECKOUT), str(Path(__file__).parents[1] / "tests/support")]

import numpy as np  # noqa: E402
import pandas  # noqa: E402
import torch  # noqa: E402
from processes import Server, eventually  # noqa: E402

import actune  # noqa: E402

RATES = {"low": 0.02, "high": 0.3, "log": True}
TUNED = {
    "name": "tuned",
    "dataset": "digits",
    "model": {"name": "vgg", "blocks": [1, 1], "width": 4},
    "activations": ["gated"],
    "placements": ["early", "late"],
    "training": {"epochs": 3, "lr": RATES},
    "search": {"trials_per_arm": 4},
    "seeds": 2,
    "precision": "fp32",
}
SEARCH = {
    "name": "search",
    "mode": "search",
    "dataset": "five_classes",
    "model": {"name": "mlp", "depth": 2, "width": {"low": 4, "high": 16}},
    "activations": ["gelu", "fractional_softplus"],
    "training": {"epochs": 2, "lr": RATES},
    "search": {"trials_per_arm": 5, "objectives": ["accuracy", "parameters"], "top": 2},
    "seeds": 2,
}
# Batches of two make a trial last long enough to be paused, with few epochs to store.
ON_A_TABLE = {
    "model": {"name": "mlp", "depth": 4, "width": 8, "dropout": 0.1},
    "activations": ["fractional_relu"],
    "placements": ["late"],
    "training": {"epochs": 40, "batch_size": 2, "lr": 0.005},
    "seeds": 3,
}
FINISHED_AT_THE_PAUSE = 4
CHECKPOINT_SECONDS = 10


def write_tables(folder):
    """Numbers, categories and gaps. The second file is sorted by class and numbers its rows."""
    random, rows = np.random.default_rng(0), 1000
    height, rain = random.normal(40, 12, rows).round(1), random.gamma(4, 5, rows).round(1)
    soil = random.choice(["clay", "loam", "sand"], rows)
    vigour = height / 12 + rain / 10 + (soil == "loam") + random.normal(0, 0.5, rows)
    crop = pandas.cut(vigour, [-np.inf, 5, 6.3, np.inf], labels=["poor", "fair", "good"])
    table = pandas.DataFrame({"height": height, "rain": rain, "soil": soil, "crop": crop})
    table.loc[::13, "rain"] = None
    table.loc[::29, "soil"] = None
    table.to_csv(folder / "plots.csv", index=False)
    numbered = table.sort_values("crop", kind="stable")
    numbered.insert(0, "Id", range(1, rows + 1))
    numbered.to_csv(folder / "numbered.csv", index=False)


def paused(server, name, path):
    """A study with finished trials, one trial cut off after a checkpoint, and one not begun."""
    dataset = {"name": "table", "path": path, "target": "crop"}
    study = server.client.submit({**ON_A_TABLE, "name": name, "dataset": dataset})
    eventually(lambda: study.refresh().document["progress"]["finished"] == FINISHED_AT_THE_PAUSE, seconds=300)
    time.sleep(0.5)
    workers = server.family("ray::")
    for worker in workers:  # held still, the trial becomes due for a checkpoint without ending
        worker.suspend()
    time.sleep(CHECKPOINT_SECONDS)
    for worker in workers:
        worker.resume()
    folder = server.home / "studies" / study.id
    eventually(lambda: list(folder.glob("*.checkpoint")), seconds=10)
    study.pause()
    eventually(lambda: not server.family("service.dispatch.driver"))
    assert study.refresh().document["progress"]["finished"] == FINISHED_AT_THE_PAUSE
    return study


def documents(study):
    found = {name: study.get(name) for name in ("leaderboard", "placement", "search", "curves")}
    trials = list(study.client.items(f"/studies/{study.id}/trials"))
    return {"study": study.refresh().document, "trials": trials, **found}


def predictions(storage):
    """Each model file's outputs, for inputs spread like its data."""
    for path in sorted(storage.glob("*/*.safetensors")):
        model = actune.load(path)
        noise = torch.randn(3, *model.shape, generator=torch.Generator().manual_seed(0))
        inputs = (model.normaliser.mean + noise / model.normaliser.scale.clamp(min=0.01)).round()
        with torch.no_grad():
            logits = model(inputs)
        yield {
            "file": path.relative_to(storage).as_posix(),
            "inputs": inputs.tolist(),
            "logits": logits.tolist(),
            "classes": model.predict(inputs),
        }


def dump(database):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.execute("DELETE FROM tokens")
        return "\n".join(connection.iterdump()) + "\n"


def write_json(path, content):
    path.write_text(json.dumps(content) + "\n")


def main(folder):
    # Without the file and the variable, the dashboard of the first release asks outside addresses.
    (folder / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    environment = {"HOME": folder, "RAY_USAGE_STATS_REPORT_URL": "none", "PYTHONPATH": CHECKOUT, "ACTUNE_CPUS": 1}
    with Server(folder, guarded=False, **environment) as server:
        write_tables(server.data)
        tuned = server.client.submit(TUNED).wait(progress=False)
        tuned.extend(seeds=3, activations=["fractional_tanh"], placements=["late"]).wait(progress=False)
        search = server.client.submit(SEARCH).wait(progress=False)
        studies = [tuned, search, paused(server, "paused", "plots.csv"), paused(server, "numbered", "numbered.csv")]
        recorded = {study.document["name"]: documents(study) for study in studies}
    shutil.copytree(server.data, TARGET / "data")
    shutil.copytree(server.home / "studies", TARGET / "studies")
    (TARGET / "database.sql").write_text(dump(server.home / "actune.db"))
    write_json(TARGET / "documents.json", recorded)
    write_json(TARGET / "predictions.json", list(predictions(TARGET / "studies")))


if __name__ == "__main__":
    assert Path(actune.__file__).is_relative_to(CHECKOUT), f"{CHECKOUT} is not a checkout of Actune"
    assert not TARGET.exists(), f"{TARGET} is already recorded"
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))

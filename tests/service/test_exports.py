import csv
import io
import json
import struct
import zipfile

import numpy as np
import optuna
import pytest
import torch
from optuna.distributions import CategoricalDistribution, FloatDistribution
from pyarrow import parquet
from studies import TINY
from tensorboardX.proto.event_pb2 import Event

import actune
from actune.errors import DataError, NotFound
from service.exports.optuna_rows import fill


@pytest.fixture
def export(finished, tmp_path):
    return lambda format: finished.export(format, tmp_path / format)


def assert_provenance(record, study):
    assert record["spec"] == study.document["spec"] and record["seeds"] == [1, 2, 3] and record["precision"] == "fp32"
    assert record["fingerprint"] == study.document["execution"]["data"]["fingerprint"]
    assert record["hardware"] and torch.__version__.startswith(record["versions"]["torch"])


def test_csv_has_every_row_and_no_formula(server, finished):
    rows = list(
        csv.DictReader(io.StringIO(server.http.get(f"/api/v1/studies/{finished.id}/leaderboard?format=csv").text))
    )
    assert [float(row["test_accuracy"] or "nan") for row in rows] == pytest.approx(
        list(finished.leaderboard().test_accuracy), nan_ok=True
    )
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]
    assert_provenance(rows[0] | {name: json.loads(rows[0][name]) for name in ("spec", "seeds", "versions")}, finished)


def test_markdown_and_latex_keep_text_as_text(export, finished):
    prose, record, _ = export("markdown").read_text().split("```")
    table = [line.replace(r"\|", "") for line in prose.splitlines() if line.startswith("|")]
    assert len(table) == 12 and {line.count("|") for line in table} == {10} and " <img" not in prose
    assert_provenance(json.loads(record.removeprefix("json")), finished)
    comment, *latex = export("latex").read_text().splitlines()
    assert r"\textbackslash{}input\{x\}\_\%" in "".join(latex) and r"\input" not in "".join(latex)
    assert_provenance(json.loads(comment[1:]), finished)


def test_parquet(export, finished):
    trials, curves = (parquet.read_table(export(name)) for name in ("trials", "curves"))
    assert trials["params.lr"].to_pylist() == [params["lr"] for params in finished.trials().params]
    assert len(curves) == finished.trials().epochs.sum()
    assert_provenance(json.loads(curves.schema.metadata[b"actune"]), finished)


def test_optuna_opens_the_database(export, finished):
    url = f"sqlite:///{export('optuna')}"
    study = optuna.load_study(study_name="baseline", storage=url)
    assert len(optuna.get_all_study_names(url)) == 10 and len(study.trials) == 6
    assert study.best_value == finished.trials(arm="baseline", stage="tune", state="completed").val_accuracy.max()
    assert_provenance(study.user_attrs, finished)


def test_trials_written_together_are_those_that_optuna_would_add(tmp_path):
    spans = {"lr": FloatDistribution(0.01, 1, log=True), "kind": CategoricalDistribution(["a", None, 3])}
    common = {"distributions": spans, "user_attrs": {"id": "x'\""}, "intermediate_values": {1: 0.5, 2: float("inf")}}
    trials = [
        optuna.create_trial(values=[0.25, float("-inf")], params={"lr": 0.1, "kind": None}, **common),
        optuna.create_trial(state=optuna.trial.TrialState.PRUNED, params={"lr": 1.0, "kind": 3}, **common),
        optuna.create_trial(state=optuna.trial.TrialState.FAIL),
    ]
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path}/both.db")
    ours, theirs, empty = (optuna.create_study(storage=storage, directions=["maximize", "minimize"]) for _ in range(3))
    theirs.add_trials(trials)
    fill(storage, ours, trials)
    fill(storage, empty, [])
    assert empty.trials == [] and len(ours.trials) == 3
    for found, true in zip(ours.trials, theirs.trials, strict=True):
        assert vars(found) | {"_trial_id": 0} == vars(true) | {"_trial_id": 0}


def test_tensorboard_logs(export, finished):
    with zipfile.ZipFile(export("tensorboard")) as archive:
        assert_provenance(json.loads(archive.read("provenance.json")), finished)
        records = archive.read(next(name for name in archive.namelist() if name.startswith("baseline/tune-0/")))
    while records:
        (size,) = struct.unpack("<Q", records[:8])
        event, records = Event.FromString(records[12 : 12 + size]), records[16 + size :]
    values = {value.tag: value.simple_value for value in event.summary.value}
    assert (event.step, values["val_accuracy"]) == (3, pytest.approx(finished.trials().val_accuracy[0]))


def test_a_saved_model_reproduces_its_test_accuracy_with_no_server(server, tmp_path):
    random = np.random.default_rng(0)
    x = random.integers(256, size=(400, 3, 16, 16), dtype=np.uint8)
    y = np.where(x[:, 0].mean((1, 2)) > x[:, 1].mean((1, 2)), "red", "green")
    np.savez(server.data / "colours.npz", x_train=x[:300], y_train=y[:300], x_test=x[300:], y_test=y[300:])
    spec = {"dataset": {"name": "npz", "path": "colours.npz"}, "model": {"name": "vgg", "width": 4}, "seeds": 1}
    study = server.client.submit({**TINY, **spec, "activations": [{"name": "gated", "granularity": "node"}]}).wait(
        progress=False
    )
    board = study.leaderboard()
    for row in board.itertuples():
        model = actune.load(server.client.save_model(row.trial, tmp_path / "model"))
        assert np.mean(model.predict(x[300:]) == y[300:]) == row.test_accuracy == model.description["test_accuracy"]
    assert actune.load(study.export("model", tmp_path / "best")).description["arm"] == board.arm[0]

    own = {
        "actune": actune,
        "example": torch.ones(1, 3, 8, 8),
        "model": torch.nn.Sequential(torch.nn.ReLU(), torch.nn.ReLU()),
    }
    exec(board.query("placement == 'late'").adapt.item(), own)
    assert own["model"][1].features == (3, 8, 8) and isinstance(own["model"][0], torch.nn.ReLU)


def test_what_is_no_model_is_refused(server, finished, export, tmp_path):
    with pytest.raises(NotFound, match="first confirm run"):
        server.client.save_model(finished.trials().id[0], tmp_path / "model")
    with pytest.raises(DataError, match="not a model saved by Actune"):
        actune.load(export("csv"))

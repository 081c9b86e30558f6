import csv
import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import actune
from service.exports import FORMATS

TEXT = "".join(np.random.RandomState(0).choice(["<b>bold</b> ", "café ", "fog\n", "wyrd "], 1000))[:4801]


def test_a_language_study_from_request_to_saved_model(server, tmp_path):
    (server.data / "words.txt").write_text(TEXT, encoding="utf-8")
    spec = {
        "dataset": {"name": "text", "path": "words.txt"},
        "model": {"name": "gpt", "depth": 1, "heads": 2, "width": 16, "context": 16},
        "activations": ["gated"],
        "training": {"steps": 60, "warmup_steps": 5, "lr": {"low": 0.005, "high": 0.02, "log": True}},
        "search": {"trials_per_arm": 2},
        "seeds": 2,
    }
    data = server.client.validate(spec)["data"]
    assert (data["task"], data["shape"], data["outputs"]) == ("language_model", [16], len(set(TEXT)))
    assert data["sizes"] == {"train": 240, "val": 30, "test": 30}

    study = server.client.submit(spec).wait(timeout=180, progress=False)
    board = study.leaderboard()
    assert study.document["metric"] == "loss" and len(board) == 2 and (board.test_score < 1).all()
    files = {name: study.export(name, tmp_path / name) for name in FORMATS}
    assert all(file.stat().st_size for file in files.values())
    rows = csv.DictReader(io.StringIO(files["csv"].read_text(encoding="utf-8")))
    assert [float(row["test_score"]) for row in rows] == pytest.approx(list(board.test_score))

    model = actune.load(files["model"])
    ids = model.encode(TEXT[-481:])[0]
    loss = F.cross_entropy(model(ids[:-1].view(30, 16)).flatten(0, 1), ids[1:])
    torch.testing.assert_close(loss.item(), model.description["test_score"], rtol=1e-4, atol=0)
    kept = board.set_index("arm").trial[model.description["arm"]]
    picture = server.client.activations(kept)["picture"]
    assert picture["kind"] == "text" and picture["sample"] == model.generate(picture["prompt"], 240, seed=0)

"""Studies of a plug-in's task and of a picture, from submission to the saved model."""

import base64
import io
import re
import runpy

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from processes import ROOT

import actune
from search_spaces import document
from service.exports import FORMATS
from workers.datasets.pixels import coordinates

SMALL = {"model": {"name": "mlp", "depth": 2, "width": 16}, "placements": ["all"], "seeds": 2}


@pytest.fixture(scope="module")
def studies(server):
    equation = document.parse((ROOT / "examples/burgers.yaml").read_bytes()) | {
        "dataset": {"name": "burgers", "count": 200},
        "training": {"optimizer": "lbfgs", "steps": 30, "lr": {"choices": [0.5, 1]}},
    }
    Image.radial_gradient("L").resize((30, 20)).save(server.data / "glow.png")
    picture = {"dataset": {"name": "pixels", "path": "glow.png"}, "activations": [], "training": {"lr": 0.03}}
    queued = [server.client.submit(spec | SMALL) for spec in (equation, picture)]
    return [study.wait(timeout=300, progress=False) for study in queued]


def test_a_plug_ins_metric_ranks_the_arms_and_is_in_every_export(studies, tmp_path):
    board = studies[0].leaderboard()
    assert (board.attrs["task"], board.attrs["metric"]) == ("burgers", "relative_l2")
    assert len(board) == 2 and board.val_score.is_monotonic_increasing
    files = {name: studies[0].export(name, tmp_path / name) for name in FORMATS}
    assert list(pd.read_csv(files["csv"]).test_score) == pytest.approx(list(board.test_score))
    assert all("relative l2" in files[name].read_text(encoding="utf-8") for name in ("markdown", "latex", "html"))
    assert "val_relative_l2" in pd.read_parquet(files["curves"])


def test_the_saved_solution_needs_no_plug_in_and_gives_its_test_score(studies, tmp_path):
    model = actune.load(studies[0].export("model", tmp_path / "model"))
    arrays = runpy.run_path(str(ROOT / "examples/burgers.py"))["points"](None, 200)
    error = np.linalg.norm(model.predict(arrays["x_test"])[:, 0] - arrays["y_test"]) / np.linalg.norm(arrays["y_test"])
    assert error == pytest.approx(model.description["test_score"], rel=1e-5)


def test_the_saved_field_draws_the_picture_that_the_page_shows(server, studies, tmp_path):
    board = studies[1].leaderboard()
    assert board.attrs["metric"] == "psnr" and board.test_score[0] > 30
    shown = server.client.activations(board.trial[0])["picture"]["fitted"]
    model = actune.load(studies[1].export("model", tmp_path / "model"))
    drawn = model.predict(coordinates((20, 30)).reshape(-1, 2)).reshape(20, 30).clip(0, 1)
    assert np.asarray(Image.open(io.BytesIO(base64.b64decode(shown)))) == pytest.approx(255 * drawn, abs=0.51)


def test_the_manuals_example_draws_at_another_size(studies, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    studies[1].export("model", "field.safetensors")
    names = {}
    exec(re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/fields.md").read_text(encoding="utf-8"))[1], names)
    seen = np.asarray(Image.radial_gradient("L").resize((600, 400))) / 255
    assert np.abs(names["picture"][..., 0] - seen).mean() < 0.03

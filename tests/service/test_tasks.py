"""Studies of a table from submission to prediction, judged by an error and by AUC."""

import io
import re
import zipfile

import numpy as np
import optuna
import pandas as pd
import pytest
from processes import ROOT
from pyarrow import parquet
from sklearn import metrics

import actune
from actune.errors import DataError
from search_spaces import document
from service.cli import tables
from service.submission import check
from workers.datasets import folds
from workers.datasets.cache import Request

ROWS = 600


def houses():
    random = np.random.default_rng(0)
    area, days = random.uniform(30, 200, ROWS).round(1), random.integers(1500, size=ROWS)
    town = random.choice(["Ash", "Birch", "Cedar"], ROWS)
    price = 1000 * (200 + np.abs(area - 115) * 4 + 50 * (town == "Ash") + days / 30 + random.normal(0, 8, ROWS))
    frame = pd.DataFrame({"id": range(ROWS), "area": area, "town": town, "rooms": random.integers(1, 6, ROWS)})
    frame["sold"] = (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d")
    frame["rooms"] = frame.rooms.mask(random.random(ROWS) < 0.1)
    dear = price + random.normal(0, 5e4, ROWS) > np.quantile(price, 0.8)
    return frame.assign(price=price.round(), band=np.where(dear, "dear", "cheap"))


FRAME = houses()
COMMON = {"model": {"name": "mlp", "depth": 2, "width": 32}, "placements": ["all"]}
TRAINING = {"epochs": 12, "batch_size": 32, "optimizer": "adamw"}


@pytest.fixture(scope="module")
def studies(server):
    FRAME.to_csv(server.data / "houses.csv", index=False)
    table = {"name": "table", "path": "houses.csv"}
    by_rmse = {
        "dataset": table | {"target": "price", "ignore": ["band"]},
        "activations": ["sigmoid"],
        "training": TRAINING | {"lr": {"low": 1e-4, "high": 0.05, "log": True}},
        "search": {"trials_per_arm": 6},
        "seeds": 5,
    }
    by_auc = {
        "metric": "auc",
        "dataset": table | {"target": "band", "ignore": ["price"]},
        "activations": [],
        "training": TRAINING | {"lr": 0.02},
        "seeds": 1,
    }
    queued = [server.client.submit(COMMON | spec) for spec in (by_rmse, by_auc)]
    return [study.wait(timeout=300, progress=False) for study in queued]


@pytest.fixture
def study(studies):
    return studies[0]


def held_out(server, study, monkeypatch):
    """The rows that the study's saved model was tested on."""
    monkeypatch.setenv("ACTUNE_DATA_DIR", str(server.data))
    reading = {"task": study.document["task"], "folds": "auto"}
    request = Request(study.document["spec"]["dataset"], confined=True, reading=reading)
    fold = server.client.trial(study.leaderboard().trial[0])["fold"]
    return FRAME.iloc[folds.rows(request.prepare(), fold)["test"]]


def test_the_lowest_error_wins(study):
    board = study.leaderboard()
    assert (board.attrs["task"], board.attrs["metric"]) == ("regression", "rmse")
    assert board.val_score.is_monotonic_increasing and board.test_accuracy.isna().all()
    rows = board.set_index("arm")
    assert rows.verdict["sigmoid@all"] == "worse" and rows.delta_low["sigmoid@all"] > 0
    assert list(rows.delta) == pytest.approx(list(rows.test_score - rows.test_score["baseline"]), rel=1e-4)
    for arm, tuned in study.trials(stage="tune", state="completed").groupby("arm"):
        assert rows.params[arm] == tuned.params[tuned.val_score.idxmin()]


def test_a_trial_has_its_scores_and_says_what_ran_it(server, study):
    trial = server.client.trial(study.leaderboard().trial[0])
    assert trial["test_scores"].keys() == {"loss", "rmse", "mae", "r2"}
    assert (trial["test_score"], trial["val_score"]) == (trial["test_scores"]["rmse"], trial["curves"]["val_rmse"][-1])
    assert "dense_stack" in trial["converters"] and trial["engine"] == study.document["execution"]["versions"]["actune"]


def test_every_export_is_in_the_metrics_units(study, tmp_path):
    def export(format):
        return study.export(format, tmp_path / format)

    board, trials = study.leaderboard(), study.trials()
    assert list(pd.read_csv(export("csv")).test_score) == pytest.approx(list(board.test_score))
    for text in (export("markdown").read_text(), export("latex").read_text()):
        assert "Test RMSE" in text and f" {board.test_score[0]:,.0f} " in text and "accuracy" not in text
    assert study.id in export("html").read_text(encoding="utf-8")
    np.testing.assert_array_equal(parquet.read_table(export("trials"))["test_scores.rmse"], trials.test_score)
    curves = parquet.read_table(export("curves")).to_pandas()
    assert list(curves.groupby("id", sort=False).val_rmse.last()) == list(trials.val_score)
    with zipfile.ZipFile(io.BytesIO(export("tensorboard").read_bytes())) as archive:
        assert b"val_rmse" in archive.read(archive.namelist()[-1])
    searched = optuna.load_study(study_name=board.arm[0], storage=f"sqlite:///{export('optuna')}")
    assert searched.direction.name == "MINIMIZE" and searched.best_params == board.params[0]


def test_the_terminal_is_in_the_metrics_units(server, study, capsys):
    best = study.leaderboard().iloc[0]
    for view in ("leaderboard", "curves"):
        getattr(tables, view)(study.get(view))
        shown = capsys.readouterr().out
        assert "RMSE" in shown and f" {best.val_score:,.0f}" in shown and "accuracy" not in shown
    assert re.search(rf"(?s)test RMSE.* {study.trials().test_score.min():,.0f} ", server.cli("trials", study.id).stdout)


@pytest.fixture
def regressor(study, tmp_path):
    return actune.load(study.export("model", tmp_path / "model"))


def test_a_saved_regressor_gives_its_test_scores_from_raw_rows(server, study, regressor, monkeypatch):
    rows = held_out(server, study, monkeypatch)
    predicted, scores = regressor.predict(rows), server.client.trial(study.leaderboard().trial[0])["test_scores"]
    assert predicted.shape == (len(rows),) and regressor.description["test_score"] == scores["rmse"]
    assert metrics.root_mean_squared_error(rows.price, predicted) == pytest.approx(scores["rmse"], rel=1e-5)
    assert metrics.mean_absolute_error(rows.price, predicted) == pytest.approx(scores["mae"], rel=1e-5)
    assert metrics.r2_score(rows.price, predicted) == pytest.approx(scores["r2"], rel=1e-5)


FORMS = {
    "in another order": lambda rows: rows[["sold", "rooms", "town", "area"]],
    "with other columns": lambda rows: rows.assign(agent="Ann", price=None, id=7),
    "with parsed dates": lambda rows: rows.assign(sold=pd.to_datetime(rows.sold)),
    "as categories": lambda rows: rows.astype({"town": "category", "rooms": "Int64"}),
    "all as text": lambda rows: pd.read_csv(io.StringIO(rows.to_csv()), dtype=str, keep_default_na=False),
    "as records": lambda rows: rows.to_dict("records"),
    "as columns": lambda rows: rows.to_dict("list"),
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_give_the_same_answers_in_any_form(regressor, form):
    rows = FRAME[:40]
    assert rows.rooms.isna().any()
    np.testing.assert_allclose(regressor.predict(FORMS[form](rows)), regressor.predict(rows), rtol=1e-6)


def test_new_and_missing_values_get_an_ordinary_answer(regressor):
    house = {"area": 60, "town": "Ash", "rooms": 3, "sold": "2022-06-01"}
    changes = [{"town": "Damson"}, {"town": None}, {"area": None}, {"sold": None}, {"sold": "2024-03-01"}]
    predicted = regressor.predict([house | change for change in changes])
    assert (FRAME.price.min() < predicted).all() and (predicted < FRAME.price.max()).all()
    assert regressor.predict(house).shape == (1,) and regressor.predict(FRAME[:0]).shape == (0,)
    with pytest.raises(DataError, match="lack columns that the model needs: 'town'"):
        regressor.predict(FRAME.drop(columns="town"))


def test_a_saved_classifier_gives_probabilities_and_its_test_scores(server, studies, tmp_path, monkeypatch):
    study = studies[1]
    model, rows = actune.load(study.export("model", tmp_path / "model")), held_out(server, study, monkeypatch)
    shares, scores = model.predict_proba(rows), study.leaderboard().test_scores[0]
    assert model.classes == ["cheap", "dear"] and shares.sum(1) == pytest.approx(np.ones(len(rows)))
    assert metrics.roc_auc_score(rows.band, shares[:, 1]) == pytest.approx(model.description["test_score"])
    assert metrics.log_loss(rows.band, shares) == pytest.approx(scores["log_loss"], rel=1e-5)
    assert metrics.balanced_accuracy_score(rows.band, model.predict(rows)) == pytest.approx(scores["balanced_accuracy"])


def test_the_manuals_examples_run(server, studies, tmp_path, monkeypatch):
    page = (ROOT / "docs/tasks.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("houses.csv", index=False)
    FRAME[:5].to_csv("for_sale.csv", index=False)
    for study, name in zip(studies, ("prices", "bands"), strict=True):
        study.export("model", f"{name}.safetensors")
    specs = [document.parse(block.encode()) for block in re.findall(r"(?s)```yaml\n(.*?)```", page)]
    assert [check(spec, {}, [tmp_path]).design.metric.name for spec in specs] == ["rmse", "auc", "r2"]
    names = {}
    for block in re.findall(r"(?s)```python\n(.*?)```", page):
        exec(block, names)
    assert names["prices"].shape == (5,) and names["shares"].shape == (5, 2)

import numpy as np
import pandas as pd
import pytest
import torch
from runs import finish, start

from actune.errors import DataError
from search_spaces.example_scores import unpack
from workers.batches import Data
from workers.datasets.cache import Request

MLP = {"name": "mlp", "depth": 2, "width": 16}
TRAINING = {"optimizer": "adamw", "lr": 0.02, "epochs": 8, "batch_size": 32}
X = np.random.default_rng(0).normal(size=(400, 3))
Y = np.sin(X[:, 0]) + X[:, 1]


@pytest.fixture
def trained(data_dir):
    def train(metric="rmse", settings=None, **targets):
        pd.DataFrame(X).add_prefix("x").assign(**targets).to_parquet(data_dir / "t.parquet")
        dataset = {"name": "table", "path": "t.parquet", "target": list(targets)}
        data = Data(Request(dataset, confined=True, reading={"task": "regression"}).prepare(), torch.device("cpu"))
        run = start(data, MLP, metric=metric, **TRAINING | (settings or {}))
        finish(run)
        return run

    return train


@pytest.mark.parametrize(("scale", "shift"), [(1e-29, 0), (1e-9, 0), (1e9, 0), (1e29, 0), (1, 1.7e9), (1e3, -1.7e12)])
def test_a_targets_units_change_only_the_units_of_its_scores(trained, scale, shift):
    plain, scaled = trained(y=Y).result, trained(y=Y * scale + shift).result
    assert plain["test_r2"] > 0.9 and scaled["test_r2"] == pytest.approx(plain["test_r2"], rel=1e-3)
    for name in ("test_rmse", "test_mae"):
        assert scaled[name] / scale == pytest.approx(plain[name], rel=0.01)
    assert unpack(scaled["examples"]).mean(dtype=float) / scale == pytest.approx(plain["test_rmse"], rel=0.01)


@pytest.mark.parametrize("scale", [1e-200, 1e-40, 1e40, 1e200])
def test_a_target_whose_scores_could_not_be_stored_is_refused(trained, scale):
    with pytest.raises(DataError, match="the target 'y' spans .*: give it in other units"):
        trained(y=Y * scale)


def test_several_targets_are_learned_alike_whatever_their_units(trained):
    alike, unlike = trained("r2", a=Y, b=X[:, 2] ** 2), trained("r2", a=Y * 1e6, b=X[:, 2] ** 2 / 1e6)
    assert alike.result["test_r2"] > 0.7
    assert unlike.result["test_r2"] == pytest.approx(alike.result["test_r2"], rel=1e-3)


def test_a_constant_target_is_refused(trained):
    with pytest.raises(DataError, match="the target 'b' is the same in every row"):
        trained(a=Y, b=0.1)


def test_an_outlier_that_training_never_saw_is_no_divergence(trained):
    rows = trained(y=Y).data.splits["val"].rows
    run = trained(y=np.where(np.arange(len(Y)) == int(rows[0]), 1e6, Y))
    assert run.progress.curves["val_rmse"][-1] == pytest.approx(1e6 / len(rows) ** 0.5, rel=1e-3)
    assert run.result["test_r2"] > 0.9


def test_absolute_error_learns_the_median(trained):
    spiked = Y + 30 * (np.random.default_rng(1).random(len(Y)) < 0.1)
    squared, absolute = (trained("mae", {"loss": loss}, y=spiked) for loss in ("squared_error", "absolute_error"))
    assert absolute.result["test_mae"] < 0.8 * squared.result["test_mae"]


def test_the_fast_paths_change_no_score(trained):
    fast, plain = trained(y=Y), trained(settings={"numerics": {"converters": ()}}, y=Y)
    assert "dense_stack" in fast.result["converters"] and plain.result["converters"] == []
    assert fast.result["test_rmse"] == pytest.approx(plain.result["test_rmse"], rel=1e-3)

import numpy as np
import pytest

from workers.datasets import folds
from workers.datasets.cache import Request

COUNT = 203
NUMBERS = np.arange(COUNT)
X = np.c_[NUMBERS, NUMBERS**2].astype(np.float32)
TARGETS = {"classification": (NUMBERS % 10 == 0) + 2 * (NUMBERS % 10 > 6), "regression": np.sqrt(NUMBERS)}


@pytest.fixture
def prepared_from(data_dir):
    def prepare(task, **arrays):
        np.savez(data_dir / "d.npz", **arrays)
        return Request({"name": "npz", "path": "d.npz"}, confined=True, reading={"task": task, "folds": 5}).prepare()

    return prepare


def test_a_regressions_folds_test_each_pooled_example_once_and_cover_its_range(prepared_from):
    prepared = prepared_from("regression", x=X[:200], y=TARGETS["regression"][:200])
    splits = [folds.rows(prepared, fold) for fold in range(5)]
    for fold in splits:
        assert {name: len(rows) for name, rows in fold.items()} == prepared.sizes
        assert sorted(np.concatenate(list(fold.values()))) == list(range(200))
        assert np.bincount(fold["test"] // 40) == pytest.approx([34 / 5] * 5, abs=2)
    assert sorted(np.concatenate([splits[0]["val"], *(fold["test"] for fold in splits)])) == list(range(200))


def test_every_folds_splits_have_the_classes_in_proportion(prepared_from):
    prepared = prepared_from("classification", x=X, y=TARGETS["classification"])
    labels = prepared.targets_array()
    shares = np.bincount(labels) / COUNT
    for fold in range(5):
        for rows in folds.rows(prepared, fold).values():
            assert np.bincount(labels[rows]) == pytest.approx(shares * len(rows), abs=2)


@pytest.mark.parametrize("fold", [0, 3])
def test_normalisation_is_fitted_to_each_folds_training_split(prepared_from, fold):
    prepared = prepared_from("regression", x=X, y=TARGETS["regression"])
    train, fitted = folds.rows(prepared, fold)["train"], folds.fitted(prepared, fold)
    inputs, targets = X[train].astype(float), TARGETS["regression"][train]
    assert fitted.mean == pytest.approx(inputs.mean(0)) and fitted.scale == pytest.approx(1 / inputs.std(0))
    assert fitted.target_mean + fitted.target_scale == pytest.approx([targets.mean(), 1 / targets.std()])
    assert folds.fitted(prepared, fold) == fitted

import itertools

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
        return Request({"name": "npz", "path": "d.npz"}, confined=True, reading={"task": task}).prepare()

    return prepare


@pytest.mark.parametrize("task", TARGETS)
def test_each_fold_splits_every_example_once_and_tests_on_others(prepared_from, task):
    prepared = prepared_from(task, x=X[:200], y=TARGETS[task][:200])
    splits = [folds.rows(prepared, fold) for fold in range(5)]
    for fold in splits:
        assert {name: len(rows) for name, rows in fold.items()} == prepared.sizes
        assert sorted(np.concatenate(list(fold.values()))) == list(range(200))
    assert sorted(np.concatenate([fold["test"] for fold in splits])) == list(range(200))


def test_every_folds_splits_have_the_classes_in_proportion(prepared_from):
    prepared = prepared_from("classification", x=X, y=TARGETS["classification"])
    labels = prepared.targets_array()
    shares = np.bincount(labels) / COUNT
    for fold in range(5):
        for rows in folds.rows(prepared, fold).values():
            assert np.bincount(labels[rows]) == pytest.approx(shares * len(rows), abs=2)


def test_a_test_split_that_came_with_the_data_stays(prepared_from):
    y = TARGETS["regression"]
    prepared = prepared_from("regression", x_train=X[:160], y_train=y[:160], x_test=X[160:], y_test=y[160:])
    splits = [folds.rows(prepared, fold) for fold in range(4)]
    for fold in splits:
        assert prepared.targets_array()[fold["test"], 0].tolist() == y[160:].tolist()
    for one, other in itertools.combinations(splits, 2):
        assert not set(one["val"]) & set(other["val"])


@pytest.mark.parametrize("fold", [0, 3])
def test_normalisation_is_fitted_to_each_folds_training_split(prepared_from, fold):
    prepared = prepared_from("regression", x=X, y=TARGETS["regression"])
    train, fitted = folds.rows(prepared, fold)["train"], folds.fitted(prepared, fold)
    inputs, targets = X[train].astype(float), TARGETS["regression"][train]
    assert fitted.mean == pytest.approx(inputs.mean(0)) and fitted.scale == pytest.approx(1 / inputs.std(0))
    assert fitted.target_mean + fitted.target_scale == pytest.approx([targets.mean(), 1 / targets.std()])
    assert folds.fitted(prepared, fold) == fitted

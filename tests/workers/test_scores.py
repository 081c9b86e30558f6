"""Each metric against scikit-learn's, and the spread of its per-example scores against that of repeated test sets."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics

from search_spaces.example_scores import pack, unpack
from workers.batches import Data
from workers.datasets.cache import Request
from workers.tasks import task_entry

PEAK = 40  # the range of each training target


@pytest.fixture
def task_for(data_dir):
    def make(task_name, metric, outputs):
        counted = np.arange(600)
        amounts = np.tile(counted[:, None] % 5 * PEAK / 4, outputs) + 0.5
        targets = amounts if task_name == "regression" else counted % outputs
        np.savez(data_dir / "d.npz", x=np.c_[counted, counted], y=targets)
        request = Request({"name": "npz", "path": "d.npz"}, confined=True, reading={"task": task_name})
        data = Data(request.prepare(), torch.device("cpu"))
        return task_entry(task_name).factory(data, metric, None)

    return make


@pytest.fixture
def scorer(task_for):
    """Gives a function from a model's answers and the truth to the scores, for so many classes or targets."""

    def make(task_name, metric, outputs):
        task = task_for(task_name, metric, outputs)

        def scores(answers, truth):
            if task_name == "regression":  # a model answers in standard units
                answers = (answers - task.data.fold.target_mean) * task.data.fold.target_scale
            truth = torch.tensor(truth)
            return task.scores(metric, task.measure(lambda x: x, torch.tensor(answers), truth), truth).double().numpy()

        return scores

    return make


def classified(random, count, shares, skill=1.5):
    labels = random.choice(len(shares), count, p=shares)
    logits = random.normal(size=(count, len(shares))) + skill * np.eye(len(shares))[labels]
    return logits.astype(np.float32), labels


def regressed(random, count, targets):
    truth = random.normal(20, 6, (count, targets)) * np.arange(1, targets + 1)
    return truth + random.normal(1, 3, truth.shape), truth


def sklearn_auc(labels, logits):
    shares = softmax(logits.astype(float), 1)
    return metrics.roc_auc_score(labels, shares[:, 1] if shares.shape[1] == 2 else shares, multi_class="ovr")


OF_CLASSES = {
    "accuracy": lambda labels, logits: metrics.accuracy_score(labels, logits.argmax(1)),
    "balanced_accuracy": lambda labels, logits: metrics.balanced_accuracy_score(labels, logits.argmax(1)),
    "auc": sklearn_auc,
    "log_loss": lambda labels, logits: metrics.log_loss(labels, softmax(logits.astype(float), 1)),
}
OF_AMOUNTS = {
    "rmse": lambda truth, answers: metrics.root_mean_squared_error(truth.ravel(), answers.ravel()),
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
    "psnr": lambda truth, answers: 10 * np.log10(PEAK**2 / metrics.mean_squared_error(truth, answers)),
}
SHARES = [(0.9, 0.1), (0.7, 0.2, 0.1)]


@pytest.mark.parametrize("shares", SHARES)
@pytest.mark.parametrize("metric", OF_CLASSES)
def test_a_classifiers_scores_average_to_the_metric(scorer, metric, shares):
    logits, labels = classified(np.random.default_rng(0), 5000, shares)
    scores = scorer("classification", metric, len(shares))(logits, labels)
    expected = pytest.approx(OF_CLASSES[metric](labels, logits), rel=1e-6)
    assert scores.shape == (5000,) and scores.mean() == expected
    assert unpack(pack(scores)).mean(dtype=float) == expected


@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("metric", OF_AMOUNTS)
def test_a_regressors_scores_average_to_the_metric(scorer, metric, targets):
    answers, truth = regressed(np.random.default_rng(0), 5000, targets)
    scores = scorer("regression", metric, targets)(answers, truth)
    expected = pytest.approx(OF_AMOUNTS[metric](truth, answers), rel=1e-6)
    assert scores.shape == (5000,) and scores.mean() == expected
    assert unpack(pack(scores)).mean(dtype=float) == expected


@pytest.mark.parametrize("shares", SHARES)
def test_ties_count_half_in_auc(scorer, shares):
    random, score = np.random.default_rng(0), scorer("classification", "auc", len(shares))
    kinds, labels = classified(random, 400, shares)
    few = random.normal(size=(len(shares), len(shares))).astype(np.float32)[kinds.argmax(1)]
    assert score(few, labels).mean() == pytest.approx(sklearn_auc(labels, few))
    assert score(np.zeros_like(few), labels).mean() == 0.5


def test_auc_keeps_the_order_of_answers_whose_probabilities_round_to_one(scorer):
    logits, labels = classified(np.random.default_rng(0), 400, SHARES[0])
    score = scorer("classification", "auc", 2)
    assert score(logits * 1024, labels).mean() == pytest.approx(sklearn_auc(labels, logits))


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_a_class_that_a_split_lacks_is_left_out(scorer):
    logits, labels = classified(np.random.default_rng(0), 400, (0.7, 0, 0.3))
    balanced = scorer("classification", "balanced_accuracy", 3)(logits, labels)
    assert balanced.mean() == pytest.approx(metrics.balanced_accuracy_score(labels, logits.argmax(1)))
    each = [metrics.roc_auc_score(labels == label, softmax(logits, 1)[:, label]) for label in (0, 2)]
    assert scorer("classification", "auc", 3)(logits, labels).mean() == pytest.approx(np.mean(each))


@pytest.mark.parametrize("constant", [[0], [0, 1]])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_a_target_that_does_not_vary_in_a_split_earns_no_r2(scorer, constant, value):
    answers, truth = regressed(np.random.default_rng(0), 77, 2)
    truth[:, constant] = value
    varying = 0 if constant[1:] else metrics.r2_score(truth[:, 1], answers[:, 1])
    assert scorer("regression", "r2", 2)(answers, truth).mean() == pytest.approx(varying, rel=1e-6)


@pytest.mark.parametrize(("metric", "best"), [("rmse", 0), ("mae", 0), ("r2", 1), ("psnr", 200)])
def test_a_perfect_fit_has_finite_scores(task_for, metric, best):
    task, truth = task_for("regression", metric, 1), torch.tensor([[-1.0], [0.0], [2.0]])
    targets = task.scaled.restored(truth)
    assert task.scores(metric, task.measure(lambda x: x, truth, targets), targets).tolist() == pytest.approx([best] * 3)


def claimed_over_true(samples):
    """The standard error that each test set's scores give, over the spread of their means."""
    return np.sqrt(np.mean(np.var(samples, 1, ddof=1)) / len(samples[0])) / np.mean(samples, 1).std(ddof=1)


REPEATS = 400  # so that the true spread is known to 3.5%


@pytest.mark.parametrize("shares", SHARES)
@pytest.mark.parametrize("metric", OF_CLASSES)
def test_a_classifiers_scores_give_an_honest_standard_error(scorer, metric, shares):
    random, score = np.random.default_rng(1), scorer("classification", metric, len(shares))
    alone, paired = [], []
    for _ in range(REPEATS):
        logits, labels = classified(random, 400, shares)
        leaning = logits + random.normal(size=logits.shape).astype(np.float32) / 2 + 2 * np.log(shares, dtype="f4")
        alone.append(score(logits, labels))
        paired.append(alone[-1] - score(leaning, labels))
    assert [claimed_over_true(alone), claimed_over_true(paired)] == pytest.approx([1, 1], abs=0.12)


@pytest.mark.parametrize("metric", OF_AMOUNTS)
def test_a_regressors_scores_give_an_honest_standard_error(scorer, metric):
    random, score = np.random.default_rng(1), scorer("regression", metric, 2)
    alone, paired = [], []
    for _ in range(REPEATS):
        answers, truth = regressed(random, 200, 2)
        alone.append(score(answers, truth))
        paired.append(alone[-1] - score(answers + random.normal(size=truth.shape), truth))
    assert [claimed_over_true(alone), claimed_over_true(paired)] == pytest.approx([1, 1], abs=0.12)

import copy
import importlib
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from own_studies import assembled, check, new_process, reloaded, trained
from torch import nn
from torch.utils.data import TensorDataset

from actune.errors import ActuneError, InvalidStudy, SettingError, UnsupportedModelError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4))
LABELS = X[:, :3].argmax(1)
AMOUNTS = X[:, 0] - X[:, 1]
ADAM = {"epochs": 15, "batch_size": 32, "optimizer": "adamw", "lr": 0.03}


@pytest.fixture(autouse=True)
def fresh():
    with new_process():
        yield


def mlp(outputs=3, *last, features=4):
    return nn.Sequential(nn.Linear(features, 16), nn.ReLU(), nn.Linear(16, outputs), *last)


class Wrapped(nn.Module):
    def __init__(self, outputs, ending):
        super().__init__()
        self.body, self.ending = mlp(outputs), ending

    def forward(self, x):
        return self.ending(self, self.body(x))


class Flat(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.LazyLinear(8), nn.ReLU(), nn.Linear(8, 3))

    def forward(self, x):
        return self.body(x.view(len(x), -1).float())


@pytest.mark.parametrize(
    "x",
    [
        torch.randn(60, 5) * 100 + 7,
        torch.randn(60, 9, 20),
        torch.randn(60, 6, 5, 3),
        torch.randn(60, 2, 3, 4, 5),
        torch.randint(256, (60, 6, 5, 3), dtype=torch.uint8),
        torch.randint(2**40, (60, 7)),
        torch.randint(9, (60, 2, 3, 4)),
        torch.rand(60, 5) > 0.5,
    ],
    ids=lambda x: f"{x.dtype}{list(x.shape[1:])}",
)
def test_inputs_reach_the_model_as_they_were_given(x):
    y = torch.arange(60) % 3
    run = assembled(check(Flat, (x[:40], y[:40]), test=TensorDataset(x[40:], y[40:])))
    seen = []
    run.model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    inputs, labels = next(run.data.in_order("test"))
    run.passes.forward(inputs)
    assert seen[0].dtype == x.dtype
    assert torch.equal(seen[0], x[40:])
    assert torch.equal(labels, y[40:])


def test_a_class_with_no_example_keeps_its_output(tmp_path):
    labels = np.array([0, 2, 4])[LABELS]
    checked = check(lambda: mlp(6), (X, labels), training=ADAM)
    model = reloaded(checked, trained(checked), tmp_path, make_model=lambda: mlp(6))
    assert model.classes == list("012345")
    assert (model.network(torch.tensor(X).float()).argmax(1).numpy() == labels).mean() > 0.9


@pytest.mark.parametrize(
    ("make_model", "y", "task", "outputs"),
    [
        (mlp, LABELS.astype(float), "classification", 3),
        (mlp, np.eye(3)[LABELS], "classification", 3),
        (mlp, np.array(["a", "b", "c"])[LABELS], "classification", 3),
        (lambda: mlp(1), (AMOUNTS > 0).astype("float32")[:, None], "classification", 2),
        (lambda: mlp(1, nn.Flatten(0)), AMOUNTS > 0, "classification", 2),
        (lambda: mlp(3, nn.LogSoftmax(1)), LABELS, "classification", 3),
        (lambda: Wrapped(3, lambda _, y: (y, y.sigmoid())), LABELS, "classification", 3),
        (lambda: Wrapped(3, lambda _, y: {"logits": y}), LABELS, "classification", 3),
        (lambda outputs: mlp(outputs), LABELS + 2, "classification", 5),
        (lambda: mlp().double(), LABELS, "classification", 3),
        (lambda: mlp(1), AMOUNTS.round(), "regression", 1),
        (lambda: mlp(4, nn.Unflatten(1, (2, 2))), X.reshape(-1, 2, 2), "regression", 4),
    ],
)
def test_the_model_and_the_targets_settle_the_task(make_model, y, task, outputs):
    checked = check(make_model, (X, y), training=ADAM | {"epochs": 8})
    assert (checked.design.task, checked.design.outputs) == (task, outputs)
    assert trained(checked).result["test_accuracy" if task == "classification" else "test_r2"] > 0.8


@pytest.mark.parametrize(
    ("make_model", "y", "words"),
    [
        (lambda: mlp(3, nn.Softmax(1)), LABELS, "ends in a softmax"),
        (lambda: Wrapped(3, lambda _, y: y.exp() / y.exp().sum(1, True)), LABELS, "ends in a softmax"),
        (lambda: Wrapped(3, lambda m, y: y if m.training else y.softmax(1)), LABELS, "ends in a softmax"),
        (lambda: mlp(1, nn.Sigmoid(), nn.Flatten(0)), LABELS % 2, "ends in a sigmoid"),
        (lambda: mlp(2), LABELS, "has the label 2, but .* classes 0 to 1"),
        (mlp, LABELS + 1, "has the label 3, .* number the classes from 0"),
        (lambda: mlp(2), LABELS % 2 * 2 - 1, "has the label -1"),
        (lambda: mlp(1), LABELS, "one output: set `task='regression'`"),
        (lambda: mlp(5), np.array(["a", "b", "c"])[LABELS], r"3 classes, but the model gives shape \(5,\)"),
        (lambda: mlp(2), AMOUNTS, "must give 1 values"),
        (lambda: mlp(4), (X > 0).astype(float), "one label for each example"),
        (lambda: mlp(features=5), LABELS, r"does not run on a batch of shape \(3, 4\)"),
        (lambda: Wrapped(3, lambda _, y: {"out": y}), LABELS, "must return a tensor"),
        (lambda: Wrapped(3, lambda _, y: y.view(1, -1)), LABELS, "first axis must be over the examples"),
        (lambda: None, LABELS, "must return a torch.nn.Module"),
        (lambda: nn.Linear(4, 3), LABELS, "applies no activation"),
        (lambda same=mlp(): same, LABELS, "the same object each time"),  # noqa: B008
        (lambda: (torch.manual_seed(0), mlp())[1], LABELS, "sets torch's seed"),
    ],
)
def test_a_model_that_would_train_wrongly_is_refused(make_model, y, words):
    with pytest.raises(InvalidStudy, match=words):
        check(make_model, (X, y))


def test_what_is_no_factory_is_refused_before_anything_starts():
    lock = threading.Lock()
    with pytest.raises(SettingError, match=r"`lambda: Sequential\(\)`, and not a model"):
        check(mlp(), (X, LABELS))
    with pytest.raises(UnsupportedModelError, match=r"cannot be sent to the workers .*lock"):
        check(lambda: lock and mlp(), (X, LABELS))
    with pytest.raises(SettingError, match="missing a required argument: 'width'"):
        check(lambda width: mlp(), (X, LABELS))
    with pytest.raises(SettingError, match="wrap this function in a module"):
        check(mlp, (X, LABELS), activations=[torch.sin])


@pytest.mark.parametrize(
    ("make_model", "y"),
    [
        (lambda: mlp(1), 5e4 + 1e4 * AMOUNTS),
        (lambda: mlp(1, nn.Sigmoid()), 1 / (1 + np.exp(-AMOUNTS))),
        (lambda: Wrapped(1, lambda _, y: 5e4 + 1e4 * y), 5e4 + 1e4 * AMOUNTS),
    ],
)
def test_a_regressor_predicts_in_the_targets_units(make_model, y, tmp_path):
    checked = check(make_model, (X, y), training=ADAM)
    model = reloaded(checked, trained(checked), tmp_path, make_model=make_model)
    assert np.sqrt(np.mean((model.predict(X) - y) ** 2)) < 0.1 * y.std()


def test_the_metric_can_say_that_integers_are_amounts():
    assert check(lambda: mlp(1), (X, LABELS), metric="mae").design.task == "regression"


def test_a_language_model_learns_each_position(tmp_path):
    def make_model():
        return nn.Sequential(nn.Embedding(12, 16), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 12))

    x = torch.randint(10, (200, 6))
    y = torch.where(torch.arange(6) == 0, -100, (x + 1) % 10)
    checked = check(make_model, list(zip(x, y, strict=True)), training={"steps": 150, "lr": 0.03})
    assert (checked.design.task, checked.design.outputs) == ("language_model", 12)
    model = reloaded(checked, trained(checked), tmp_path, make_model=make_model)
    assert model.generate([3], 4, temperature=0) == [4, 5, 6, 7]


def test_a_layer_that_the_factory_only_refers_to_starts_each_run_untrained():
    backbone = nn.Linear(4, 16)
    checked = check(lambda: nn.Sequential(backbone, nn.ReLU(), nn.Linear(16, 3)).to("cpu"), (X, LABELS))
    assert not torch.equal(trained(checked).model[0].weight, backbone.weight)
    first, second = (assembled(checked, seed=seed).model for seed in (1, 2))
    assert torch.equal(first[0].weight, backbone.weight)
    assert not torch.equal(first[2].weight, second[2].weight)


def test_code_travels_as_it_is_in_memory_and_reads_files_beside_its_script(tmp_path, monkeypatch):
    package = tmp_path / "my_models"
    package.mkdir()
    (package / "__init__.py").write_text("import my_models.nets\nWIDTH = 7\n")
    (package / "nets.py").write_text(
        "import my_models, torch\n"
        "def net():\n"
        "    layer = torch.nn.Linear(4, my_models.WIDTH)\n"
        "    layer.load_state_dict(torch.load('layer.pt'))\n"
        "    return torch.nn.Sequential(layer, torch.nn.ReLU(), torch.nn.Linear(my_models.WIDTH, 3))\n"
    )
    layer = nn.Linear(4, 7)
    torch.save(layer.state_dict(), tmp_path / "layer.pt")
    monkeypatch.syspath_prepend(tmp_path)
    with monkeypatch.context() as here:
        here.chdir(tmp_path)
        my_models = importlib.import_module("my_models")
        checked = check(lambda: my_models.nets.net(), (X, LABELS))
    del sys.modules["my_models"], sys.modules["my_models.nets"]
    (package / "__init__.py").write_text("raise SystemExit('edited since')")
    assert torch.equal(assembled(checked).model[0].weight, layer.weight)


def test_settings_are_searched_with_their_own_types(tmp_path):
    def make_model(width, dropout=0.0, norm="none", sizes=()):
        return nn.Sequential(nn.Linear(4, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, sizes[1]))

    settings = {
        "width": {"low": 5, "high": 9},
        "dropout": {"low": 0, "high": 1},
        "norm": {"choices": ["batch", None]},
        "sizes": [1, 3],
    }
    checked = check(make_model, (X, LABELS), model=settings)
    space = checked.design.space(checked.design.arms[0])
    assert (space["model.width"]["step"], space["model.dropout"]["step"]) == (1, None)
    assert space["model.norm"] == {"choices": ["batch", None]}
    assert reloaded(checked, trained(checked), tmp_path, make_model=make_model).network[0].out_features == 5


def test_own_activations_are_trained_and_loaded(tmp_path):
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.slope = nn.Parameter(torch.ones(()))

        def forward(self, x):
            return F.relu(x) * self.slope

    checked = check(mlp, (X, LABELS), activations=[nn.LeakyReLU(0.2), "gelu", Scaled])
    assert [arm.label for arm in checked.design.arms[1:]] == ["LeakyReLU(negative_slope=0.2)", "gelu", "Scaled"]
    run = trained(checked)
    assert run.model[1].slope != 1
    assert reloaded(checked, run, tmp_path, make_model=mlp, activations=[Scaled]).network[1].slope == run.model[1].slope


def test_a_saved_model_asks_for_its_code(tmp_path):
    checked = check(mlp, (X, LABELS))
    run = trained(checked)
    with pytest.raises(SettingError, match="make_model: is needed"):
        reloaded(checked, run, tmp_path)
    with pytest.raises(UnsupportedModelError, match="not as it was"):
        reloaded(checked, run, tmp_path, make_model=lambda: mlp(4))


FRAME = pd.DataFrame(X[:, :2], columns=["a", 1]).assign(
    colour=RANDOM.choice(["red", "blue", None], 300), zone=pd.Categorical(LABELS * 10), price=100 + AMOUNTS
)


def test_a_frame_keeps_its_own_splits_and_predicts_from_raw_rows(tmp_path):
    def make_model(shape, outputs):
        return mlp(outputs, features=shape[0])

    train, validation, test = FRAME[:200], FRAME[200:240], FRAME[240:][::-1]
    checked = check(make_model, train, target="price", validation=validation, test=test.iloc[:, ::-1], training=ADAM)
    run = trained(checked)
    assert run.data.prepared.sizes == {"train": 200, "val": 40, "test": 60}
    model = reloaded(checked, run, tmp_path, make_model=make_model)
    assert checked.sources.dataset["categorical"] == ["zone"]
    assert np.sqrt(np.mean((model.predict(test) - test["price"]) ** 2)) == pytest.approx(run.result["test_rmse"], 1e-3)
    assert torch.allclose(model.inputs(test), next(run.data.in_order("test"))[0])


@pytest.mark.parametrize(
    ("make_model", "data", "words"),
    [
        (lambda: mlp(1), (FRAME.drop(columns="price"), FRAME["price"]), r"each row has \d features: .*LazyLinear"),
        (lambda shape: mlp(1, nn.ReLU(), features=shape[0]), (FRAME[["a"]], AMOUNTS), "cannot reach this data's"),
        (lambda: nn.Sequential(nn.Flatten(), mlp(9, features=64)), "digits", "the data has 10 classes"),
        (mlp, "digit", "did you mean `digits`"),
    ],
)
def test_a_model_must_suit_data_that_actune_reads(make_model, data, words):
    with pytest.raises(InvalidStudy, match=words):
        check(make_model, data)


def test_another_python_does_not_unpickle_the_code(monkeypatch):
    model = mlp()
    checked = check(lambda: copy.deepcopy(model), (X, LABELS))
    monkeypatch.setattr("actune.comparison.packing._PYTHON", "4.0")
    with pytest.raises(ActuneError, match=r"but this is Python 4\.0"):
        assembled(checked)

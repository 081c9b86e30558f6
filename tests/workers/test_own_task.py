import itertools
import math
import re
import runpy

import numpy as np
import pytest
import safetensors.torch
import torch
from processes import ROOT
from runs import finish, start

from actune import plugins, saved
from actune.errors import InvalidStudy
from search_spaces import document
from service.submission import check
from workers import checkpoints
from workers import plugins as rows
from workers.batches import Data
from workers.datasets import DATASETS
from workers.datasets.cache import Request
from workers.tasks import TASKS

BURGERS = runpy.run_path(str(ROOT / "examples/burgers.py"))
MLP = {"name": "mlp", "depth": 3, "width": 12}
LBFGS = {"optimizer": "lbfgs", "batch_size": 65_536, "weight_decay": 0}


@pytest.fixture
def registry():
    """What a test registers is gone after it."""
    tables = [plugins.DATASETS, plugins.TASKS, plugins.names, plugins._registered, DATASETS, TASKS]
    before = [table.copy() for table in tables]
    yield plugins.Registry()
    for table, content in zip(tables, before, strict=True):
        table.clear()
        table.update(content)


@pytest.fixture
def burgers(registry):
    BURGERS["register"](registry)
    rows.load({})
    prepared = Request({"name": "burgers", "count": 200, "test_size": 2000}, True, {"task": "regression"}).prepare()
    data = Data(prepared, torch.device("cpu"), scaling="raw")
    return lambda activation, **settings: start(
        data, MLP, activation, task="burgers", metric="relative_l2", placement="all", **settings
    )


def test_the_exact_solution_solves_the_problem():
    exact, h = BURGERS["exact"], 1e-5
    x, t = np.random.default_rng(0).uniform([-1, 0.01], [1, 1], (300, 2)).T
    x = x**3  # many in the shock
    u, right, left = exact(x, t), exact(x + h, t), exact(x - h, t)
    u_t, u_x, u_xx = (
        (exact(x, t + h) - exact(x, t - h)) / (2 * h),
        (right - left) / (2 * h),
        (right - 2 * u + left) / h**2,
    )
    assert np.abs(u_t + u * u_x - 0.01 / np.pi * u_xx).max() < 1e-3 and np.abs(u_x).max() > 100
    assert exact(x, 0 * t) == pytest.approx(-np.sin(np.pi * x), abs=1e-12)
    assert exact(np.sign(x), t) == pytest.approx(0 * t, abs=1e-12)


def test_a_network_learns_from_the_equation_alone(burgers):
    run = burgers("tanh", steps=300, **LBFGS)
    assert not run.data.splits["train"].targets.any()
    errors = finish(run)[0]["val_relative_l2"]
    assert errors[-1] < min(errors[0], 0.45)  # keeping the starting shape for ever scores 0.59

    inputs, targets = map(torch.cat, zip(*run.data.in_order("test"), strict=True))
    by_hand = (run.model(inputs) - targets).norm() / targets.norm()
    assert run.result["test_relative_l2"] == pytest.approx(by_hand.item(), rel=1e-5)


@pytest.mark.parametrize(
    "activation",
    [
        {"name": "fractional_tanh", "order": 0.3},
        {"name": "fractional_softplus", "order": 0.7},
        {"name": "gated", "branches": ["tanh", "sigmoid"]},
    ],
    ids=lambda activation: activation["name"],
)
def test_a_loss_on_second_derivatives_has_the_right_gradient_for_a_learned_shape(burgers, activation):
    run = burgers(activation)
    inputs, targets = next(run.data.in_order("train"))
    run.passes.gradients(inputs, targets)
    found = {name: parameter.grad.double() for name, parameter in run.model.named_parameters()}

    def loss_after(name, change):
        moved = {key: value.double() + change * (key == name) for key, value in run.model.state_dict().items()}
        model = lambda x: torch.func.functional_call(run.model, moved, x.double())  # noqa: E731
        return BURGERS["loss"](model, inputs.double(), targets).item()

    for name, gradient in found.items():
        slope = (loss_after(name, 1e-5) - loss_after(name, -1e-5)) / 2e-5
        assert gradient.sum().item() == pytest.approx(slope, abs=2e-3 * gradient.abs().sum().item()), name


@pytest.mark.parametrize("settings", [LBFGS, {"optimizer": "adamw", "batch_size": 64}], ids=["lbfgs", "adamw"])
def test_a_loss_that_draws_numbers_and_changes_its_batch_resumes_exactly(registry, digits, settings):
    def loss(model, inputs, targets):
        logits = model(inputs.add_(torch.rand_like(inputs)))
        return torch.nn.functional.cross_entropy(logits, targets.add_(1) % 10)

    registry.task("shifted", loss, lambda model, x, y: model(x).argmax(1) == (y + 1) % 10, higher_is_better=True)
    rows.load({})

    def fresh():
        return start(digits, MLP | {"width": 64}, task="shifted", metric="score", steps=40, **settings)

    cut = fresh()
    list(itertools.islice(cut.advance(), 15))
    state = safetensors.torch.load(saved.to_bytes(checkpoints.save(cut)))
    whole, resumed = finish(fresh()), fresh()
    checkpoints.restore(resumed, state)
    assert finish(resumed) == whole and resumed.result["test_score"] > 0.7


def test_a_loss_is_given_the_module_in_bfloat16_too(registry, digits):
    seen = []

    def loss(model, inputs, targets):
        seen.append(model(inputs).dtype)
        return sum(parameter.square().sum() for parameter in model.parameters())

    registry.task("small", loss, lambda model, x, y: y)
    rows.load({})
    next(start(digits, MLP, task="small", metric="score", numerics={"precision": "bf16"}).advance())
    assert seen == [torch.bfloat16]


def squares(model, x, y):
    return (model(x) - y).square()


def mean_square(model, x, y):
    return squares(model, x, y).mean()


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        ({"loss": squares}, r"`loss` must give a tensor with one value, but gave shape \(128, 1\)"),
        ({"loss": lambda *given: mean_square(*given).item()}, "but gave a float"),
        ({"loss": lambda *given: mean_square(*given).detach()}, "gives the model no gradient"),
        ({"loss": lambda model, x, y: model(x[:, :3]).sum()}, "it raised RuntimeError"),
        ({"loss": lambda model, x, y: model(x)[x[:, 0] < 0].mean()}, "a mean of no values"),
        ({"scores": mean_square}, r"one value for each of the 66 examples, but gave shape \(\)"),
        ({"scores": lambda model, x, y: (y, y)}, "needs a `summary`"),
        ({"scores": lambda model, x, y: y * math.nan}, "not all finite"),
        ({"summary": lambda mean: 1.0}, "`summary` must give a tensor"),
    ],
)
def test_a_broken_task_is_refused_before_it_is_queued(registry, broken, message):
    registry.task("mine", **{"loss": mean_square, "scores": squares} | broken)
    with pytest.raises(InvalidStudy, match=f"task: .*{message}"):
        check({"task": "mine", "dataset": "diabetes", "model": MLP, "activations": []}, {}, None)


def test_the_example_is_a_valid_study_and_checking_it_draws_no_numbers(burgers):
    before = torch.get_rng_state()
    design = check(document.parse((ROOT / "examples/burgers.yaml").read_bytes()), {}, None).design
    assert (design.task, design.metric.name, design.metric.direction) == ("burgers", "relative_l2", "lower")
    assert torch.equal(before, torch.get_rng_state())


def test_the_manuals_task_learns(registry, prepare):
    page, names = (ROOT / "docs/plugins.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], names)
    names["register"](registry)
    design = check(document.parse(re.search(r"(?s)```yaml\n(.*?)```", page)[1].encode()), {}, None).design
    data = Data(prepare("diabetes"), torch.device("cpu"), scaling="raw")
    settings = design.training | {"lr": 0.003}
    finish(run := start(data, design.arms[0].model, task=design.task, metric=design.metric.name, **settings))
    truth, usual = data.splits["test"].targets, data.splits["train"].targets.median()
    assert run.result["test_relative_error"] < 0.85 * ((usual - truth) / truth).abs().mean()

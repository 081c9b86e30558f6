import itertools
import math

import pytest
import safetensors.torch
import torch
from runs import finish, start
from studies import designed
from torch import nn

from actune import learning, saved
from actune.errors import InvalidStudy
from actune.nn import Formula, FractionalSoftplus, Gated, PReLU
from search_spaces.training import Training, completed
from workers import checkpoints
from workers.lbfgs import LBFGS
from workers.loop import Diverged

MLP = {"name": "mlp", "depth": 2, "width": 16}
SETTINGS = {"optimizer": "lbfgs", "batch_size": 65_536, "weight_decay": 0}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def minimise(model, loss, steps, **settings):
    """Each step's loss, and how often it was computed in all."""
    optimizer, calls = LBFGS(model, Training(**completed(SETTINGS | settings))), itertools.count()

    def gradients():
        next(calls)
        value = loss()
        (value + learning.gate_cost(model)).backward()
        return value.detach()

    return [float(optimizer.step(gradients, 1)) for _ in range(steps)], next(calls)


@pytest.mark.parametrize("size", [1e-8, 1, 1e8])
def test_it_finds_the_ridge_solution_whatever_the_size_of_the_loss(size):
    x, y, model = torch.randn(50, 6) * torch.logspace(-1, 1, 6), torch.randn(50, 1), nn.Linear(6, 1, bias=False)
    minimise(model, lambda: size * (model(x) - y).square().mean() / 2, 60, weight_decay=0.1 * size)
    exact = torch.linalg.solve(x.T @ x / 50 + 0.1 * torch.eye(6), x.T @ y / 50)
    torch.testing.assert_close(model.weight.detach().T, exact, atol=1e-5, rtol=1e-4)


def test_its_steps_are_those_of_torch_at_one_pass_each():
    x, y = torch.randn(40, 3), torch.randn(40, 1)
    ours, theirs = (nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)) for _ in range(2))
    theirs.load_state_dict(ours.state_dict())
    _, calls = minimise(ours, lambda: (ours(x) - y).square().mean(), 10)
    reference = torch.optim.LBFGS(theirs.parameters(), max_iter=10, max_eval=100, line_search_fn="strong_wolfe")

    def closure():
        reference.zero_grad()
        loss = (theirs(x) - y).square().mean()
        loss.backward()
        return loss

    reference.step(closure)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-3, rtol=0)
    assert calls == reference.state[theirs[0].weight]["func_evals"]


def test_it_goes_on_where_rounding_hides_the_gain():
    model, goal = nn.Linear(5, 1, bias=False), torch.randn(5)
    minimise(model, lambda: 1e4 + (torch.logspace(-3, -1, 5) * (model.weight - goal).square()).sum(), 40)
    torch.testing.assert_close(model.weight.detach()[0], goal, atol=1e-3, rtol=0)


def test_orders_stop_at_their_bounds_and_can_leave_them():
    x, shape = torch.linspace(-3, 3, 50)[:, None].expand(-1, 3), FractionalSoftplus(3, bounds=[0, 1])
    goal = torch.cat([FractionalSoftplus(order=a, bounds=[-1, 2])(x[:, :1]) for a in (-0.5, 0.4, 1.3)], 1).detach()
    minimise(shape, lambda: (shape(x) - goal).square().mean(), 40)
    assert shape.weight.tolist() == pytest.approx([0, 0.4, 1], abs=1e-3)
    assert shape.weight.min() == 0 and shape.weight.max() == 1


def test_each_of_a_formulas_parameters_keeps_to_its_own_bounds():
    shape = Formula(f="a * x + b", parameters={"a": 1.0, "b": 0.0}, bounds={"a": [0, 2], "b": [-1, 1]})
    x = torch.linspace(-3, 3, 50)
    minimise(shape, lambda: (shape(x) - (5 * x - 4)).square().mean(), 20)
    assert shape.weight.tolist() == [2, -1]


def test_a_shape_takes_no_weight_decay():
    x, shape = -torch.ones(4, 1), PReLU()
    minimise(shape, lambda: (shape(x) - 0.7 * x).square().mean(), 10, weight_decay=10)
    assert shape.weight.item() == pytest.approx(0.7)


def test_the_gate_cost_is_part_of_what_is_minimised():
    x, shape = torch.ones(4, 1), Gated(branches=["relu", "tanh"], gate_cost=0.4)
    minimise(shape, lambda: (shape(x) - 0.6).square().mean(), 60)
    # ReLU gives more for its cost, and its gate g minimises (g - 0.6)^2 + 0.2 g.
    assert shape.usage() == pytest.approx({"relu": 0.5, "tanh": 0}, abs=0.01)


@pytest.mark.parametrize("beyond", [math.nan, math.inf, 1e30])
def test_a_step_that_goes_too_far_is_taken_back(beyond):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    weight = model.weight
    losses, _ = minimise(model, lambda: (weight - 0.1).square().sum() * (beyond if weight > 0.2 else 1), 10)
    assert weight.item() == pytest.approx(0.1) and losses == sorted(losses, reverse=True)


def test_a_finished_search_costs_nothing_more():
    model = nn.Linear(2, 1)
    losses, calls = minimise(model, lambda: (model(torch.ones(2)) - 3).square().sum(), 300)
    assert losses[-1] < 1e-10 and calls < 100


def test_a_loss_that_is_no_number_is_a_divergence(digits):
    run = start(digits, MLP, steps=5, **SETTINGS)
    run.model[1].weight.data.fill_(math.nan)
    with pytest.raises(Diverged, match="training loss was not a finite number"):
        finish(run)


def test_it_learns_digits_with_dropout_and_the_loss_never_rises(digits):
    run = start(digits, MLP | {"width": 32, "dropout": 0.05}, epochs=40, **SETTINGS | {"weight_decay": 1e-3})
    losses = finish(run)[0]["train_loss"]
    assert len(losses) == run.steps == 40 and losses[:10] == sorted(losses[:10], reverse=True)
    assert run.result["test_accuracy"] > 0.93


@pytest.mark.parametrize("kernels", ["fused", "plain"])
def test_the_batch_size_only_says_how_much_is_computed_at_once(digits, kernels):
    count = len(digits.splits["train"].rows)
    curves = [
        finish(start(digits, MLP, epochs=5, numerics={"kernels": kernels}, **SETTINGS | {"batch_size": size}))[0]
        for size in (count, count // 2 + 7)
    ]
    assert count % 2 == 0 and curves[0]["train_loss"] == pytest.approx(curves[1]["train_loss"], rel=1e-4)


def test_a_frozen_shape_stands_still(digits):
    run = start(digits, MLP, {"name": "gated", "frozen_epochs": 1}, steps=30, **SETTINGS)
    openings = finish(run)[2]["sites"][0]["history"]["relu"]["max"]
    assert openings[0::2][:5] == openings[1::2] and openings[-1] != openings[0]


@pytest.mark.parametrize(
    ("model", "turns"),
    [(MLP | {"dropout": 0.2}, turns) for turns in (0, 2, 4, 7, 12)] + [({"name": "vgg", "blocks": [1], "width": 4}, 7)],
)
def test_a_restored_run_ends_with_the_same_numbers(digits, model, turns):
    def fresh():
        activation = {"name": "fractional_softplus", "frozen_epochs": 1, "learning_epochs": 4}
        return start(digits, model, activation, steps=30, **SETTINGS | {"weight_decay": 1e-3})

    cut = fresh()
    list(itertools.islice(cut.advance(), turns))
    state = safetensors.torch.load(saved.to_bytes(checkpoints.save(cut)))
    whole, resumed = finish(fresh()), fresh()
    checkpoints.restore(resumed, state)
    assert finish(resumed) == whole


def test_its_defaults_are_its_own_and_nothing_is_tuned():
    design = designed(training={"optimizer": "lbfgs"})
    settings = design.configure(design.arms[0], {})[1]
    assert [settings[name] for name in ("steps", "batch_size", "lr", "weight_decay")] == [500, 2**14, 1, 0]
    assert designed(training={"optimizer": "lbfgs", "epochs": 7}).training["steps"] is None


@pytest.mark.parametrize(
    "setting",
    [
        {"momentum": 0.5},
        {"schedule": "cosine"},
        {"warmup_steps": 5},
        {"gradient_clip": 1},
        {"augment": {"choices": ["none", "crop"]}},
        {"optimizer": {"choices": ["adamw", "lbfgs"]}},
    ],
)
def test_settings_that_do_not_apply_are_refused(setting):
    with pytest.raises(InvalidStudy, match=f"training.{next(iter(setting))}.* lbfgs"):
        designed(training={"optimizer": "lbfgs"} | setting)

"""Adapted models under checkpointing, called in parts, and given other leading dimensions."""

import copy
import functools
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

from actune import adapt
from actune.errors import UnsupportedModelError

ROWS = torch.linspace(-2, 2, 20).view(5, 4)


def directly(function, *args):
    return function(*args)


class Stage(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.linear, self.activation = nn.Linear(4, 4), activation

    def forward(self, x):
        return self.activation(self.linear(x))


class Net(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.a, self.b, self.c = (nn.Linear(4, 4) for _ in range(3))
        self.relu = nn.ReLU()
        self.reused = Stage(F.relu)
        self.stages = nn.Sequential(Stage(self.relu), Stage(self.relu), Stage(F.elu))
        self.body, self.through = body, directly

    def step(self, x):
        return F.relu(self.b(x))

    def shared_step(self, x):
        return self.relu(self.b(x))

    @staticmethod
    def bend(x):
        return F.elu(x)

    def features(self, x):
        return F.relu(self.a(x))

    def probabilities(self, x):
        return self(x).relu().sigmoid()

    def forward(self, x):
        return self.c(self.body(self, self.a(x)))


def method(m, x):
    return m.bend(m.through(m.step, F.relu(x)))


def method_twice(m, x):
    return m.through(m.step, m.through(m.step, x))


def shared_module(m, x):
    return m.relu(m.through(m.shared_step, m.relu(x)))


def closure(m, x):
    return m.through(lambda h: m.relu(m.b(h).tanh()), m.relu(x).tanh()).relu()


def submodules(m, x):
    for stage in (m.reused, *m.stages, m.reused):
        x = m.through(stage, x)
    return x


def nested(m, x):
    return m.through(lambda h: m.through(m.step, m.relu(F.relu(h))).relu(), m.relu(x))


def inline(m, x):
    return m.through(lambda h: h * F.softplus(h).tanh(), m.step(x))


def sequence(m, x):
    if m.through is directly:
        return m.stages(x)
    return checkpoint_sequential(m.stages, 3, x, **m.through.keywords)


def adapted(model, example=ROWS, activation="gated", placement="all"):
    torch.manual_seed(0)
    model = adapt(model, example, activation, placement)
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    return model


def gradients(model):
    model.zero_grad()
    (model(ROWS).square().sum() + model(2 * ROWS).sum()).backward()
    return {name: parameter.grad for name, parameter in model.named_parameters()}


@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize("placement", ["all", "late"])
@pytest.mark.parametrize("body", [method, method_twice, shared_module, closure, submodules, nested, inline, sequence])
def test_checkpointing_changes_no_gradient(body, placement, reentrant):
    saving = functools.partial(checkpoint, use_reentrant=reentrant)
    for when_adapted in (directly, saving):
        original = Net(body)
        original.through = when_adapted
        model = pickle.loads(pickle.dumps(adapted(original, placement=placement)))
        model.through = directly
        true = gradients(model)
        model.through = saving
        torch.testing.assert_close(gradients(model), true)


def test_an_unknown_kind_of_recomputation_is_refused():
    class Recomputed(torch.autograd.Function):
        @staticmethod
        def forward(ctx, function, x):
            return function(x)

    model = Net(closure)
    model.through = Recomputed.apply
    with pytest.raises(UnsupportedModelError, match="custom autograd function"):
        adapt(model, ROWS)


def test_parts_called_alone_use_their_own_sites():
    model = copy.deepcopy(adapted(Net(method)))
    first = model.activations.calls[0](model.a(ROWS))
    assert torch.equal(model.c(model.bend(model.step(first))), model(ROWS))
    assert torch.equal(model.probabilities(ROWS), model(ROWS).relu().sigmoid())
    model = adapted(Net(sequence))
    x = model.a(ROWS)
    for stage in model.stages:
        x = stage(x)
    assert torch.equal(model.c(x), model(ROWS))


def through_a_childs_method(m, x):
    return m.through(m.reused.forward, m.step(x))


def test_a_childs_method_that_the_parent_calls():
    model = adapted(Net(through_a_childs_method))
    assert torch.equal(model.c(model.reused(model.step(model.a(ROWS)))), model(ROWS))


def test_a_part_with_no_single_site_is_refused():
    with pytest.raises(UnsupportedModelError, match=r"`Net\.step` serves several sites"):
        adapted(Net(method_twice)).step(ROWS)
    with pytest.raises(UnsupportedModelError, match=r"`Net\.features` applies relu"):
        adapted(Net(method)).features(ROWS)
    alike = adapted(Net(method_twice), activation="gelu")
    assert torch.equal(alike.step(ROWS), F.gelu(alike.b(ROWS)))


@pytest.mark.parametrize("body", [method, inline])
def test_routed_methods_and_expressions_compile(body):
    model = adapted(Net(body))
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(model, backend="eager", fullgraph=True)(ROWS), model(ROWS))


@pytest.mark.parametrize("granularity", ["channel", "node"])
def test_shapes_follow_their_axis_whatever_leads_it(granularity):
    activation = {"name": "gated", "granularity": granularity}
    dense, x = adapted(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), activation=activation), torch.randn(4, 4, 4)
    torch.testing.assert_close(dense(x), torch.stack([dense(rows) for rows in x]))
    torch.testing.assert_close(dense(x[0, 0]), dense(x)[0, 0])
    for example in (x, x[None]):
        convolution = adapted(nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU()), example, activation)
        torch.testing.assert_close(convolution(x), convolution(x[None])[0])
        assert convolution[1].dim == -3

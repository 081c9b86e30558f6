import copy
import functools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import actune
from actune import network
from actune.activations import ACTIVATIONS
from actune.adaptation.preserving import Departure
from actune.adaptation.swap import placed
from actune.models import MODELS
from actune.nn import MODULES, Gated, Snake
from actune.options import Entry

TYPED = {"name": "formula", "f": "x * tanh(a * x)", "parameters": {"a": 2}}
LEARNED = [name for name, module in MODULES.items() if "learn" in module.options and name != "formula"] + [TYPED]


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first, self.last, self.function = nn.Linear(4, 6), nn.Linear(6, 2), function
        self.slopes = nn.Parameter(torch.rand(6))

    def forward(self, x):
        x = 4 * self.first(x)
        return self.last(F.prelu(x, self.slopes) if self.function is F.prelu else self.function(x))


class QuickGELU(nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(1.702 * x)


def in_place(x):
    F.celu(x, 0.5, inplace=True)
    return x


KNOWN = [
    *(nn.ReLU(inplace=True), nn.LeakyReLU(0.2), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Tanh(), nn.ELU()),
    *(nn.Softplus(), nn.Sigmoid(), nn.SELU(), nn.ReLU6(), nn.Hardswish(), QuickGELU(), torch.relu_),
    functools.partial(F.leaky_relu, negative_slope=0.1),
    lambda x: 0.5 * x * (1 + torch.erf(x / 2**0.5)),
    lambda x: x * F.relu6(x + 3) / 6,
]
OTHERS = [
    *(nn.PReLU(6, 0.4), nn.ELU(0.3, inplace=True), nn.Softplus(beta=3), nn.RReLU(), Snake(6), F.prelu, in_place),
    lambda x: 2 * x * torch.sigmoid(3 * x),
    lambda x: x.mul_(torch.sigmoid(x + 1)),
]


def preserved(function, activation, dtype=torch.float32, **settings):
    torch.manual_seed(0)
    model, x = Calling(copy.deepcopy(function)).eval().to(dtype), torch.randn(50, 4, dtype=dtype)
    adapted = actune.adapt(model, x[:1], activation, preserve=True, **settings)
    torch.testing.assert_close(adapted(x), model(x), atol=1e-5, rtol=0)
    return model, adapted, x


@pytest.mark.parametrize("activation", LEARNED, ids=str)
def test_every_family_starts_as_the_site_did_and_learns_away(activation):
    model, adapted, x = preserved(nn.GELU(), activation)
    shape = placed(adapted)[1]
    before, optimizer = shape.weight.clone(), torch.optim.SGD(shape.parameters(), 1e-3)
    for _ in range(3):
        optimizer.zero_grad()
        (adapted(x) - model(x) - x[:, :2]).sum().neg().backward()
        optimizer.step()
    assert (shape.weight != before).view(len(shape.defined), -1)[0].any()
    assert not torch.allclose(adapted(x), model(x), atol=1e-6, rtol=0)
    for function in KNOWN[:7]:  # in float64, which compiles nothing
        preserved(function, activation, torch.float64)


@pytest.mark.parametrize("function", KNOWN, ids=lambda function: type(function).__name__)
def test_a_known_function_stays_one_kernel(function):
    _, adapted, _ = preserved(function, "scaled_relu")
    assert placed(adapted)[1].origin


@pytest.mark.parametrize("function", OTHERS, ids=lambda function: type(function).__name__)
def test_any_other_function_is_kept_beside_the_new_one(function):
    model, adapted, x = preserved(function, "swish")
    assert isinstance(placed(adapted)[1], Departure)
    again = actune.adapt(adapted, x[:1], "xielu", preserve=True)
    torch.testing.assert_close(again(x), model(x), atol=1e-5, rtol=0)
    again(x).sum().backward()
    assert placed(again)[1].share.weight.grad.all()


@pytest.mark.parametrize(
    ("function", "activation", "starts"),
    [
        (nn.ReLU(), "fractional_relu", {"order": 0}),
        (nn.ReLU(), "prelu", {"slope": 0}),
        (nn.ReLU(), {"name": "prelu", "slope": 0.5}, {"slope": 0.5, "new share": 0}),
        (nn.SiLU(), "swish", {"beta": 1}),
        (nn.SiLU(), "acon", {"p": 1, "q": 0, "beta": 1}),
        (nn.Mish(), "blend", {"share": 1}),
    ],
)
def test_a_family_uses_its_own_parameters_where_they_allow(function, activation, starts):
    _, adapted, _ = preserved(function, activation, torch.float64, granularity="layer")
    assert placed(adapted)[1].readings() == starts


def test_gates_are_still_read_as_gates():
    assert Gated(3, origin="relu(x)").usage() == {"sigmoid": 0.5, "tanh": 0.5, "relu": 0.5}


def test_a_plugins_learned_activation_is_preserved_and_a_fixed_one_is_not(monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "own", Entry(lambda site: nn.PReLU(), ""))
    model, _, x = preserved(nn.GELU(), "own")
    assert isinstance(actune.adapt(model, x, "tanh", preserve=True).function, nn.Tanh)


def test_a_study_preserves_a_pretrained_model(monkeypatch):
    def trained(shape, outputs):
        model = Calling(nn.GELU())
        model.pretrained = True
        return model

    def outputs(changes, **rules):
        torch.manual_seed(0)
        return network.build({"model": "trained gelu", "changes": changes, **rules}, (4,), 2)(torch.eye(4))

    monkeypatch.setitem(MODELS, "trained gelu", Entry(trained, ""))
    changes = [{"activation": "gated", "placement": "all"}]
    torch.testing.assert_close(outputs(changes), outputs([]), atol=1e-5, rtol=0)
    assert not torch.allclose(outputs(changes, first_rules=True), outputs([]), atol=1e-2)

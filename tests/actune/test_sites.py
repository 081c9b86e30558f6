"""Which calls are sites."""

import dataclasses
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.ops import SqueezeExcitation

from actune import adapt, learning, network, sites
from actune.activations import ACTIVATIONS
from actune.adaptation.survey import survey
from actune.errors import UnsupportedModelError
from actune.models import MODELS
from actune.options import Entry

ROWS = torch.linspace(-3, 3, 20).view(5, 4)


class Net(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.a, self.b, self.sigmoid, self.body = nn.Linear(4, 4), nn.Linear(4, 4), nn.Sigmoid(), body

    def forward(self, x):
        return self.body(self, self.a(x))


@dataclasses.dataclass
class Prediction:
    value: torch.Tensor


class Percent(nn.Module):
    def forward(self, x):
        return 100 * x.sigmoid()


def names(model, example=ROWS):
    return [site.activation for site in sites(model, example)]


@pytest.mark.parametrize(
    "head",
    [
        torch.sigmoid,
        lambda y: 2 * y.tanh().view(-1).squeeze() + 1,
        lambda y: (y, F.softplus(y) + 1e-3),
        lambda y: {"mask": [F.hardsigmoid(y)]},
        lambda y: Prediction(y.sigmoid_()),
        lambda y: torch.cat([y.sigmoid(), y.tanh()], 1),
        lambda y: torch.distributions.Normal(y, F.softplus(y), validate_args=False),
    ],
)
def test_a_function_that_squashes_the_output_is_no_site(head):
    assert names(Net(lambda m, x: head(m.b(x.tanh())))) == ["tanh"]


def test_what_is_a_site_at_the_end_of_a_model():
    assert names(nn.Sequential(nn.ReLU(), nn.ReLU())) == ["relu", "relu"]
    assert names(nn.Sequential(nn.ReLU(), Percent())) == ["relu"]
    assert names(Net(lambda m, x: (hidden := x.tanh(), m.b(hidden)))) == ["tanh"]
    assert names(adapt(nn.Sequential(nn.ReLU()), ROWS, "tanh")) == ["tanh"]
    assert [site.activation for site in network.survey_model("quadratic", (4,), 3).sites] == ["softplus"]


@pytest.mark.parametrize("side", [1, 5])
@pytest.mark.parametrize("activation", [nn.ReLU6, nn.Hardtanh, nn.Sigmoid])
def test_the_features_that_a_gate_multiplies_keep_their_site(activation, side):
    model = nn.Sequential(activation(), SqueezeExcitation(4, 2), nn.Conv2d(4, 4, 1))
    assert names(model, torch.randn(2, 4, side, side)) == [activation.__name__.lower(), "relu"]


@pytest.mark.parametrize(
    ("name", "expression"),
    [
        ("mish", lambda x: x * torch.tanh(F.softplus(x))),
        ("mish", lambda x: torch.log1p(x.exp()).tanh().mul(x)),
        ("silu", lambda x: x.sigmoid() * x),
        ("silu", lambda x: x.mul_(x.sigmoid())),
        ("hardswish", lambda x: x * F.relu6(x + 3, inplace=True) / 6),
        ("hardswish", lambda x: (x * (F.relu6(x + 3) / 6)).add_(0)),
        ("gelu", lambda x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))),
        ("gelu", lambda x: 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))),
        ("x_sigmoid", lambda x: x * torch.sigmoid(1.702 * x)),
    ],
)
def test_an_activation_written_inline_is_one_site_and_is_replaced_whole(name, expression):
    model = Net(lambda m, x: expression(m.b(3 * expression(x))))
    assert names(model) == [name, name]
    early = adapt(model, ROWS, "elu", "early")
    torch.testing.assert_close(early(ROWS), expression(model.b(3 * F.elu(model.a(ROWS)))))
    assert names(early) == ["elu", name]
    both = adapt(early, ROWS, "gated", "late")
    both(ROWS).sum().backward()
    assert all(parameter.grad.any() for parameter in both.parameters())


def test_a_gate_that_reads_more_than_its_own_element_stays_a_gate():
    assert names(Net(lambda m, x: m.b(x * torch.sigmoid(x / x.std())))) == []
    assert names(Net(lambda m, x: m.b(x * torch.sigmoid(x * m.a.bias[0].exp())))) == []


def test_an_expression_around_a_module():
    class Swish(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate = nn.Sigmoid()

        def forward(self, x):
            return x * self.gate(x)

    assert torch.equal(adapt(nn.Sequential(Swish()), ROWS, "elu")(ROWS), F.elu(ROWS))
    model = Net(lambda m, x: m.b(x * m.sigmoid(x)))
    assert names(model) == ["silu"]
    with pytest.raises(UnsupportedModelError, match="cannot be replaced as a whole"):
        adapt(model, ROWS)


def test_the_first_rules_keep_the_numbers_of_stored_work():
    model = Net(lambda m, x: m.sigmoid(m.b(x * F.softplus(x).tanh())))
    assert [site.activation for site in survey(model, ROWS, first_rules=True).sites] == ["softplus", "tanh", "sigmoid"]


@pytest.fixture
def named(request, monkeypatch):
    def register(factory):
        entries = {request.node.name: Entry(factory, "")}
        monkeypatch.setattr(network, "MODELS", type(MODELS)("model", entries))
        return request.node.name

    return register


def test_integer_inputs(named):
    model = named(lambda shape, classes: nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 6), nn.GELU()))
    changes = [{"activation": "gated", "placement": "all"}]
    built = network.build({"model": model, "changes": changes}, (6,), 9, tokens=True)
    assert (built[2].features, built[2].dim) == ((6,), -1)
    assert built(torch.randint(9, (2, 3))).shape == (2, 3, 6)


def test_a_large_model_is_surveyed_on_shapes_alone(named):
    layers = lambda shape, classes: nn.Sequential(nn.Conv2d(1, 4096, 1), nn.ReLU(inplace=True))  # noqa: E731
    (site,) = network.survey_model(named(layers), (1, 2**14, 2**14), 2).sites  # four terabytes
    assert site.shape == (1, 4096, 2**14, 2**14)


def test_a_model_that_reads_values_is_accepted_unless_it_is_large(named):
    class Reading(nn.Module):
        def __init__(self, shape, classes):
            super().__init__()
            self.layers = nn.Sequential(nn.Conv1d(1, int(torch.tensor(8)), 1), nn.ReLU())

        def forward(self, x):
            return self.layers(x - x.max().item())

    model = named(Reading)
    assert [len(network.survey_model(model, (1, length), 2).sites) for length in (10, 5000)] == [1, 1]
    with pytest.raises(UnsupportedModelError, match="shapes alone"):
        network.survey_model(model, (1, 2**26), 2)


@pytest.mark.parametrize("reads", [True, False])
def test_shapes_alone_show_whether_an_overwritten_input_is_read(reads):
    model = Net(lambda m, x: m.b((x.relu_(), x)[reads]))
    assert survey(model, ROWS).needs_in_place == survey(model.to("meta"), ROWS.to("meta")).needs_in_place == reads


def test_no_activations_parameters_take_weight_decay(monkeypatch):
    class Scaled(nn.Module):
        def __init__(self, site):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(1))

        def forward(self, x):
            return self.scale * x.relu()

    monkeypatch.setitem(ACTIVATIONS, "own", Entry(Scaled, ""))
    model = nn.Sequential(nn.Linear(4, 4), nn.PReLU(), nn.Linear(4, 4, bias=False), nn.ReLU())
    model = adapt(model, ROWS, "own", "late")
    groups = learning.parameter_groups(model, lr=0.1, weight_decay=0.5)
    assert [group["weight_decay"] for group in groups for _ in group["params"]] == [0.5, 0.5, 0, 0.5, 0]
    assert [id(p) for group in groups for p in group["params"]] == [id(p) for p in model.parameters()]

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import actune
from actune import network
from actune.adaptation.gated_units import GatedUnit
from actune.errors import SettingError
from actune.nn import Swish

MODELS = {
    "gpt": ({"name": "gpt", "depth": 3, "width": 48, "dropout": 0.1}, torch.arange(16).view(2, 8) % 5),
    "vit": ({"name": "vit", "depth": 3, "width": 48}, torch.linspace(-1, 1, 128).view(2, 1, 8, 8)),
    "mlp": ({"name": "mlp", "depth": 3, "dropout": 0.1}, torch.linspace(-1, 1, 40).view(2, 20)),
}


def built(name, *changes):
    model, x = MODELS[name]
    torch.manual_seed(0)
    changes = [{"activation": activation, "placement": placement} for activation, placement in changes]
    return network.build({"model": model, "changes": changes}, x.shape[1:], 5, tokens=name == "gpt"), x


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


class Wired(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.up, self.other, self.down, self.wiring = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(6, 6), wiring

    def forward(self, x):
        return self.wiring(self, x)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("placement", "units"), [("all", 3), ("late", 2), ("sites:1+3", 2)])
def test_the_model_keeps_its_size_and_every_weight_learns(name, placement, units):
    plain, _ = built(name)
    after_plain = torch.rand(1)
    gated, x = built(name, ("swiglu", placement))
    assert torch.rand(1) == after_plain
    assert sum(isinstance(module, GatedUnit) for module in gated.modules()) == units
    assert count(gated) == pytest.approx(count(plain), rel=0.005)
    gated(x).square().sum().backward()
    assert all(parameter.grad.any() for parameter in gated.parameters())
    with torch.no_grad():  # where torch would run a transformer layer as one fused operator
        fast = gated.eval()(x)
    torch.testing.assert_close(fast, gated(x))


@pytest.mark.parametrize(("name", "function"), [("swiglu", F.silu), ("geglu", F.gelu), ("reglu", F.relu)])
def test_a_transformers_unit_is_the_papers_at_two_thirds_of_the_width(name, function):
    mlp, x = built("gpt", (name, "all"))[0].blocks[0].mlp, torch.randn(4, 48)
    w, v = mlp.up.weight.chunk(2)
    assert len(w) == 128 and float(v.detach().std()) == pytest.approx(float(w.detach().std()), rel=0.05)
    torch.testing.assert_close(mlp(x), (function(x @ w.T) * (x @ v.T)) @ mlp.down.weight.T)


def test_a_deep_stack_of_units_starts_with_a_moderate_output():
    plain = network.build({"model": {"name": "mlp", "depth": 12}, "changes": []}, (20,), 5)
    x = torch.randn(256, 20)
    assert actune.adapt(plain, x[:1], "reglu")(x).abs().max() < 20


def test_a_function_call_becomes_a_unit_too():
    model, x = Wired(lambda m, x: x + m.down(F.dropout(F.relu(m.up(x)), 0.1, m.training))).double(), torch.ones(2, 6)
    gated = actune.adapt(model, x.double(), "geglu").eval()
    gate, value = gated.up(x.double()).chunk(2, -1)
    torch.testing.assert_close(gated(x.double()), x + gated.down(F.gelu(gate) * value))
    assert (model.down.in_features, gated.down.in_features) == (6, 4)


def test_the_activation_inside_a_unit_is_a_site():
    own, x = built("gpt", ("swiglu", "all"))
    written = Wired(lambda m, x: m.down(F.silu(m.up(x)) * m.other(x)))
    for model, example, sites in ((own.eval(), x, 3), (written, torch.randn(2, 6), 1)):
        assert [site.activation for site in actune.sites(model, example)] == ["silu"] * sites
        learning = actune.adapt(model, example, "swish")
        assert sum(isinstance(module, Swish) for module in learning.modules()) == sites
        torch.testing.assert_close(learning(example), model(example), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "wiring",
    [
        lambda m, x: m.down(F.silu(m.up(x)) * m.other(x)),
        lambda m, x: m.down(F.relu(h := m.up(x))) + h,
        lambda m, x: m.down(h := F.relu(m.up(x))) + m.other(h),
        lambda m, x: (m.down(h := F.relu(m.up(x))), h),
        lambda m, x: m.up(F.relu(m.up(x))),
        lambda m, x: m.down(F.relu(F.layer_norm(m.up(x), [6]))),
        lambda m, x: F.relu(m.up(x)),
    ],
)
def test_a_site_whose_width_matters_elsewhere_is_refused(wiring):
    with pytest.raises(SettingError, match="between two linear layers.*site 1"):
        actune.adapt(Wired(wiring), torch.ones(2, 6), "swiglu")


def test_tied_weights_and_a_trained_model_are_refused():
    model = Wired(lambda m, x: m.other(m.down(F.relu(m.up(x)))))
    with pytest.raises(SettingError, match="cannot preserve"):
        actune.adapt(model, torch.ones(2, 6), "swiglu", preserve=True)
    model.other.weight = model.up.weight
    with pytest.raises(SettingError, match="between two linear layers"):
        actune.adapt(model, torch.ones(2, 6), "swiglu")

import math

import pytest
import torch
from torch import nn

import actune
from actune import network
from actune.models import MODELS
from actune.options import Entry


def weights(placement, activation="sine", model="mlp", shape=(2,)):
    torch.manual_seed(0)
    changes = [{"activation": activation, "placement": placement}] if placement else []
    built = network.build({"model": model, "changes": changes}, shape, 8)
    return [m.weight for m in built.modules() if isinstance(m, nn.Linear | nn.Conv2d | nn.BatchNorm2d)], torch.rand(1)


def fills(weight, bound):
    return 0.9 * bound < weight.abs().max() <= bound


HIDDEN = math.sqrt(6 / 128) / 30


@pytest.mark.parametrize(
    ("placement", "bounds"),
    [
        ("all", [1 / 2, HIDDEN, HIDDEN, HIDDEN, HIDDEN]),
        ("early", [1 / 2, HIDDEN, None, None, None]),
        ("late", [None, None, HIDDEN, HIDDEN, HIDDEN]),
        ("sites:2", [None, HIDDEN, None, None, None]),
    ],
)
def test_sine_draws_the_layers_that_feed_it_and_the_output_layer(placement, bounds):
    (own, next_draw), (drawn, next_after) = weights(None), weights(placement)
    for before, after, bound in zip(own, drawn, bounds, strict=True):
        assert fills(after, bound) if bound else torch.equal(before, after)
    assert next_draw == next_after
    assert all(map(torch.equal, own, weights(placement, "gated")[0]))


def test_convolutions_count_their_inputs_and_only_on_request():
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3), nn.ReLU(inplace=True), nn.Conv2d(16, 16, 3, groups=2), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.ConvTranspose2d(16, 8, 4, stride=2), nn.ReLU(), nn.Conv2d(8, 32, 1), nn.Sigmoid()),
    )
    x = torch.zeros(1, 3, 12, 12)
    drawn = actune.adapt(model, x, "sine", frequency=10, initialise=True)
    bounds = {0: 1 / 27, 2: math.sqrt(6 / 72) / 10, 5: math.sqrt(6 / 64) / 10, 7: math.sqrt(6 / 8) / 10}
    assert all(fills(drawn[place].weight, bound) for place, bound in bounds.items())
    assert all(map(torch.equal, model.parameters(), actune.adapt(model, x, "sine").parameters()))
    torch.testing.assert_close(drawn[1](x + 0.1), torch.sin(10 * (x + 0.1)))


def test_a_normalisation_before_a_sine_takes_the_scale():
    own, drawn = (weights(placement, model="vgg", shape=(3, 32, 32))[0] for placement in (None, "first:1"))
    assert torch.allclose(drawn.pop(1), own.pop(1) / 30)
    assert all(map(torch.equal, own, drawn))


def test_pretrained_weights_are_kept(monkeypatch):
    def trained(shape, outputs):
        model = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, outputs))
        model.pretrained = True
        return model

    monkeypatch.setitem(MODELS, "trained", Entry(trained, ""))
    assert all(map(torch.equal, weights(None, model="trained")[0], weights("all", model="trained")[0]))

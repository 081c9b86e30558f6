import pytest
import torch
from torch import nn

import actune
from workers.resemblance import distances


def measured(activation, x, **settings):
    model = actune.adapt(nn.Sequential(nn.ReLU()), x, activation, **settings)
    return distances(model, [x]).get(1)


def test_the_distance_is_the_difference_over_the_spread():
    x = torch.tensor([[1.0, 3.0]])
    assert measured("scaled_relu", x, scale=2.0)["relu"] == pytest.approx(5**0.5 / 2, rel=0.03)


def test_only_the_inputs_that_the_site_gets_count():
    x = torch.linspace(0, 3, 64).view(16, 4)
    assert measured("prelu", x, slope=0.9)["relu"] == 0
    assert measured("prelu", x - 1.5, slope=0.9)["relu"] > 0.5


def test_each_input_meets_its_own_units_shape():
    x = torch.randn(8, 2, 4, 4).abs() * torch.tensor([1, -1]).view(2, 1, 1)
    model = actune.adapt(nn.Sequential(nn.ReLU()), x, "prelu")
    model[0].weight.data = torch.tensor([5.0, 0.0])
    assert distances(model, [x.to(memory_format=torch.channels_last)])[1]["relu"] == 0


def test_a_fixed_or_dead_site_has_none():
    assert measured("gelu", torch.randn(4, 4)) is None
    assert measured("scaled_relu", -torch.ones(4, 4)) is None

"""The activations as a user would write them from the papers, with autograd finding the derivatives."""

import torch
import torch.nn.functional as F
from torch import nn


def per_channel(values, x):
    return values.view(-1, *[1] * (x.dim() - 2))


class PlainReLU(nn.Module):
    def __init__(self, channels, order=0.0):
        super().__init__()
        self.order = nn.Parameter(torch.full((channels,), order))

    def forward(self, x):
        a = per_channel(self.order.clamp(0, 1), x)
        return F.relu(x) * x.clamp_min(1e-3) ** -a * torch.exp(-torch.lgamma(2 - a))


class PlainSum(nn.Module):
    """The five-term Grunwald-Letnikov sum."""

    def __init__(self, channels, function, order=0.0, step=0.1, terms=5):
        super().__init__()
        self.order = nn.Parameter(torch.full((channels,), order))
        self.function, self.step, self.terms = function, step, terms

    def forward(self, x):
        a = per_channel(self.order.clamp(0, 2), x)
        weight = self.step**-a
        total = weight * self.function(x)
        for n in range(1, self.terms):
            weight = weight * (n - 1 - a) / n
            total = total + weight * self.function(x - n * self.step)
        return total


class PlainGated(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.gates = nn.Parameter(torch.zeros(3, channels))

    def forward(self, x):
        s, t, r = (per_channel(gate, x) for gate in self.gates.sigmoid())
        return s * torch.sigmoid(x) + t * torch.tanh(x) + r * F.relu(x)


PLAIN = {
    "fractional_relu": PlainReLU,
    "fractional_softplus": lambda channels, **options: PlainSum(channels, F.softplus, **options),
    "fractional_tanh": lambda channels, **options: PlainSum(channels, torch.tanh, **options),
    "gated": PlainGated,
}

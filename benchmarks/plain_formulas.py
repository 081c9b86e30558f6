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
        a = per_channel(self.order, x)
        return F.relu(x) * x.clamp_min(1e-3) ** -a * torch.exp(-torch.lgamma(2 - a))


class PlainSum(nn.Module):
    """The five-term Grunwald-Letnikov sum."""

    def __init__(self, channels, function, order=0.0, step=0.1, terms=5):
        super().__init__()
        self.order = nn.Parameter(torch.full((channels,), order))
        self.function, self.step, self.terms = function, step, terms

    def forward(self, x):
        a = per_channel(self.order, x)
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


class PlainRational(nn.Module):
    """By Horner's rule, with one set of coefficients for the layer."""

    def __init__(self, coefficients):
        super().__init__()
        self.above, self.below = nn.Parameter(coefficients[:6].clone()), nn.Parameter(coefficients[6:].clone())

    def forward(self, x):
        size, above, below = x.abs(), self.above[5], self.below[3].abs()
        for coefficient in self.above[:5].flip(0):
            above = above * x + coefficient
        for coefficient in self.below[:3].abs().flip(0):
            below = below * size + coefficient
        return above / (1 + below * size)


class PlainFormula(nn.Module):
    """`function(x, **parameters)`, with parameters for each channel."""

    def __init__(self, channels, function, parameters):
        super().__init__()
        self.function = function
        self.learned = nn.ParameterDict({name: torch.full((channels,), start) for name, start in parameters.items()})

    def forward(self, x):
        return self.function(x, **{name: per_channel(values, x) for name, values in self.learned.items()})


PLAIN = {
    "fractional_relu": PlainReLU,
    "fractional_softplus": lambda channels, **options: PlainSum(channels, F.softplus, **options),
    "fractional_tanh": lambda channels, **options: PlainSum(channels, torch.tanh, **options),
    "gated": PlainGated,
}


def with_plain(model, name, placement, example):
    """`model`, which has a ReLU or GELU module for each site, with `name` early, late or everywhere."""
    found = []
    hooks = [
        module.register_forward_pre_hook(lambda _, args, path=path: found.append((path, args[0].shape)))
        for path, module in model.named_modules()
        if isinstance(module, nn.ReLU | nn.GELU)
    ]
    with torch.no_grad():
        model.eval()(example)
    for hook in hooks:
        hook.remove()
    half = len(found) // 2
    for path, shape in {"all": found, "early": found[:half], "late": found[half:]}[placement]:
        if name == "gelu":
            model.set_submodule(path, nn.GELU())
        elif example.is_floating_point():
            model.set_submodule(path, PLAIN[name](shape[1]))
        else:  # a language model has its features last
            rows = nn.Flatten(0, 1), PLAIN[name](shape[2]), nn.Unflatten(0, (-1, shape[1]))
            model.set_submodule(path, nn.Sequential(*rows))
    return model.train()

"""The table of activations that `adapt` and studies can name."""

import math
from collections.abc import Callable
from typing import Any

from torch import nn

from actune import nn as adaptive
from actune.adaptation.site import Site
from actune.adaptation.surroundings import Layer
from actune.options import Entry, Option, Table

_GRANULARITY = Option(str, "channel", "what has a shape of its own", choices=("layer", "channel", "node"))


def _fixed(module: Callable[[], nn.Module], help: str) -> Entry[nn.Module]:
    return Entry(lambda site: module(), help, family="fixed")


def _adaptive(module: type[adaptive.Adaptive], family: str) -> Entry[nn.Module]:
    def build(site: Site, granularity: str, **settings: Any) -> nn.Module:
        if granularity == "layer":
            return module(**settings)
        # Dimensions count from the end, so that an input may have more or fewer leading ones than the example.
        rank = len(site.shape)
        if granularity == "node" and rank > 2:
            nodes = site.shape if site.feature_dim == 0 else site.shape[1:]
            return module(nodes, dim=-len(nodes), **settings)
        return module(site.shape[site.feature_dim], dim=site.feature_dim % rank - rank, **settings)

    return Entry(build, module.__doc__ or "", {"granularity": _GRANULARITY, **module.options}, family)


def _as_siren(layer: Layer, frequency: float) -> None:
    """Sitzmann and others (2020): after the first layer, what a sine is taken of has unit variance."""
    if layer.inputs is None:
        layer.weight.fill_(1 / frequency)
    else:
        bound = 1 / layer.inputs if layer.first else math.sqrt(6 / layer.inputs) / frequency
        layer.weight.uniform_(-bound, bound)


ACTIVATIONS: Table[nn.Module] = Table(
    "activation",
    {
        "relu": _fixed(nn.ReLU, "max(x, 0)"),
        "leaky_relu": _fixed(nn.LeakyReLU, "ReLU with slope 0.01 below zero"),
        "elu": _fixed(nn.ELU, "x, or exp(x) - 1 below zero"),
        "selu": _fixed(nn.SELU, "ELU scaled to keep unit variance"),
        "gelu": _fixed(nn.GELU, "x times the normal distribution function"),
        "silu": _fixed(nn.SiLU, "x sigmoid(x)"),
        "mish": _fixed(nn.Mish, "x tanh(softplus(x))"),
        "softplus": _fixed(nn.Softplus, "log(1 + exp(x))"),
        "sigmoid": _fixed(nn.Sigmoid, "1 / (1 + exp(-x))"),
        "tanh": _fixed(nn.Tanh, "the hyperbolic tangent"),
        "sine": Entry(
            lambda site, **settings: adaptive.Sine(**settings),
            adaptive.Sine.__doc__ or "",
            adaptive.Sine.options,
            "fixed",
            _as_siren,
        ),
        "fractional_relu": _adaptive(adaptive.FractionalReLU, "fractional"),
        "fractional_softplus": _adaptive(adaptive.FractionalSoftplus, "fractional"),
        "fractional_tanh": _adaptive(adaptive.FractionalTanh, "fractional"),
        "gated": _adaptive(adaptive.Gated, "gated"),
        # Controls: they add parameters, but no shape that ReLU's family lacks.
        "prelu": _adaptive(adaptive.PReLU, "fixed"),
        "scaled_relu": _adaptive(adaptive.ScaledReLU, "fixed"),
    },
)

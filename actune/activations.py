"""The table of activations that `adapt` and studies can name."""

import math
from collections.abc import Callable
from typing import Any

from torch import nn

from actune import nn as adaptive
from actune.adaptation.gated_units import GatedUnit
from actune.adaptation.site import Site
from actune.adaptation.surroundings import Layer
from actune.options import Choice, Entry, Option, Table


def _fixed(module: Callable[[], nn.Module], help: str) -> Entry[nn.Module]:
    return Entry(lambda site: module(), help, family="fixed")


def _gated_unit(inner: str) -> Entry[nn.Module]:
    module, _ = TORCHS_OWN[inner]
    help = f"The gated linear unit {inner}(x W) * (x V), narrowed so that the model has as many parameters as before."
    return Entry(lambda site: GatedUnit(module()), help, family="fixed", resizes=True)


def _adaptive(module: type[adaptive.Adaptive], initialise: Callable[..., None] | None) -> Entry[nn.Module]:
    def build(site: Site, granularity: str = "layer", **settings: Any) -> nn.Module:
        if granularity == "layer":
            return module(**settings)
        # Dimensions count from the end, so that an input may have more or fewer leading ones than the example.
        rank = len(site.shape)
        if granularity == "node" and rank > 2:
            nodes = site.shape if site.feature_dim == 0 else site.shape[1:]
            return module(nodes, dim=-len(nodes), **settings)
        return module(site.shape[site.feature_dim], dim=site.feature_dim % rank - rank, **settings)

    family, options = module.family, module.options
    if family.update_scale is not None:
        granularity = Option(
            str, family.granularity, "what has a shape of its own", choices=("layer", "channel", "node")
        )
        options = {"granularity": granularity, **options}
    return Entry(build, family.help, options, family.kind, initialise)


def _as_siren(layer: Layer, frequency: float) -> None:
    """Sitzmann and others (2020): after the first layer, what a sine is taken of has unit variance."""
    if layer.inputs is None:
        layer.weight.fill_(1 / frequency)
    else:
        bound = 1 / layer.inputs if layer.first else math.sqrt(6 / layer.inputs) / frequency
        layer.weight.uniform_(-bound, bound)


TORCHS_OWN: dict[str, tuple[Callable[[], nn.Module], str]] = {
    "relu": (nn.ReLU, "max(x, 0)"),
    "leaky_relu": (nn.LeakyReLU, "ReLU with slope 0.01 below zero"),
    "elu": (nn.ELU, "x, or exp(x) - 1 below zero"),
    "selu": (nn.SELU, "ELU scaled to keep unit variance"),
    "gelu": (nn.GELU, "x times the normal distribution function"),
    "silu": (nn.SiLU, "x sigmoid(x)"),
    "mish": (nn.Mish, "x tanh(softplus(x))"),
    "softplus": (nn.Softplus, "log(1 + exp(x))"),
    "sigmoid": (nn.Sigmoid, "1 / (1 + exp(-x))"),
    "tanh": (nn.Tanh, "the hyperbolic tangent"),
}
# A plug-in's activation takes the place of any other built-in one, so that a new family never breaks a plug-in.
RESERVED = {*TORCHS_OWN, "fractional_relu", "fractional_softplus", "fractional_tanh", "gated", "prelu", "scaled_relu"}
_GATED_UNITS = {"swiglu": "silu", "geglu": "gelu", "reglu": "relu"}
_INITIALISERS = {"sine": _as_siren}

ACTIVATIONS: Table[nn.Module] = Table(
    "activation",
    {
        **{name: _fixed(*row) for name, row in TORCHS_OWN.items()},
        **{name: _adaptive(module, _INITIALISERS.get(name)) for name, module in adaptive.MODULES.items()},
        **{name: _gated_unit(inner) for name, inner in _GATED_UNITS.items()},
    },
)


def entry_of(choice: Choice) -> Entry[nn.Module]:
    return ACTIVATIONS.find(choice if isinstance(choice, str) else choice.get("name"))

"""Starts a family as another function, so that a trained model is not harmed by taking it."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from actune.formulas.elementary import FUNCTIONS
from actune.formulas.expression import Expression, X, wrap
from actune.formulas.family import Definition, Family, Parameter
from actune.formulas.formula import formula
from actune.formulas.parser import parse
from actune.kernels import plain
from actune.options import at

SHARE = "new share"  # a formula's own parameters have no space in their names

# What models use, besides a leaky ReLU of any slope.
_KNOWN = (
    *(f"{name}(x)" for name in ("relu", "gelu", "gelu_tanh", "silu", "mish", "tanh", "sigmoid", "softplus", "elu")),
    *(f"{name}(x)" for name in ("selu", "relu6", "hardswish", "hardsigmoid", "softsign", "logsigmoid")),
    "relu(x)^2",
    "x * sigmoid(1.702 * x)",
    "clamp(x, -1, 1)",
)


def probe_points() -> Tensor:
    """Dense where activations bend, with some far out, where they may be clipped."""
    near = torch.linspace(-12, 12, 241, dtype=torch.float64, device="cpu") + 0.013
    far = near.new_tensor([20, 50, 300, 1e4, 1e6])
    return torch.cat([near.new_tensor([-1, 1e-4, -1e-4]), near, far, -far])


def _same(found: Tensor, wanted: Tensor) -> bool:
    return bool(((found - wanted).abs() <= 1e-7 * wanted.abs().clamp_min(1)).all())


@functools.lru_cache(maxsize=256)
def _at_probe_points(value: Expression) -> Tensor:
    points = probe_points()
    return plain.run(formula(value, 0), points, points[:0], None)[0]


def recognised(values: Tensor) -> str | None:
    """A formula for the function that has these `values` at the probe points, if it is a known one."""
    slope = -float(values[0])
    leaky = [f"leaky_relu(x, {slope!r})"] if abs(slope) < 1e6 else []
    for text in (*_KNOWN, *leaky):
        if _same(_at_probe_points(parse(text, {"x": X}, FUNCTIONS)), values):
            return text
    return None


def _starts_as(definition: Definition, wanted: Tensor) -> bool:
    parameters = definition.parameters.values()
    if any(parameter.drawn for parameter in parameters):
        return False
    return _same(_at_probe_points(definition.value(X, *(wrap(parameter.start) for parameter in parameters))), wanted)


def share_unit(update_scale: float) -> float:
    """Under SGD the share then learns as a weight does, at the family's default `update_scale`."""
    return 1 / math.sqrt(update_scale)


def starting_as(family: Family, settings: Mapping[str, Any], origin: str) -> Definition:
    """The family by its own parameters if they allow it, or else origin + share (family - origin), from share 0.

    A setting that differs from its default is kept.
    """
    with at("origin"):
        wanted = _at_probe_points(parse(origin, {"x": X}, FUNCTIONS))
    free = {name for name, option in family.options.items() if settings[name] == option.default}
    for landmark in ({}, *family.landmarks):
        if landmark.keys() <= free and _starts_as(found := family.define(**{**settings, **landmark}), wanted):
            return found
    own = family.define(**settings)

    def value(x: Expression, *values: Expression) -> Expression:
        before = parse(origin, {"x": x}, FUNCTIONS)
        return before + values[-1] * (own.value(x, *values[:-1]) - before)

    share = Parameter(0.0, (-1.0, 1.0), unit=share_unit(family.update_scale or 1))
    return Definition(value, {**own.parameters, SHARE: share})

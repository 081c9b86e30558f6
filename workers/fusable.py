"""Which activations the fused kernels can compute, and as what formula."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from actune import nn as adaptive
from actune.activations import TORCHS_OWN
from actune.adaptation.recognition import FUNCTIONS
from actune.formulas.elementary import BRANCHES
from actune.formulas.expression import X
from actune.formulas.formula import Formula, formula
from actune.kernels import Bounds

_NOTHING = torch.empty(0, dtype=torch.float32, device="cpu")


class Activation(NamedTuple):
    formula: Formula
    bounds: Bounds = None
    raw: Tensor = _NOTHING


IDENTITY = Activation(formula(X, 0))
_FIXED = {name: (module(), Activation(formula(BRANCHES[name](X), 0))) for name, (module, _) in TORCHS_OWN.items()}


def is_plain(module: nn.Module, home: str = "torch.") -> bool:
    """Whether leaving out its call leaves out nothing that a user added."""
    hooked = any(hooks for name, hooks in vars(module).items() if name.endswith("_hooks"))
    return type(module).__module__.startswith(home) and not hooked and "forward" not in vars(module)


def _is_like(module: nn.Module, known: nn.Module) -> bool:
    """Of the same class, with the same settings. Working in place changes no value."""
    settings = [name for name in getattr(known, "__constants__", ()) if name != "inplace"]
    same = type(module) is type(known) and all(getattr(module, name) == getattr(known, name) for name in settings)
    return same and is_plain(module)


def of_adaptive(module: adaptive.Adaptive, channels: int, rank: int) -> Activation | None:
    """If its shapes, should it have several, lie along the second of an input's `rank` dimensions."""
    by_channel = module.features == (channels,) and module.dim in (1, 1 - rank)
    return Activation(module.formula, module.bounds, module.weight) if by_channel or not module.features else None


def of_module(module: nn.Module, features: int) -> Activation | None:
    """For rows of that many features."""
    if isinstance(module, adaptive.Adaptive) and is_plain(module, adaptive.__name__):
        return of_adaptive(module, features, 2)
    return next((activation for known, activation in _FIXED.values() if _is_like(module, known)), None)


@functools.lru_cache(maxsize=256)
def _tried(function: Callable[..., Any], *settings: Any, **named: Any) -> tuple[Activation, bool] | None:
    known, activation = _FIXED[FUNCTIONS[function]]
    points = torch.linspace(-30, 30, 121, dtype=torch.float64, device="cpu")
    expected, found = known(points), function(points, *settings, **named)
    return (activation, found is points) if torch.equal(found, expected) else None


def of_call(function: Callable[..., Any], *settings: Any, **named: Any) -> tuple[Activation, bool] | None:
    """What `function(x, *settings, **named)` computes, and whether it does so in place."""
    are_constants = all(isinstance(value, int | float | str) for value in (*settings, *named.values()))
    return _tried(function, *settings, **named) if FUNCTIONS.get(function) in _FIXED and are_constants else None

"""The fractional activations as functions of an input and an order, which broadcast as usual."""

import types

import torch
from torch import Tensor

from actune import kernels
from actune.errors import SettingError
from actune.formulas.expression import X, parameter
from actune.formulas.families import METHOD_OPTIONS
from actune.formulas.formula import formula
from actune.formulas.fractional import ORDER_RANGES, fractional_value
from actune.options import complete

__all__ = ["fractional_relu", "fractional_softplus", "fractional_tanh"]

_SLACK = 0.01  # lets finite differences step over a bound; the fits reach this far


_BUILT = types.ModuleType("formulas")


def _built(base: str, method: str, step: float, terms: int) -> str:
    """The name in `_BUILT` of this formula. `torch.compile` can follow a name, but cannot trace a formula's making."""
    name = base + repr((method, step, terms)).encode().hex()
    if not hasattr(_BUILT, name):
        settings = complete(METHOD_OPTIONS, {"method": method, "step": step, "terms": terms})
        setattr(_BUILT, name, formula(fractional_value(base, **settings)(X, parameter(0)), 1))
    return name


# What `torch.compiler.assume_constant_result` does, without its seconds of imports.
vars(_built)["_dynamo_marked_constant"] = True


def _fractional(base: str, x: Tensor, order: Tensor | float, method: str, step: float, terms: int) -> Tensor:
    low, high = ORDER_RANGES[base]
    if not isinstance(order, Tensor):
        order = torch.full((), order, dtype=torch.float64 if x.dtype == torch.float64 else torch.float32)
    if kernels.traced() or not order.is_cpu:
        # Reading the values would break the trace, or stall the device.
        order = torch.where((order >= low - _SLACK) & (order <= high + _SLACK), order, torch.nan)
    elif order.numel():
        for extreme in map(float, order.detach().double().aminmax()):
            if not low - _SLACK <= extreme <= high + _SLACK:
                raise SettingError(f"fractional_{base} takes orders from {low:g} to {high:g}, got {extreme:g}")
    if order.dim():
        if order.dtype == torch.float64:
            x = x.double()
        shape = torch.broadcast_tensors(x.detach(), order.detach())[0].shape
        if shape != x.shape:
            x = x.expand(shape)
    else:
        order = order.to(x.device)
    return kernels.apply(getattr(_BUILT, _built(base, method, step, terms)), x, order)


def fractional_relu(
    x: Tensor, order: Tensor | float, *, method: str = "exact", step: float = 0.1, terms: int = 5
) -> Tensor:
    """ReLU differentiated `order` times, in [-1, 1]: half its square at -1, ReLU at 0, a step at 1."""
    return _fractional("relu", x, order, method, step, terms)


def fractional_softplus(
    x: Tensor, order: Tensor | float, *, method: str = "exact", step: float = 0.1, terms: int = 5
) -> Tensor:
    """Softplus differentiated `order` times, in [-1, 2]: softplus at 0, sigmoid at 1, a bell at 2."""
    return _fractional("softplus", x, order, method, step, terms)


def fractional_tanh(
    x: Tensor, order: Tensor | float, *, method: str = "exact", step: float = 0.1, terms: int = 5
) -> Tensor:
    """Tanh differentiated `order` times, in [-1, 2]: ReLU-like at -1, tanh at 0, sech^2 at 1."""
    return _fractional("tanh", x, order, method, step, terms)

"""Holds learned parameters within bounds, in such a way that they can always learn their way back inside."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

Bounds = tuple[tuple[float, float], ...] | None  # one pair for all of a formula's parameters, or one for each


def clamped(raw: Tensor, bounds: Bounds) -> Tensor:
    if bounds is None or len(bounds) == 1:
        return raw.clamp(*bounds[0]) if bounds else raw
    return torch.stack([row.clamp(*pair) for row, pair in zip(raw.unbind(), bounds, strict=True)])


def not_outward[Values: (Tensor, NDArray[Any])](grad: Values, raw: Values, held: Values) -> Values:
    """Drop only the gradients that would push a value further outside its bounds.

    A plain clamp would strand an order for good once an optimizer step had carried it over a bound.
    """
    kept: Values = grad * ((held - raw) * grad <= 0)
    return kept


class _Bounded(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(raw: Tensor, held: Tensor) -> Tensor:
        return held.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return not_outward(grad, *ctx.saved_tensors), None


class _BoundedBothWays(_Bounded):
    """Also for forward mode, which `torch.compile` refuses to see defined."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: Any) -> Tensor:
        raw, held = ctx.saved_tensors
        return torch.where(raw == held, tangent, 0)


def bounded(raw: Tensor, bounds: Bounds) -> Tensor:
    """`clamped`, with the gradients of `not_outward`."""
    if bounds is None:
        return raw
    held: Tensor = (_Bounded if torch.compiler.is_compiling() else _BoundedBothWays).apply(
        raw, clamped(raw.detach(), bounds)
    )
    return held

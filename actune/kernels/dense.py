"""A run of linear layers, each with its activation, as one autograd node on a CPU.

The products go to oneDNN: torch's default, MKL, uses only half of an AMD processor's vector width.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from actune.kernels import Bounds, cpu, not_outward
from actune.kernels.formulas import Formula

_ONEDNN_FROM = 2**20  # multiplications; below this its set-up costs more than it saves
_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if _ONEDNN and x.shape[0] * weight.numel() >= _ONEDNN_FROM:
        product: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
        return product
    return torch.nn.functional.linear(x, weight, bias)


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, activations: Sequence[tuple[Formula, Bounds]], *parameters: Tensor) -> Tensor:
        ctx.layers = []
        for place, (formula, bounds) in enumerate(activations):
            weight, bias, raw = parameters[3 * place : 3 * place + 3]
            summed, held = _linear(x, weight, bias), raw.clamp(*bounds) if bounds else raw
            ctx.layers.append((x, weight, summed, formula, bounds, raw, held))
            x = cpu.run(formula, summed, held, None)[0]
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        grads: list[Tensor | None] = []
        while ctx.layers:
            x, weight, summed, formula, bounds, raw, held = ctx.layers.pop()
            grad, by_raw = cpu.run(formula, summed, held, grad)
            by_raw = not_outward(by_raw, raw, held) if bounds and by_raw is not None else by_raw
            grads[:0] = _linear(grad.T, x.T), grad.sum(0), by_raw
            grad = _linear(grad, weight.T) if ctx.layers or ctx.needs_input_grad[0] else None
        return grad, None, *grads


def layers(x: Tensor, activations: Sequence[tuple[Formula, Bounds]], parameters: Sequence[Tensor]) -> Tensor:
    """For float32 rows, and one backward pass. `parameters` has each layer's weight, bias and activation's."""
    result: Tensor = _Dense.apply(x, activations, *parameters)
    return result

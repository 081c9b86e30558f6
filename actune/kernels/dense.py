"""A run of linear layers, each with its activation, as one autograd node on a CPU.

A small network's step is mostly the cost of calling operators. So every buffer and kernel argument is made once,
and the arithmetic goes through NumPy, whose calls are cheaper. Its BLAS also uses all of an AMD processor's vector
width, where torch's uses half.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from actune.kernels import Bounds, cpu, not_outward
from actune.kernels.formulas import Formula
from actune.kernels.passes import Activate, Normalise

_Array = NDArray[np.float32]


class Layer(NamedTuple):
    linear: nn.Linear
    formula: Formula
    bounds: Bounds
    raw: Tensor  # the formula's parameters, per layer or per unit


def _multiply(left: _Array, right: _Array, out: _Array) -> None:
    if torch.get_num_threads() == 1:
        np.matmul(left, right, out=out)
    else:  # NumPy's threads would fight torch's
        torch.mm(torch.from_numpy(left), torch.from_numpy(right), out=torch.from_numpy(out))


class _Buffers:
    """One layer's, for batches of `rows`. In the backward pass `summed` and `out` hold their own gradients."""

    def __init__(self, layer: Layer, rows: int) -> None:
        self.parameters = layer.linear.weight, layer.linear.bias, layer.raw
        self.grads = [torch.empty_like(parameter) for parameter in self.parameters]
        self.weight, self.bias, raw = (parameter.detach().numpy() for parameter in self.parameters)
        self.by_weight, self.by_bias, by_raw = (grad.numpy() for grad in self.grads)
        units, arity, self.bounds = len(self.bias), layer.formula.arity, layer.bounds
        self.raw, self.by_raw = (array.reshape(arity, -1 if arity else units) for array in (raw, by_raw))
        summed, out, table = torch.empty(rows, units), torch.empty(rows, units), torch.zeros(3 + arity, units)
        table[1] = 1  # batch norm's pass, left with nothing to do but add the bias
        self.summed, self.out, self.table = summed.numpy(), out.numpy(), table.numpy()
        self.activate = cpu.bound(Normalise(Activate(layer.formula, False), False), [summed], out, table)
        self.differentiate = cpu.bound(Normalise(Activate(layer.formula, True), False), [summed, out], summed, table)
        self.sums = self.differentiate.sums.numpy()

    def forward(self, x: _Array) -> _Array:
        self.x = x
        _multiply(x, self.weight.T, self.summed)
        self.table[2] = self.bias
        self.table[3:] = self.held = self.raw.clip(*self.bounds) if self.bounds else self.raw
        self.activate()
        return self.out

    def backward(self, by_x: _Array | None) -> None:
        self.sums.fill(0)
        self.differentiate()
        _multiply(self.summed.T, self.x, self.by_weight)
        if by_x is not None:
            _multiply(self.summed, self.weight, by_x)
        sums = self.sums.sum((0, 2))
        self.by_bias[:] = sums[0]
        by_raw = sums[2:] if self.raw.shape[1] > 1 else sums[2:].sum(1, keepdims=True)
        self.by_raw[:] = not_outward(by_raw, self.raw, self.held) if self.bounds else by_raw
        for parameter, grad in zip(self.parameters, self.grads, strict=True):
            if parameter.requires_grad:
                parameter.grad = grad if parameter.grad is None else parameter.grad + grad


class _Stacked(torch.autograd.Function):
    @staticmethod
    @np.errstate(all="ignore")  # the loss shows that a run has diverged
    def forward(ctx: Any, x: Tensor, weight: Tensor, layers: list[_Buffers]) -> Tensor:
        ctx.layers, rows = layers, x.detach().contiguous().numpy()
        for layer in layers:
            rows = layer.forward(rows)
        return torch.from_numpy(rows.copy())

    @staticmethod
    @np.errstate(all="ignore")
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None, None]:
        first, *others = ctx.layers
        ctx.layers[-1].out[:] = grad.numpy()
        for layer in reversed(others):
            layer.backward(layer.x)
        by_x = np.empty_like(first.x) if ctx.needs_input_grad[0] else None
        first.backward(by_x)
        return None if by_x is None else torch.from_numpy(by_x), None, None


class Stack:
    """For float32 rows. Each call is followed by one backward pass, and an optimizer that clears the gradients."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers, self.buffers = layers, list[_Buffers]()

    def __call__(self, x: Tensor) -> Tensor:
        if not self.buffers or len(self.buffers[0].out) != len(x):
            self.buffers = [_Buffers(layer, len(x)) for layer in self.layers]
        # The backward pass sets `grad` on the parameters itself. One is passed only so that there is such a pass.
        result: Tensor = _Stacked.apply(x, self.layers[0].linear.weight, self.buffers)
        return result

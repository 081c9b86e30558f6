"""A run of linear layers, each with its activation, as one autograd node on a CPU.

A small network's step is mostly the cost of calling operators. So every buffer and kernel argument is made once,
and the arithmetic goes through NumPy, whose calls are cheaper. Its BLAS also uses all of an AMD processor's vector
width, where torch's uses half.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from actune.formulas.formula import Formula
from actune.kernels import Bounds, cpu, not_outward, safety
from actune.kernels.passes import Activate
from workers.kernels.passes import Normalise

_Array = NDArray[np.float32]
_QUIETLY = np.errstate(all="ignore")  # the loss shows that a run has diverged


class Layer(NamedTuple):
    linear: nn.Linear
    formula: Formula
    bounds: Bounds
    raw: Tensor  # the formula's parameters, per layer or per unit
    gated: bool = False  # the second half of its outputs multiplies the activation of the first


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
        units, arity = layer.linear.out_features // (1 + layer.gated), layer.formula.arity
        self.weight, self.bias = (parameter.detach().numpy()[:units] for parameter in self.parameters[:2])
        self.by_weight, self.by_bias = (grad.numpy()[:units] for grad in self.grads[:2])
        raw, by_raw = layer.raw.detach().numpy(), self.grads[2].numpy()
        self.bounds = tuple(np.array(layer.bounds, np.float32).T[:, :, None]) if layer.bounds else None
        self.raw, self.by_raw = (array.reshape(arity, -1 if arity else units) for array in (raw, by_raw))
        like = self.grads[0]
        summed, out = like.new_empty(rows, units), like.new_empty(rows, units)
        table = like.new_zeros(3 + arity, units)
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


class _GatedBuffers(_Buffers):
    """In the backward pass `gate` holds the gradient of `value`."""

    def __init__(self, layer: Layer, rows: int) -> None:
        super().__init__(layer, rows)
        units = len(self.bias)
        self.value_weight, self.value_bias = (parameter.detach().numpy()[units:] for parameter in self.parameters[:2])
        self.by_value_weight, self.by_value_bias = (grad.numpy()[units:] for grad in self.grads[:2])
        self.gate, self.value = np.empty_like(self.out), np.empty_like(self.out)
        self.through_value = np.empty((rows, layer.linear.in_features), np.float32)

    def forward(self, x: _Array) -> _Array:
        self.gate[:] = super().forward(x)
        _multiply(x, self.value_weight.T, self.value)
        self.value += self.value_bias
        self.out *= self.value
        return self.out

    def backward(self, by_x: _Array | None) -> None:
        self.gate *= self.out
        self.out *= self.value
        _multiply(self.gate.T, self.x, self.by_value_weight)
        self.gate.sum(0, out=self.by_value_bias)
        super().backward(by_x)
        if by_x is not None:
            _multiply(self.gate, self.value_weight, self.through_value)
            by_x += self.through_value


class Stack:
    """For float32 rows. Each forward pass is followed by one backward, and an optimizer that clears the gradients."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.buffers: list[_Buffers] = []

    def fits(self, x: Tensor) -> bool:
        """Whether the kernels may be given these rows. The buffers hold on to the parameters, once checked."""
        unchecked = [] if self.buffers else self.layers
        parameters = [tensor for each in unchecked for tensor in (each.linear.weight, each.linear.bias, each.raw)]
        if not safety.on_cpu(safety.FLOAT32, x, *parameters):
            return False
        return x.dim() == 2 and len(x) > 0 and x.shape[1] == self.layers[0].linear.in_features

    def forward(self, x: Tensor) -> _Array:
        if not self.buffers or len(self.buffers[0].out) != len(x):
            self.buffers = [(_GatedBuffers if layer.gated else _Buffers)(layer, len(x)) for layer in self.layers]
        rows: _Array = x.detach().contiguous().numpy()
        for buffers in self.buffers:
            rows = buffers.forward(rows)
        return rows

    def backward(self, grad: _Array, by_x: Tensor | None) -> None:
        """Sets `grad` on the parameters, and fills `by_x`."""
        self.buffers[-1].out[:] = grad
        for buffers in self.buffers[:0:-1]:
            buffers.backward(buffers.x)
        self.buffers[0].backward(None if by_x is None else by_x.numpy())

    @_QUIETLY
    def gradients(self, x: Tensor, loss_of: Callable[[Tensor], Tensor]) -> Tensor:
        """Sets the gradients of a model that is this stack alone, and gives the loss of its outputs."""
        outputs = torch.from_numpy(self.forward(x)).requires_grad_()
        loss = loss_of(outputs)
        self.backward(torch.autograd.grad(loss, outputs)[0].numpy(), None)
        return loss.detach()

    def __call__(self, x: Tensor) -> Tensor:
        """For rows that `fits` accepts."""
        # One parameter is passed only so that autograd makes a backward pass.
        result: Tensor = _Stacked.apply(x, self.layers[0].linear.weight, self)
        return result


class _Stacked(torch.autograd.Function):
    @staticmethod
    @_QUIETLY
    def forward(ctx: Any, x: Tensor, weight: Tensor, stack: Stack) -> Tensor:
        ctx.stack, ctx.shape = stack, x.shape
        return torch.from_numpy(stack.forward(x).copy())

    @staticmethod
    @_QUIETLY
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None, None]:
        if not safety.on_cpu(safety.FLOAT32, grad):
            grad = torch.empty(grad.shape, dtype=torch.float32, device="cpu").copy_(grad.to_dense())
        by_x = grad.new_empty(ctx.shape) if ctx.needs_input_grad[0] else None
        ctx.stack.backward(grad.detach().numpy(), by_x)
        return by_x, None, None

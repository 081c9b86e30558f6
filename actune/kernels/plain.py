"""Runs a formula as ordinary torch operators, which any device, dtype or tracer understands."""

import torch
from torch import Tensor

from actune.formulas.formula import Formula
from actune.formulas.program import Program
from actune.kernels import torch_math


def evaluate(program: Program, x: Tensor, parameters: Tensor, grad: Tensor | None) -> tuple[Tensor, Tensor | None]:
    each = (parameters,) if program.arity == 1 else parameters.unbind()
    inputs = [tensor.to(parameters.dtype) for tensor in (x, grad) if tensor is not None]
    result, *terms = program.elements(torch_math, inputs, program.coefficients(torch_math, each))
    if result is inputs[0] or result is inputs[-1] or result.shape != x.shape:  # as for f = x, or a constant slope
        result = result.expand_as(x).clone()
    sums = [term.expand_as(x).sum_to_size(each[0].shape) for term in terms]
    return result.to(x.dtype), None if not sums else sums[0] if program.arity == 1 else torch.stack(sums)


def run(formula: Formula, x: Tensor, parameters: Tensor, grad: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The values or, given `grad`, the gradients of `x` and of any `parameters`."""
    return evaluate(formula.forward if grad is None else formula.backward, x, parameters, grad)


def differentiable(formula: Formula, x: Tensor, parameters: Tensor) -> Tensor:
    """The values, for autograd to take the gradients of."""
    return evaluate(formula.for_autograd, x, parameters, None)[0]

"""Runs a formula as ordinary torch operators, which any device, dtype or tracer understands."""

import torch
from torch import Tensor

from actune.kernels import torch_math
from actune.kernels.formulas import Formula


def run(formula: Formula, x: Tensor, parameters: Tensor, grad: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The values or, given `grad`, the gradients of `x` and of `parameters`. Both are differentiable."""
    each = parameters.unbind() if formula.arity > 1 else (parameters,)
    coefficients = formula.coefficients(torch_math, each)
    value, slopes = formula.evaluate(torch_math, x.to(parameters.dtype), coefficients)
    if grad is None:
        return value.to(x.dtype), None
    by_x, *by_parameters = (grad * slope for slope in slopes())
    sums = [products.sum_to_size(each[0].shape) for products in by_parameters]
    return by_x.to(x.dtype), torch.stack(sums) if formula.arity > 1 else sums[0]

"""Runs a formula on a GPU through `torch.compile`, over a view that hides the tensor's shape."""

import functools
import types
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from actune.formulas.formula import Formula
from actune.formulas.program import Program
from actune.kernels import plain
from actune.kernels.geometry import dense, geometry

Runner = Callable[[Formula, Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor | None]]

_broken = False


@functools.cache
def _compiled(*variant: object) -> Callable[[Program, Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor | None]]:
    # Dynamo allows a code object only a few specialisations, so each variant gets a copy of its own.
    copy = types.FunctionType(plain.evaluate.__code__.replace(), plain.evaluate.__globals__)
    return torch.compile(copy, fullgraph=True, dynamic=False)


def run(formula: Formula, x: Tensor, parameters: Tensor, grad: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The values or, given `grad`, the gradients of `x` and of `parameters`."""
    global _broken
    if _broken:
        return plain.run(formula, x, parameters, grad)
    like = torch.empty_like(x, device="meta")
    if like.stride() != x.stride():
        x = x.clone()
    stacked = formula.arity != 1
    layout = geometry(x.shape, x.stride(), parameters.shape[stacked:], 1)
    sizes = (x.numel() // (layout.units * layout.run), layout.units, layout.run)

    def view(tensor: Tensor) -> Tensor:
        return tensor.as_strided(sizes, (layout.units * layout.run, layout.run, 1)).detach()

    spread = layout.spread(parameters, formula.arity).view(*[formula.arity] * stacked, layout.units, 1)
    inputs = (view(x), spread.detach(), None if grad is None else view(dense(grad, x)))
    for tensor in inputs:
        if tensor is not None:
            first = int(stacked and tensor is inputs[1])
            for dim in range(first, tensor.dim()):
                if tensor.shape[dim] > 1:
                    torch._dynamo.maybe_mark_dynamic(tensor, dim)
    program = formula.forward if grad is None else formula.backward
    try:
        compiled = _compiled(program, x.dtype, x.device, *(size > 1 for size in sizes))
        with torch.autocast(x.device.type, enabled=False):
            out, sums = compiled(program, *inputs)
    except torch.OutOfMemoryError:
        raise
    # On a Python that it does not support, `torch.compile` raises a bare RuntimeError.
    except (RuntimeError, torch._dynamo.exc.FailOnRecompileLimitHit) as error:
        _broken = True
        warnings.warn(f"Actune's GPU kernels did not compile, so it runs unfused: {error}", stacklevel=2)
        return plain.run(formula, x, parameters, grad)
    # A new tensor rather than a view: autograd forbids changing a function's view in place.
    out = out.new_empty(0).set_(out.contiguous().untyped_storage(), 0, x.shape, x.stride())
    return out, None if sums is None else layout.gather(sums.contiguous(), parameters, formula.arity)

"""A formula as one node for autograd and for `torch.func`. Its derivatives are formulas, and so nodes, too."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from actune.errors import SettingError
from actune.formulas.formula import Formula
from actune.kernels import plain, safety
from actune.kernels.bounds import Bounds, bounded, clamped, not_outward
from actune.kernels.paths import runner
from actune.kernels.safety import ordinary


def _each(formula: Formula, parameters: Tensor) -> tuple[Tensor, ...]:
    return (parameters,) if formula.arity == 1 else parameters.unbind()


def _gradients(formula: Formula, x: Tensor, raw: Tensor, bounds: Bounds, grad: Tensor) -> tuple[Tensor, Tensor | None]:
    """In one pass, for the last derivative that is taken."""
    readable = not safety.traced() and ordinary(grad) and ordinary(x) and ordinary(raw)
    held = clamped(raw, bounds)
    by_x, by_raw = (runner(formula, x, raw) if readable else plain.run)(formula, x, held, grad)
    return by_x, not_outward(by_raw, raw, held) if bounds and by_raw is not None else by_raw


def _by_parameters(formula: Formula, x: Tensor, raw: Tensor, bounds: Bounds, grad: Tensor) -> Tensor:
    """Their gradient, in a form that can be differentiated again."""
    sums = [
        (grad * apply(formula.by_parameter(place), x, raw, bounds)).sum_to_size(one.shape)
        for place, one in enumerate(_each(formula, raw))
    ]
    by_raw = sums[0] if formula.arity == 1 else torch.stack(sums)
    return not_outward(by_raw, raw, clamped(raw, bounds)) if bounds else by_raw


def _is_intact(result: Tensor | None) -> bool:
    """Whether a backward pass can still go through this result of `_Activation`."""
    try:
        return result is not None and bool(getattr(result.grad_fn, "saved_tensors", ()))
    except RuntimeError:  # torch's answer once they are freed
        return False


def _is_wanted(node: Any) -> bool:
    """Whether the backward pass now running goes on to `node`. One that differentiates by x alone does not."""
    try:
        return node is not None and torch._C._will_engine_execute_node(node)
    except RuntimeError:  # torch's answer for a leaf that `autograd.grad` was asked about
        return True


class _Activation(torch.autograd.Function):
    # Bounds are applied in here because a second autograd node would double a small tensor's time.

    @staticmethod
    def forward(ctx: Any, x: Tensor, raw: Tensor, formula: Formula, bounds: Bounds) -> Tensor:
        ctx.formula, ctx.bounds, ctx.slope = formula, bounds, None
        ctx.save_for_backward(x, raw)
        return runner(formula, x, raw)(formula, x, clamped(raw, bounds), None)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, raw), formula, bounds = ctx.saved_tensors, ctx.formula, ctx.bounds
        if grad.layout != torch.strided:
            grad = grad.to_dense()
        if torch.is_grad_enabled():  # a higher derivative will be taken
            return *_Activation._differentiably(ctx, x, raw, grad.to(raw.dtype)), None, None
        ctx.slope = None
        return *_gradients(formula, x, raw, bounds, grad), None, None

    @staticmethod
    def _differentiably(ctx: Any, x: Tensor, raw: Tensor, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        of_x, of_raw = (_is_wanted(node) for node, _ in ctx.next_functions)
        # Each derivative of a network by its input comes by here for the same slope. The passes through it cannot be
        # independent in any case, since they share the layer before.
        if of_x and (x.is_leaf or not _is_intact(ctx.slope)):
            ctx.slope = apply(ctx.formula.by_x(), x.to(raw.dtype), raw, ctx.bounds)
        by_x = (grad * ctx.slope).to(x.dtype) if of_x else None
        return by_x, _by_parameters(ctx.formula, x.to(raw.dtype), raw, ctx.bounds, grad) if of_raw else None


class _Transformed(torch.autograd.Function):
    """For `torch.func` and forward mode. They need this form of a function, which is slower to call."""

    @staticmethod
    def forward(x: Tensor, parameters: Tensor, formula: Formula) -> Tensor:
        run = runner(formula, x, parameters) if ordinary(x) and ordinary(parameters) else plain.run
        return run(formula, x, parameters, None)[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, Formula], output: Tensor) -> None:
        *tensors, ctx.formula = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return None, None, None
        (x, parameters), (of_x, of_parameters, _) = ctx.saved_tensors, ctx.needs_input_grad
        if not (torch.is_grad_enabled() or safety.traced()):
            return *_gradients(ctx.formula, x, parameters, None, grad), None
        wide = x.to(parameters.dtype)
        by_x = (grad * apply(ctx.formula.by_x(), wide, parameters)).to(x.dtype) if of_x else None
        return by_x, _by_parameters(ctx.formula, wide, parameters, None, grad) if of_parameters else None, None

    @staticmethod
    def jvp(ctx: Any, of_x: Tensor | None, of_parameters: Tensor | None, _: None) -> Tensor:
        formula = ctx.formula
        # Torch turns forward mode off in here, so an enclosing `jvp` would silently get zeros.
        with forward_ad._set_fwd_grad_enabled(True):
            x, parameters = (forward_ad.unpack_dual(tensor).primal for tensor in ctx.saved_tensors)
            terms = [] if of_x is None else [of_x * apply(formula.by_x(), x, parameters)]
            for place, tangent in enumerate(() if of_parameters is None else _each(formula, of_parameters)):
                terms.append(tangent * apply(formula.by_parameter(place), x, parameters))
            return sum(terms[1:], terms[0]).to(x.dtype)

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], x: Tensor, parameters: Tensor, formula: Formula) -> tuple[Tensor, int]:
        x = x.expand(info.batch_size, *x.shape) if dims[0] is None else x.movedim(dims[0], 0)
        if dims[1] is not None:
            stacked = int(formula.arity != 1)
            parameters = parameters.movedim(dims[1], stacked)
            while parameters.dim() < stacked + x.dim():
                parameters = parameters.unsqueeze(stacked + 1)
        return apply(formula, x, parameters), 0


def apply(formula: Formula, x: Tensor, parameters: Tensor, bounds: Bounds = None) -> Tensor:
    """`parameters` broadcast to `x`. Unless the formula takes exactly one, they are stacked in front."""
    if not x.is_floating_point():
        if x.is_complex():
            raise SettingError(f"activations take real numbers, got {x.dtype}: pass the real and imaginary parts apart")
        x = x.to(torch.get_default_dtype())
    dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
    if parameters.dtype != dtype:
        parameters = parameters.to(dtype)
    result: Tensor
    if not safety.traced() and ordinary(x) and ordinary(parameters):
        result = _Activation.apply(x, parameters, formula, bounds)
    elif safety.only_transformed():
        result = _Transformed.apply(x, bounded(parameters, bounds), formula)
    else:
        result = plain.differentiable(formula, x, bounded(parameters, bounds))
    return result

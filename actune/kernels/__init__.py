"""Applies a formula to a tensor by the fastest path that is right for it, saving only the inputs."""

import functools
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, TypeVar

import torch
from numpy.typing import NDArray
from torch import Tensor

from actune.errors import SettingError
from actune.kernels import forks, inductor, plain, tables
from actune.kernels.formulas import Formula
from actune.kernels.safety import ordinary
from actune.kernels.safety import traced as traced
from actune.options import unknown

Path = Literal["auto", "fused", "plain"]
Bounds = tuple[float, float] | None
_Values = TypeVar("_Values", Tensor, NDArray[Any])
PATHS = ("auto", "fused", "plain")

# Compiling for a GPU takes seconds, so `auto` waits until unfused calls have cost about as much.
_GPU_CALLS_BEFORE_COMPILING = 2000

_path: Path = "auto"
_gpu_calls: Counter[Formula] = Counter()


def use(path: Path) -> None:
    """Choose this process's kernels. The paths round differently, so reproducible GPU runs name one."""
    global _path
    if path not in PATHS:
        raise SettingError(unknown("kernel path", path, PATHS))
    _path = path


@functools.cache
def _cpu() -> inductor.Runner:
    with forks.BUILDING:
        return import_module("actune.kernels.cpu").run if find_spec("llvmlite") else plain.run


def _runner(formula: Formula, x: Tensor, parameters: Tensor) -> inductor.Runner:
    if x.is_cuda:
        tables.keep_on(x.device)
    if _path == "plain" or parameters.dtype != torch.float32 or x.numel() == 0:
        return plain.run
    if x.is_cpu and parameters.is_cpu:
        return _cpu()
    if x.is_cuda and parameters.is_cuda:
        _gpu_calls[formula] += 1
        if _path == "fused" or _gpu_calls[formula] > _GPU_CALLS_BEFORE_COMPILING:
            return inductor.run
    return plain.run


def not_outward(grad: _Values, raw: _Values, held: _Values) -> _Values:
    """Drop only the gradients that would push a value further outside its bounds.

    A plain clamp would strand an order for good once an optimizer step had carried it over a bound.
    """
    kept: _Values = grad * ((held - raw) * grad <= 0)
    return kept


class _Bounded(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(raw: Tensor, low: float, high: float) -> Tensor:
        return raw.clamp(low, high)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[0], output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return not_outward(grad, *ctx.saved_tensors), None, None


def bounded(raw: Tensor, bounds: Bounds) -> Tensor:
    """`raw` held within `bounds`, in such a way that it can always learn its way back inside."""
    return raw if bounds is None else _Bounded.apply(raw, *bounds)


class _Activation(torch.autograd.Function):
    # Bounds are applied in here because a second autograd node would double a small tensor's time.

    @staticmethod
    def forward(ctx: Any, formula: Formula, x: Tensor, raw: Tensor, bounds: Bounds) -> Tensor:
        ctx.formula, ctx.bounds = formula, bounds
        ctx.save_for_backward(x, raw)
        return _runner(formula, x, raw)(formula, x, raw.clamp(*bounds) if bounds else raw, None)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, raw = ctx.saved_tensors
        # Grad mode is on here only when a higher derivative will be taken.
        if torch.is_grad_enabled() or traced() or not (ordinary(grad) and ordinary(x) and ordinary(raw)):
            run: inductor.Runner = plain.run
            grad, held = grad.to_dense(), bounded(raw, ctx.bounds)
        else:
            run, held = _runner(ctx.formula, x, raw), raw.clamp(*ctx.bounds) if ctx.bounds else raw
        by_x, by_raw = run(ctx.formula, x, held, grad)
        assert by_raw is not None
        return None, by_x, not_outward(by_raw, raw, held) if ctx.bounds else by_raw, None


def apply(formula: Formula, x: Tensor, parameters: Tensor, bounds: Bounds = None) -> Tensor:
    """`parameters` broadcast to `x`; a formula that takes several has them stacked in front."""
    if not x.is_floating_point():
        if x.is_complex():
            raise SettingError(f"activations take real numbers, got {x.dtype}: pass the real and imaginary parts apart")
        x = x.to(torch.get_default_dtype())
    dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
    if parameters.dtype != dtype:
        parameters = parameters.to(dtype)
    if traced() or not (ordinary(x) and ordinary(parameters)):
        return plain.run(formula, x, bounded(parameters, bounds), None)[0]
    result: Tensor = _Activation.apply(formula, x, parameters, bounds)
    return result

"""Runs a formula on a GPU, as one Triton kernel forward and one back."""

import functools
import linecache
import math
import warnings
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

from actune.formulas.formula import Formula
from actune.formulas.program import Program
from actune.kernels import plain
from actune.kernels.geometry import dense, geometry
from actune.kernels.triton_source import source

_MOST_VALUES = 2**31 - 2**24  # places are counted in 32 bits
_SHORTEST_RUN = 16
_TILE, _WARPS = 1024, 4
_WIDEST_LINE = 128
_LONGEST_LOAD = 8
# A constant, and not the card's size, so that gradients are summed in the same order on every card.
_INSTANCES = 4096

_broken = False


@functools.lru_cache(maxsize=1024)
def kernel(program: Program) -> Any:
    text = source(program)
    name = f"<kernel {hash(text):x}>"
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name  # Triton reads a function's source
    names: dict[str, Any] = {"__name__": __name__, "tl": tl, "libdevice": libdevice}
    exec(compile(text, name, "exec"), names)
    return triton.jit(names["kernel"], do_not_specialize=["lines", "run", "tiles"])


class _Tiling(NamedTuple):
    """See `triton_source`."""

    groups: int
    shares: int  # of each group
    arguments: tuple[int, int, int, int, bool, int, int]  # the kernel's, from `lines` on


@functools.lru_cache(maxsize=1024)
def _tiling(values: int, units: int, run: int) -> _Tiling:
    planes = run > 1
    width = math.gcd(run, _LONGEST_LOAD) if planes else min(_WIDEST_LINE, triton.next_power_of_2(units))
    groups = units if planes else math.ceil(units / width)
    lines = values // units // (width if planes else 1)
    height = _TILE // width
    tiles = math.ceil(lines / height / math.ceil(_INSTANCES / groups))
    return _Tiling(
        groups, math.ceil(lines / height / tiles), (lines, units, run // width, tiles, planes, height, width)
    )


def launch(formula: Formula, x: Tensor, parameters: Tensor, grad: Tensor | None) -> tuple[Tensor, Tensor | None]:
    results = torch.empty_like(x)
    x, arity = dense(x, results), formula.arity
    layout = geometry(x.shape, x.stride(), parameters.shape[arity != 1 :], _SHORTEST_RUN)
    groups, shares, arguments = _tiling(x.numel(), layout.units, layout.run)
    # A kernel is given every tensor, and does not touch those that it has no use for.
    spread = layout.spread(parameters, arity) if arity else x
    sums = parameters.new_empty(shares, arity, layout.units) if arity and grad is not None else None
    tensors = x, x if grad is None else dense(grad, x), results, spread, spread if sums is None else sums
    program = formula.forward if grad is None else formula.backward
    kernel(program)[(groups * shares,)](*tensors, *arguments, num_warps=_WARPS, enable_fp_fusion=True)
    return results, None if sums is None else layout.gather(sums, parameters, arity)


def run(formula: Formula, x: Tensor, parameters: Tensor, grad: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The values or, given `grad`, the gradients of `x` and of `parameters`."""
    global _broken
    if _broken or x.numel() > _MOST_VALUES:
        return plain.run(formula, x, parameters, grad)
    try:
        with torch.cuda.device_of(x):
            return launch(formula, x, parameters, grad)
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except Exception as error:  # Triton passes on whatever its compilers raise, such as a missing gcc's OSError
        _broken = True
        warnings.warn(f"Actune's GPU kernels did not compile, so it runs unfused: {error}", stacklevel=2)
        return plain.run(formula, x, parameters, grad)

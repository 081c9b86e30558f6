"""Runs compiled passes over CPU tensors."""

import ctypes
import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from actune.formulas.formula import Formula
from actune.kernels import forks, loops, machine_code
from actune.kernels.function import Packed, pack
from actune.kernels.geometry import Geometry, dense, geometry
from actune.kernels.machine_code import WIDTH
from actune.kernels.passes import Activate, Pass

CHUNK = 32768  # elements: enough to hide the cost of handing a chunk out, few enough to sum in float32
_SHORTEST_RUN = WIDTH * 3 // 4
_MOST_SLOTS, _FEWEST_ROWS = 8192, 64  # their coefficients must stay in the cache, and repay being worked out

# Torch's own OpenMP team. A second pool would fight it for cores while it spins between operators.
_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
if _parallel is not None:
    _parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    _parallel.restype = None


class _Kernel(NamedTuple):
    prepare: machine_code.Function
    sweep: machine_code.Function
    coefficients: int


class _Plan(NamedTuple):
    prepare: machine_code.Function
    sweep: machine_code.Function
    layout: Geometry
    counts: tuple[int, int, int, int, int]  # the tail of loops.Arguments
    table_size: int
    sums_shape: tuple[int, int, int, int]


@functools.cache
def _kernel(variant: loops.Variant) -> _Kernel:
    with forks.BUILDING:
        text, coefficients = loops.write(variant)
    prepare, sweep = machine_code.load(text, "prepare", "sweep")
    return _Kernel(prepare, sweep, coefficients)


def _width(sums: int, uniform: bool, run: int) -> int:
    """Many gradients fit in registers only as narrower vectors, and more so where their totals are kept there too."""
    if machine_code.HAS_AVX2_ALONE and sums < 4 and not 1 < run < 3 * WIDTH:
        return 2 * WIDTH  # two registers to a vector leave a long formula waiting for its own results
    if sums < 8:
        return WIDTH
    return min(WIDTH, 16 if uniform and sums >= 10 else 32)


def _slots(units: int, width: int) -> int:
    """The fewest repeats of `units` that leave little of the last vector idle."""
    slots = units
    while -slots % width > slots // 16:
        slots += units
    return slots


def _runs_waste_lanes(layout: Geometry, size: int) -> bool:
    """Whether short runs, as in 7x7 planes, lose more in their last vectors than a unit for each element costs."""
    row = layout.units * layout.run
    is_ragged = layout.units > 1 and 1 < layout.run < 4 * WIDTH and layout.run % WIDTH > 0
    return machine_code.HAS_AVX2_ALONE and is_ragged and row <= _MOST_SLOTS and size >= _FEWEST_ROWS * row


@functools.lru_cache(maxsize=4096)
def _plan(
    work: Pass, bfloat16: bool, shape: torch.Size, strides: tuple[int, ...], parameter_shape: torch.Size
) -> _Plan:
    layout = geometry(shape, strides, parameter_shape, _SHORTEST_RUN)
    if _runs_waste_lanes(layout, shape.numel()):
        layout = geometry(shape, strides, parameter_shape, layout.run + 1)
    size, units = shape.numel(), layout.units
    uniform = units == 1 or layout.run > 1
    width = _width(work.counts.sums, uniform, layout.run)
    if uniform:
        slots, length = units, CHUNK if units == 1 else layout.run
        chunk = -(-CHUNK // length)
    else:
        slots = length = _slots(units, width)
        chunk = max(16, CHUNK // length)
    kernel = _kernel(loops.Variant(work, bfloat16, width, uniform))
    sums_shape = (-(-size // (length * chunk)), work.counts.sums, slots // units, units)
    counts = (size, units, slots, length, chunk)
    return _Plan(kernel.prepare, kernel.sweep, layout, counts, (slots + width) * kernel.coefficients, sums_shape)


def launch(sweep: machine_code.Function, arguments: Packed, chunks: int) -> None:
    arguments[0] = 0
    if chunks > 1 and (threads := torch.get_num_threads()) > 1 and _parallel is not None and not forks.in_child:
        _parallel(sweep, arguments, threads, 0)
    else:
        sweep(arguments)


class Sweep:
    """A pass over these very tensors. Each call runs it, and adds to `sums`: (chunks, sums, repeats, units)."""

    def __init__(self, plan: _Plan, inputs: Sequence[Tensor], out: Tensor, spread: Tensor) -> None:
        self.plan, table = plan, spread.new_empty(plan.table_size)
        self.sums = spread.new_zeros(plan.sums_shape) if plan.sums_shape[1] else table
        self.tensors = (*inputs, *[out] * (4 - len(inputs)), spread, table, self.sums)
        self.arguments = pack((*self.tensors, *plan.counts))

    def __call__(self) -> Tensor:
        self.plan.prepare(self.arguments)
        launch(self.plan.sweep, self.arguments, self.plan.sums_shape[0])
        return self.sums


_activate = functools.cache(Activate)


def run(formula: Formula, x: Tensor, parameters: Tensor, grad: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The values or, given `grad`, the gradients of `x` and of `parameters`."""
    if x.dtype == torch.float16:
        out, by_parameters = run(formula, x.float(), parameters, grad)
        return out.half(), by_parameters
    out, arity = torch.empty_like(x), formula.arity
    work = _activate(formula, grad is not None)
    plan = _plan(work, x.dtype == torch.bfloat16, x.shape, out.stride(), parameters.shape[arity != 1 :])
    inputs = (dense(x, out),) if grad is None else (dense(x, out), dense(grad, out))
    sums = Sweep(plan, inputs, out, plan.layout.spread(parameters, arity) if arity else parameters)()
    if grad is None or not arity:
        return out, None
    if arity > 1 and plan.sums_shape[2] > 1:
        sums = sums.sum((0, 2))
    return out, plan.layout.gather(sums, parameters, arity)


def _channels(x: Tensor) -> torch.Size:
    return torch.Size([x.shape[1], *[1] * (x.dim() - 2)])


def bound(work: Pass, inputs: Sequence[Tensor], out: Tensor, parameters: Tensor) -> Sweep:
    """`work` with `parameters` of shape (count, channels). `out` is dense, and may be one of the inputs.

    Given contiguous matrices it copies nothing, so it sees whatever they hold when it is called.
    """
    channels, count = _channels(out), len(parameters)
    plan = _plan(work, out.dtype == torch.bfloat16, out.shape, out.stride(), channels)
    spread = plan.layout.spread(parameters.view(*[count] * (count > 1), *channels), count)
    return Sweep(plan, [dense(tensor, out) for tensor in inputs], out, spread)


def by_channel(work: Pass, inputs: Sequence[Tensor], out: Tensor, parameters: Tensor) -> Tensor | None:
    """Run `work` once, and return its sums in the form of `parameters`."""
    sweep = bound(work, inputs, out, parameters)
    sums, count = sweep(), sweep.plan.sums_shape[1]
    if not count:
        return None
    like = parameters.new_empty(count, *_channels(out))
    return sweep.plan.layout.gather(sums.sum((0, 2)), like, count).view(count, -1)

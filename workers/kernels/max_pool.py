"""A 2x2 max-pool of channels-last images on a CPU, with torch's results to the bit.

Torch keeps an 8-byte index for each output and clears the whole gradient. This finds the winner again instead.
"""

import functools
from typing import Any, NamedTuple

import torch
from llvmlite import ir
from torch import Tensor

from actune.kernels import cpu, forks, machine_code, safety
from actune.kernels.function import F32, I16, Function, integer, pack
from actune.kernels.geometry import dense, empty_images
from actune.kernels.lanes import Lanes, where

_WIDTH = 16  # a vector holds channels of one pixel, and early layers have few


class _Arguments(NamedTuple):
    x: Tensor
    grad: Tensor | None
    out: Tensor
    channels: int
    rows: int  # of all the pooled images
    length: int  # elements in each of them
    chunk: int  # rows in a chunk


def _write(f: Function, element: ir.Type, backward: bool) -> None:
    b, args, two = f.builder, f.args, integer(2)
    below = b.mul(args.length, two)

    def window(row: ir.Value, column: ir.Value, channel: ir.Value, mask: ir.Value | None) -> None:
        pooled = b.add(b.add(b.mul(row, args.length), column), channel)
        corner = b.add(b.mul(b.add(b.mul(row, below), column), two), channel)
        places = [b.add(corner, step) for step in (integer(0), args.channels, below, b.add(below, args.channels))]
        best, *others = (f.load(args.x, place, mask, element) for place in places)
        wins = []
        for value in others:
            wins.append((value > best).emit("or_", Lanes(b, b.fcmp_unordered("uno", value.value, value.value))))
            best = where(wins[-1], value, best)
        if not backward:
            f.store(best, args.out, pooled, mask, element, exact=True)
            return
        rest = f.load(args.grad, pooled, mask, element)
        for won, place in zip(wins[::-1], places[:0:-1], strict=True):
            f.store(where(won, rest, 0.0), args.out, place, mask, element, exact=True)
            rest = where(won, 0.0, rest)
        f.store(rest, args.out, corner, mask, element, exact=True)

    with (
        f.chunks(args.rows) as (_, first, end),
        f.loop(first, end, integer(1)) as row,
        f.loop(integer(0), args.length, args.channels) as column,
    ):
        f.vectors(args.channels, functools.partial(window, row, column))
    b.ret_void()


@functools.cache
def _kernels(bfloat16: bool) -> list[machine_code.Function]:
    module, names = ir.Module("actune"), ("forward", "backward")
    with forks.BUILDING:
        for backward, name in enumerate(names):
            _write(Function(module, name, _WIDTH, _Arguments), I16 if bfloat16 else F32, bool(backward))
        text = str(module)
    return machine_code.load(text, *names)


def _plain(x: Tensor) -> Tensor:
    return torch.nn.functional.max_pool2d(x, 2)


def _fits(x: Tensor) -> bool:
    if not safety.on_cpu(safety.FLOAT32_OR_BFLOAT16, x) or x.dim() != 4 or not x.numel():
        return False
    return x.shape[2] % 2 == x.shape[3] % 2 == 0 and x.is_contiguous(memory_format=torch.channels_last)


def _pooled_like(x: Tensor) -> Tensor:
    count, channels, height, width = x.shape
    return empty_images(x, count, channels, height // 2, width // 2)


def _run(x: Tensor, grad: Tensor | None, out: Tensor) -> Tensor:
    count, channels, height, width = x.shape
    rows, length = count * height // 2, channels * width // 2
    chunk = -(-cpu.CHUNK // length)
    arguments = pack(_Arguments(x, grad, out, channels, rows, length, chunk))
    cpu.launch(_kernels(x.dtype == torch.bfloat16)[grad is not None], arguments, -(-rows // chunk))
    return out


class _Pooled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return _run(x, None, _pooled_like(x))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        if not (_fits(x) and safety.on_cpu([x.dtype], grad)):
            return safety.plain_gradients(_plain, [x], grad)[0]
        if not grad.is_contiguous(memory_format=torch.channels_last):
            grad = dense(grad, _pooled_like(x))
        return _run(x, grad, torch.empty_like(x))


def halved(x: Tensor) -> Tensor:
    """max_pool2d(x, 2)"""
    result: Tensor = _Pooled.apply(x) if _fits(x) else _plain(x)
    return result

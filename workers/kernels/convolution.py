"""A padded 3x3 convolution on a CPU, by Winograd's method.

The backward pass is the same kernel on the gradient, with the filters turned round.
"""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from actune.kernels import cpu, forks, machine_code, safety
from actune.kernels.function import pack
from actune.kernels.geometry import empty_images
from workers.kernels import winograd
from workers.kernels.winograd import BLOCK, LANES, POINTS, SIDE

_TAPS = torch.kron(*[torch.tensor(winograd.TAPS, dtype=torch.float64, device="cpu")] * 2).float()  # (points, 9)
_TURNED = _TAPS.flip(1)
_MOST_CHANNELS = 512  # transformed filters are four times as large, and each thread has a gradient of its own
# The share filled, and a thread's pixels for each channel. Torch's bfloat16 is twice as hard to beat.
_NEEDS = {torch.float32: (0.4, 2), torch.bfloat16: (0.7, 16)}


@functools.cache
def _kernel(bfloat16: bool) -> machine_code.Function:
    with forks.BUILDING:
        text = winograd.write(bfloat16, machine_code.WIDTH // 4)
    return machine_code.load(text, "convolve")[0]


def _parts(count: int, size: int) -> int:
    return -(-count // size)


def _filters(weight: Tensor, taps: Tensor) -> Tensor:
    outputs, inputs = weight.shape[:2]
    if outputs % LANES or inputs % LANES:
        weight = F.pad(weight, (0, 0, 0, 0, 0, -inputs % LANES, 0, -outputs % LANES))
    with torch.autocast("cpu", enabled=False):  # the kernel reads float32
        return taps @ torch.unflatten(weight, 0, (-1, LANES)).permute(3, 4, 0, 2, 1).reshape(9, -1)


def _sweep(x: Tensor, outputs: int, filters: Tensor | None, partner: Tensor | None) -> tuple[Tensor | None, Any]:
    """The convolution if given `filters`, and each thread's sums if given `partner`."""
    count, inputs, height, width = x.shape
    tiles = count * _parts(height, SIDE) * _parts(width, SIDE)
    chunk = BLOCK * _parts(tiles, BLOCK * torch.get_num_threads())
    chunks, groups = _parts(tiles, chunk), (_parts(inputs, LANES), _parts(outputs, LANES))
    out = None if filters is None else empty_images(x, count, outputs, height, width)
    sums = None if partner is None else _TAPS.new_zeros(chunks, POINTS, groups[0] * groups[1] * LANES**2)
    scratch = _TAPS.new_empty(chunks, sum(groups), winograd.GROUP)
    outside = _TAPS.new_zeros(2, 8 * LANES * max(groups))
    tensors = x, out, partner, filters, sums, scratch, outside[0], outside[1]
    arguments = winograd.Arguments(*tensors, inputs, outputs, height, width, tiles, chunk)
    cpu.launch(_kernel(x.dtype == torch.bfloat16), pack(arguments), chunks)
    return out, sums


def _fits(x: Tensor, weight: Tensor) -> bool:
    if not (safety.on_cpu(safety.FLOAT32_OR_BFLOAT16, x) and safety.on_cpu(safety.FLOAT32, weight)):
        return False
    return x.dim() == 4 and weight.shape[1:] == (x.shape[1], 3, 3) and x.numel() > 0 and weight.numel() > 0


class _Convolved(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor | None:
        ctx.save_for_backward(x, weight)
        return _sweep(x, len(weight), _filters(weight, _TAPS), None)[0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        if not (_fits(x, weight) and safety.on_cpu([x.dtype], grad)):
            return safety.plain_gradients(lambda x, w: F.conv2d(x, w.to(x.dtype), padding=1), [x, weight], grad)
        x = x.contiguous(memory_format=torch.channels_last)  # a saved-tensor hook may have changed its layout
        outputs, inputs = weight.shape[:2]
        filters = _filters(weight.transpose(0, 1), _TURNED) if ctx.needs_input_grad[0] else None
        by_x, sums = _sweep(grad.contiguous(memory_format=torch.channels_last), inputs, filters, x)
        by_taps = _TURNED.T @ (sums.sum(0) if len(sums) > 1 else sums[0])
        grouped = by_taps.view(3, 3, _parts(outputs, LANES), -1, LANES)[:, :, :, :inputs]
        return by_x, grouped.permute(2, 4, 0, 1, 3).flatten(0, 1)[:outputs].permute(0, 3, 1, 2)


def _dtype(x: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype


def pays(x: Tensor, weight: Tensor) -> bool:
    """Whether it beats torch. Tiles and groups must be mostly full, and enough to repay transforming the filters."""
    if not _fits(x, weight) or _dtype(x) not in _NEEDS or max(channels := weight.shape[:2]) > _MOST_CHANNELS:
        return False
    sizes = zip((*channels, *x.shape[2:]), (LANES, LANES, SIDE, SIDE), strict=True)
    filled = math.prod(size / (whole * _parts(size, whole)) for size, whole in sizes)
    least_filled, least_pixels = _NEEDS[_dtype(x)]
    return filled >= least_filled and x.numel() >= least_pixels * x.shape[1] * max(channels) * torch.get_num_threads()


def convolved(x: Tensor, weight: Tensor) -> Tensor:
    """conv2d(x, weight, padding=1). The kernel takes float32 or bfloat16 images, and follows autocast."""
    if not _fits(x, weight) or _dtype(x) not in _NEEDS:
        return F.conv2d(x, weight, padding=1)
    x = x.to(_dtype(x)).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", enabled=False):
        result: Tensor = _Convolved.apply(x, weight)
    return result

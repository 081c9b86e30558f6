"""How parameters that broadcast against a tensor line up with that tensor's memory."""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Geometry:
    """Memory as (rows, units, run): a unit's parameters apply to `run` consecutive elements of each row."""

    order: tuple[int, ...]  # the tensor's dimensions, outermost in memory first
    units: int
    run: int
    spread_shape: tuple[int, ...]  # the parameters' shape once there is one per unit
    in_place: bool  # the parameters already are one per unit, in memory order

    def spread(self, parameters: Tensor, arity: int) -> Tensor:
        """`arity` stacked parameter tensors as one contiguous tensor of (arity, units) values."""
        if self.in_place:
            return parameters.contiguous()
        return self._in_memory_order(parameters, arity).expand(arity, *self.spread_shape).contiguous()

    def gather(self, sums: Tensor, parameters: Tensor, arity: int) -> Tensor:
        """The inverse of `spread` for gradients, which come as any number of partial sums."""
        if self.in_place:
            return sums.view(-1, *parameters.shape).sum(0)
        gradient = parameters.new_empty(parameters.shape)
        target = self._in_memory_order(gradient, arity)
        target.copy_(sums.view(-1, arity, *self.spread_shape).sum(0).sum_to_size(target.shape))
        return gradient

    def _in_memory_order(self, parameters: Tensor, arity: int) -> Tensor:
        shape = parameters.shape[arity > 1 :]
        padded = parameters.reshape(arity, *[1] * (len(self.order) - len(shape)), *shape)
        return padded.permute(0, *(1 + dim for dim in self.order))


@functools.lru_cache(maxsize=1024)
def geometry(shape: torch.Size, strides: tuple[int, ...], parameter_shape: torch.Size, shortest_run: int) -> Geometry:
    """For a dense tensor. Runs shorter than `shortest_run` become units of their own."""
    order = tuple(sorted(range(len(shape)), key=lambda dim: -strides[dim]))
    padded = (1,) * (len(shape) - len(parameter_shape)) + tuple(parameter_shape)
    sizes = [shape[dim] for dim in order]
    varying = [place for place, dim in enumerate(order) if padded[dim] > 1]
    first, end = (varying[0], varying[-1] + 1) if varying else (0, 0)
    if varying and math.prod(sizes[end:]) < shortest_run:
        end = len(sizes)
    units = math.prod(sizes[first:end])
    dims = [order[place] for place in varying]
    return Geometry(
        order=order,
        units=units,
        run=math.prod(sizes[end:]),
        spread_shape=tuple(size if first <= place < end else 1 for place, size in enumerate(sizes)),
        in_place=units == math.prod(padded) and dims == sorted(dims),
    )


def dense(x: Tensor, like: Tensor) -> Tensor:
    """`x` with the strides and dtype of `like`, a dense tensor of the same shape."""
    if x.stride() == like.stride() and x.dtype == like.dtype:
        return x
    return torch.empty_like(like).copy_(x)


def empty_images(like: Tensor, count: int, channels: int, height: int, width: int) -> Tensor:
    """With their channels last. They are no view, since autograd forbids changing a function's view in place."""
    strides = height * width * channels, 1, width * channels, channels
    return like.new_empty_strided((count, channels, height, width), strides)

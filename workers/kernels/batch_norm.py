"""Batch norm, an optional shortcut and an activation, as two passes each way on a CPU.

Apart they take up to five each way, and keep two more tensors for the backward pass.
"""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from actune.formulas.formula import Formula
from actune.kernels import Bounds, bounded, clamped, cpu, not_outward, plain, safety
from actune.kernels.geometry import dense
from actune.kernels.passes import Activate
from workers.kernels.passes import Combine, Moments, Normalise


class Norm(NamedTuple):
    """The arguments of `F.batch_norm`, after its input."""

    mean: Any
    variance: Any
    weight: Any
    bias: Any
    training: bool
    momentum: float
    eps: float

    @property
    def moves_statistics(self) -> bool:
        return self.training and self.mean is not None

    def plainly(self, x: Tensor) -> Tensor:
        return torch.batch_norm(
            x, self.weight, self.bias, self.mean, self.variance, self.training, self.momentum, self.eps, False
        )


def _moments(x: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean less `centre`, and its variance."""
    sums = cpu.by_channel(Moments(), [x], x, centre[None])
    assert sums is not None
    offset, square = sums / (x.numel() // x.shape[1])
    return offset, (square - offset * offset).clamp_min_(0)


def _statistics(x: Tensor, norm: Norm) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance. In training they are the batch's, and move the running ones."""
    if not norm.training:
        return norm.mean, norm.variance
    count, centre = x.numel() // x.shape[1], norm.mean
    offset, variance = _moments(x, centre)
    # The variance cancels unless the centre is near the mean. The running mean is, after the first few steps.
    if not (offset * offset / (variance + norm.eps)).max().item() <= 1:
        centre = x.mean([0, *range(2, x.dim())], dtype=torch.float32)
        offset, variance = _moments(x, centre)
    mean = centre + offset
    # Unseen by autograd, as torch's own update is: another call of this norm may have saved them.
    norm.mean.data.lerp_(mean, norm.momentum)
    norm.variance.data.lerp_(variance * (count / (count - 1)), norm.momentum)
    return mean, variance


def _plain(settings: Any, x: Tensor, weight: Tensor, bias: Tensor, raw: Tensor, *shortcut: Tensor) -> Tensor:
    """The training pass as ordinary operators. It leaves the running statistics alone."""
    norm, formula, bounds = settings
    summed = sum(shortcut, nn.functional.batch_norm(x, None, None, weight, bias, training=True, eps=norm.eps))
    held = bounded(raw, bounds).view(*raw.shape, *[1] * (x.dim() - 2))
    return plain.differentiable(formula, summed, held)


class _Normalised(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, shortcut: Tensor | None, weight: Tensor, bias: Tensor, raw: Tensor, settings: Any
    ) -> Tensor:
        norm, formula, bounds = ctx.settings = settings
        out = torch.empty_like(x)
        x = dense(x, out)
        mean, variance = _statistics(x, norm)
        inverse = (variance + norm.eps).rsqrt_()
        held = clamped(raw, bounds).expand(-1, len(mean))
        parameters = torch.cat([torch.stack([mean, weight * inverse, bias]), held])
        extra = [] if shortcut is None else [shortcut]
        cpu.by_channel(Normalise(Activate(formula, False), bool(extra)), [x, *extra], out, parameters)
        ctx.save_for_backward(x, parameters, inverse, weight, bias, raw, *extra)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, parameters, inverse, weight, bias, raw, *extra = ctx.saved_tensors
        _, formula, bounds = ctx.settings
        if not (
            safety.on_cpu(safety.FLOAT32_OR_BFLOAT16, grad, x, *extra) and safety.on_cpu(safety.FLOAT32, parameters)
        ):
            function = functools.partial(_plain, ctx.settings)
            by_x, *others = safety.plain_gradients(function, [x, weight, bias, raw, *extra], grad)
            return by_x, others[3] if extra else None, *others[:3], None
        by_sum = torch.empty_like(x)
        sums = cpu.by_channel(Normalise(Activate(formula, True), bool(extra)), [x, grad, *extra], by_sum, parameters)
        assert sums is not None
        mean, scale, count = parameters[0], parameters[1], x.numel() // x.shape[1]
        by_bias, by_weight = sums[0], sums[1] * inverse
        slope = by_weight * inverse * scale / -count
        by_x = torch.empty_like(x) if extra else by_sum
        cpu.by_channel(Combine(), [by_sum, x], by_x, torch.stack([scale, slope, scale * by_bias / -count, mean]))
        by_raw = sums[2:].sum_to_size(raw.shape)
        by_raw = not_outward(by_raw, raw, clamped(raw, bounds)) if bounds else by_raw
        return by_x, by_sum if extra else None, by_weight, by_bias, by_raw, None


def fits(x: Tensor, shortcut: Tensor | None, norm: Norm, raw: Tensor) -> bool:
    """Whether `normalised` may be given these."""
    inputs = [x] if shortcut is None else [x, shortcut]
    state = [norm.weight, norm.bias, norm.mean, norm.variance]
    # The backward pass is that of a batch's own statistics.
    if any(tensor is None for tensor in state) or (torch.is_grad_enabled() and not norm.training):
        return False
    if not (safety.on_cpu(safety.FLOAT32_OR_BFLOAT16, *inputs) and safety.on_cpu(safety.FLOAT32, *state, raw)):
        return False
    if x.dim() not in (2, 3, 4) or inputs[-1].shape != x.shape:
        return False
    return all(tensor.shape == x.shape[1:2] for tensor in state) and x.numel() > x.shape[1]


def normalised(x: Tensor, shortcut: Tensor | None, norm: Norm, formula: Formula, bounds: Bounds, raw: Tensor) -> Tensor:
    """formula(norm(x) + shortcut), for tensors that `fits` accepts. `raw` is per layer or per channel."""
    raw = raw.view(formula.arity, -1 if formula.arity else 1)
    result: Tensor = _Normalised.apply(x, shortcut, norm.weight, norm.bias, raw, (norm, formula, bounds))
    return result

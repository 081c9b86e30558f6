"""The learning rate at each step, as a share of its peak."""

import math
from collections.abc import Callable

from search_spaces.training import Training

_RISE = 0.3  # of a cycle


def _cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _one_cycle(progress: float) -> float:
    if progress < _RISE:
        return 1 - 0.96 * _cosine(progress / _RISE)
    return _cosine((progress - _RISE) / (1 - _RISE))


SCHEDULES: dict[str, Callable[[float], float]] = {"one_cycle": _one_cycle, "cosine": _cosine, "constant": lambda _: 1}


def lr_share(training: Training, step: int, steps: int) -> float:
    """For `step` of `steps`, counted from 0."""
    warmup = training.warmup_steps
    if step < warmup:
        return lr_share(training, warmup, max(steps, warmup + 1)) * (step + 1) / (warmup + 1)
    scheduled = SCHEDULES[training.schedule]((step - warmup + 0.5) / (steps - warmup))
    return training.final_lr_share + (1 - training.final_lr_share) * scheduled

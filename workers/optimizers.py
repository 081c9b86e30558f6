"""Fused optimizer steps under a learning-rate schedule.

These are torch's own update kernels. Its optimizer classes would add a second of imports to each worker,
and more time per step than a small model's update takes.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from actune.learning import parameter_groups
from workers.task import Training

_WARM_UP = 0.3


def _cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _one_cycle(progress: float) -> float:
    if progress < _WARM_UP:
        return 1 - 0.96 * _cosine(progress / _WARM_UP)
    return _cosine((progress - _WARM_UP) / (1 - _WARM_UP))


SCHEDULES: dict[str, Callable[[float], float]] = {"one_cycle": _one_cycle, "cosine": _cosine, "constant": lambda _: 1}


class Optimizer:
    def __init__(self, model: nn.Module, training: Training) -> None:
        self.training = training
        self.groups = parameter_groups(model, training.lr, training.weight_decay)
        self.state = [[self._initial(p) for p in group["params"]] for group in self.groups]

    def _initial(self, parameter: Tensor) -> list[Tensor]:
        if self.training.optimizer == "sgd":
            return [torch.zeros_like(parameter)]
        return [torch.zeros_like(parameter), torch.zeros_like(parameter), torch.zeros((), device=parameter.device)]

    @torch.no_grad()
    def step(self, progress: float) -> None:
        """Apply and clear the gradients, `progress` of the way from the first step to the last."""
        momentum, factor = self.training.momentum, SCHEDULES[self.training.schedule](progress)
        for group, state in zip(self.groups, self.state, strict=True):
            rows = [(p, p.grad, *own) for p, own in zip(group["params"], state, strict=True) if p.grad is not None]
            if not rows:
                continue
            parameters, grads, *buffers = map(list, zip(*rows, strict=True))
            common: dict[str, Any] = {"lr": group["lr"] * factor, "weight_decay": group["weight_decay"]}
            common |= {"fused": True, "foreach": False, "maximize": False}
            if self.training.optimizer == "sgd":
                velocities = buffers[0] if momentum else [None] * len(rows)
                sgd(parameters, grads, velocities, momentum=momentum, dampening=0, nesterov=momentum > 0, **common)
            else:
                first, second, steps = buffers
                adamw(
                    parameters,
                    grads,
                    first,
                    second,
                    [],
                    steps,
                    amsgrad=False,
                    beta1=momentum,
                    beta2=0.999,
                    eps=1e-8,
                    **common,
                )
            for parameter in parameters:
                parameter.grad = None

    def tensors(self) -> list[Tensor]:
        return [tensor for group in self.state for own in group for tensor in own]

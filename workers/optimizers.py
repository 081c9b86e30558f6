"""Fused optimizer steps under a learning-rate schedule.

These are torch's own update kernels. Its optimizer classes would add a second of imports to each worker,
and more time per step than a small model's update takes.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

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
        self.state: list[Tensor] = []
        # One call updates those with the same learning rate, weight decay and type.
        self.alike: defaultdict[tuple[float, float, torch.dtype], list[list[Tensor]]] = defaultdict(list)
        for group in parameter_groups(model, training.lr, training.weight_decay):
            for parameter in group["params"]:
                self.state += (own := self._initial(parameter))
                self.alike[group["lr"], group["weight_decay"], parameter.dtype].append([parameter, *own])

    def _initial(self, parameter: Tensor) -> list[Tensor]:
        if self.training.optimizer == "sgd":
            return [torch.zeros_like(parameter)]
        return [torch.zeros_like(parameter), torch.zeros_like(parameter), torch.zeros((), device=parameter.device)]

    def _update(self, rows: list[list[Tensor]], **common: Any) -> None:
        (parameters, *state), momentum = zip(*rows, strict=True), self.training.momentum
        grads: Any = [parameter.grad for parameter in parameters]
        if self.training.optimizer == "sgd":
            common |= {"momentum": momentum, "dampening": 0, "nesterov": momentum > 0, "is_first_step": False}
            torch._fused_sgd_(parameters, grads, state[0] if momentum else [], **common)
        else:
            first, second, steps = state
            torch._foreach_add_(steps, 1)
            common |= {"beta1": momentum, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
            torch._fused_adamw_(parameters, grads, first, second, [], steps, **common)
        for parameter in parameters:
            parameter.grad = None

    def step(self, progress: float) -> None:
        """Apply and clear the gradients, `progress` of the way from the first step to the last."""
        factor = SCHEDULES[self.training.schedule](progress)
        with torch.set_grad_enabled(False):
            for (lr, weight_decay, _), rows in self.alike.items():
                if learning := [row for row in rows if row[0].grad is not None]:
                    self._update(learning, lr=lr * factor, weight_decay=weight_decay, maximize=False)

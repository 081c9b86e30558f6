"""The optimizers that `training.optimizer` names."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from actune.learning import parameter_groups
from search_spaces.training import Training
from workers.lbfgs import LBFGS


class Optimizer(Protocol):
    def step(self, gradients: Callable[[], Tensor], lr_share: float) -> Tensor:
        """Update the model, and give the loss from before that. `gradients` computes both for one batch."""

    def save(self) -> dict[str, Tensor]: ...

    def restore(self, state: Mapping[str, Tensor]) -> None: ...


class Fused:
    """SGD or AdamW on torch's own update kernels.

    Its optimizer classes would add a second of imports to each worker, and more time per step than a small model's
    update takes. Even its public functions add a twentieth to such a model's step, so the private ones are called
    here, and a test holds them to the classes.
    """

    def __init__(self, model: nn.Module, training: Training) -> None:
        self.training, self.parameters = training, list(model.parameters())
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
            common |= {"beta1": momentum, "beta2": self.training.beta2, "eps": 1e-8, "amsgrad": False}
            torch._fused_adamw_(parameters, grads, first, second, [], steps, **common)
        for parameter in parameters:
            parameter.grad = None

    def step(self, gradients: Callable[[], Tensor], lr_share: float) -> Tensor:
        loss = gradients()
        if self.training.gradient_clip:
            nn.utils.clip_grad_norm_(self.parameters, self.training.gradient_clip, foreach=True)
        with torch.set_grad_enabled(False):
            for (lr, weight_decay, _), rows in self.alike.items():
                if learning := [row for row in rows if row[0].grad is not None]:
                    self._update(learning, lr=lr * lr_share, weight_decay=weight_decay, maximize=False)
        return loss

    def save(self) -> dict[str, Tensor]:
        return {str(index): tensor for index, tensor in enumerate(self.state)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.save().items():
            tensor.copy_(state[name])


OPTIMIZERS: dict[str, Callable[[nn.Module, Training], Optimizer]] = {"sgd": Fused, "adamw": Fused, "lbfgs": LBFGS}

"""Training a model's adaptive activations: their learning rate, schedule and gate cost."""

import itertools
from typing import Any

from torch import Tensor, nn

from actune.adaptation.recognition import is_known_activation
from actune.nn import Adaptive, Gated


def _learners(model: nn.Module) -> list[Adaptive]:
    return [m for m in model.modules() if isinstance(m, Adaptive) and m.learns]


def parameter_groups(model: nn.Module, lr: float, weight_decay: float = 0.0) -> list[dict[str, Any]]:
    """Groups for any torch optimizer. Shapes learn at `lr * update_scale`, and no activation takes weight decay."""
    scales = {id(m.weight): m.settings["update_scale"] for m in _learners(model)}
    exempt = {id(parameter) for m in model.modules() if is_known_activation(m) for parameter in m.parameters()}
    by_scale: dict[float | None, list[nn.Parameter]] = {None: []}
    for parameter in model.parameters():
        by_scale.setdefault(scales.get(id(parameter)), []).append(parameter)
    # Checkpoints index an optimizer's state by position, so a group is cut into runs rather than sorted.
    return [
        {"params": list(run), "lr": lr * (scale or 1), "weight_decay": decay}
        for scale, members in by_scale.items()
        for decay, run in itertools.groupby(members, lambda p: 0.0 if id(p) in exempt else weight_decay)
    ]


def begin_epoch(model: nn.Module, epoch: int) -> None:
    """Freeze or release each shape for `epoch`, counted from 0, by its `frozen_epochs` and `learning_epochs`."""
    for module in _learners(model):
        frozen, learning = module.settings["frozen_epochs"], module.settings["learning_epochs"]
        module.weight.requires_grad_(epoch % (frozen + learning) >= frozen)
        module.weight.grad = None  # or momentum would keep a frozen shape moving


def gate_cost(model: nn.Module) -> Tensor | float:
    """The term to add to the loss: each gated site's `gate_cost` times the mean opening of its gates."""
    costly = [m for m in _learners(model) if isinstance(m, Gated) and m.settings["gate_cost"]]
    return sum(m.settings["gate_cost"] * m.gates.mean() for m in costly) if costly else 0.0

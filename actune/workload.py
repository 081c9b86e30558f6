"""How much work a model's forward pass is, counted on one example."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn


@dataclass
class Workload:
    layers: int = 0
    values: int = 0  # that its layers give
    multiplications: int = 0  # by its weight matrices and filters


def _multiplications(layer: nn.Module, output: Tensor) -> int:
    weight = getattr(layer, "weight", None)
    if not isinstance(weight, Tensor) or weight.dim() < 2 or isinstance(layer, nn.Embedding):
        return 0
    units = len(weight) if len(weight) in output.shape else weight.shape[1]  # some layers keep theirs transposed
    return weight.numel() * output.numel() // units


@contextlib.contextmanager
def counted(model: nn.Module) -> Iterator[Workload]:
    """Of the last forward pass that `model` makes in here."""
    workload = Workload()

    def begin(*_: Any) -> None:
        workload.layers = workload.values = workload.multiplications = 0

    def count(layer: nn.Module, _: Any, output: Any) -> None:
        workload.layers += 1
        if isinstance(output, Tensor):
            workload.values += output.numel()
            workload.multiplications += _multiplications(layer, output)

    layers = [module for module in model.modules() if not any(True for _ in module.children())]
    with contextlib.ExitStack() as hooks:
        hooks.enter_context(model.register_forward_pre_hook(begin))
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(count))
        yield workload

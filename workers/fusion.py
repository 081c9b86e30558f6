"""Makes a model train on fused CPU kernels: batch norm or a run of linear layers with their activations, and pools.

The modules and their state stay as they were, and evaluation runs them one by one, as a saved model will.
"""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from actune import nn as adaptive
from actune.activations import ACTIVATIONS
from actune.kernels import Bounds, batch_norm, dense, max_pool
from actune.kernels.branches import BRANCHES
from actune.kernels.formulas import Fixed, Formula
from actune.models.resnet import Block

_FEWEST_VALUES = 2**15  # below this, the calls cost more than the passes that they save
_FIXED = {repr(ACTIVATIONS.build(name, None)): Fixed(name) for name in BRANCHES if name in ACTIVATIONS}
_NOTHING = torch.empty(0)

_Step = Callable[[Tensor], Tensor]


def _is_plain(module: nn.Module, home: str = "torch.") -> bool:
    """Whether leaving out its `forward` leaves out nothing that a plug-in added."""
    hooked = any(hooks for name, hooks in vars(module).items() if name.endswith("_hooks"))
    return type(module).__module__.startswith(home) and not hooked and "forward" not in vars(module)


def _formula(layer: object, activation: nn.Module) -> tuple[Formula, Bounds] | None:
    """What `activation` computes, if it can be fused with the `layer` before it."""
    if not (isinstance(layer, batch_norm.Norm | nn.Linear) and _is_plain(layer) and layer.bias is not None):
        return None
    if not (isinstance(layer, nn.Linear) or (layer.track_running_stats and layer.momentum)):
        return None
    if isinstance(activation, adaptive.Adaptive) and _is_plain(activation, adaptive.__name__):
        per_channel = (activation.features, activation.dim) == (layer.bias.shape, 1)
        return (activation.formula, activation.bounds) if per_channel or not activation.features else None
    fixed = _FIXED.get(repr(activation)) if _is_plain(activation) else None
    return (fixed, None) if fixed else None


def _shape_of(activation: nn.Module) -> Tensor:
    return activation.weight if isinstance(activation, adaptive.Adaptive) else _NOTHING


def _in_turn(steps: Sequence[_Step], x: Tensor) -> Tensor:
    for step in steps:
        x = step(x)
    return x


def _pooled(pool: nn.Module, x: Tensor) -> Tensor:
    result: Tensor = max_pool.halved(x) if pool.training and x.numel() >= _FEWEST_VALUES else pool(x)
    return result


class _Normalised:
    def __init__(self, norm: batch_norm.Norm, activation: nn.Module) -> None:
        self.norm, self.activation, self.found = norm, activation, _formula(norm, activation)

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        norm, large = self.norm, x.numel() >= max(_FEWEST_VALUES, 2 * x.shape[1])
        if self.found and norm.training and large and x.dtype in (torch.float32, torch.bfloat16):
            return batch_norm.normalised(x, shortcut, norm, *self.found, _shape_of(self.activation))
        result: Tensor = self.activation(norm(x) if shortcut is None else norm(x) + shortcut)
        return result


class _Dense:
    def __init__(self) -> None:
        self.modules: list[nn.Module] = []
        self.activations: list[tuple[Formula, Bounds]] = []
        self.parameters: list[Tensor] = []

    def add(self, linear: nn.Linear, activation: nn.Module, found: tuple[Formula, Bounds]) -> None:
        self.modules += [linear, activation]
        self.activations.append(found)
        self.parameters += [linear.weight, linear.bias, _shape_of(activation)]

    def __call__(self, x: Tensor) -> Tensor:
        if (
            self.modules[0].training
            and x.dim() == 2
            and x.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
        ):
            return dense.layers(x, self.activations, self.parameters)
        return _in_turn(self.modules, x)


def _steps(layers: Sequence[nn.Module]) -> list[_Step]:
    steps: list[_Step] = []
    for layer in layers:
        if isinstance(layer, nn.MaxPool2d) and _is_plain(layer) and repr(layer) == repr(nn.MaxPool2d(2)):
            steps.append(functools.partial(_pooled, layer))
        elif not (steps and (found := _formula(steps[-1], layer))):
            steps.append(layer)
        elif isinstance(before := steps.pop(), nn.Linear):
            run = steps.pop() if steps and isinstance(steps[-1], _Dense) else _Dense()
            assert isinstance(run, _Dense)
            run.add(before, layer, found)
            steps.append(run)
        else:
            assert isinstance(before, batch_norm.Norm)
            steps.append(_Normalised(before, layer))
    return steps


def _residual(block: Block, steps: Sequence[_Step], last: _Normalised, x: Tensor) -> Tensor:
    return last(_in_turn(steps, x), block.shortcut(x))


def fuse(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is Block:
            *layers, norm = module.body
            assert isinstance(norm, nn.BatchNorm2d)
            last = _Normalised(norm, module.activation)
            vars(module)["forward"] = functools.partial(_residual, module, _steps(layers), last)
        elif type(module) is nn.Sequential and _is_plain(module):
            vars(module)["forward"] = functools.partial(_in_turn, _steps(list(module)))

"""Runs a model on fused CPU kernels: batch norm or linear layers with their activations, convolutions and pools.

The modules and their state stay as they were, so that a saved model needs none of this.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeGuard

import torch
from torch import Tensor, nn

from actune import nn as adaptive
from actune.activations import TORCHS_OWN
from actune.adaptation.gated_units import GatedUnit
from actune.formulas.elementary import BRANCHES
from actune.formulas.expression import X
from actune.formulas.formula import Formula, formula
from actune.kernels import Bounds
from actune.models.resnet import Block
from workers.kernels import batch_norm, convolution, dense, max_pool

_FEWEST_VALUES = 2**15  # below this, the calls cost more than the passes that they save
_FIXED = [(module(), formula(BRANCHES[name](X), 0)) for name, (module, _) in TORCHS_OWN.items()]
_HALVING = nn.MaxPool2d(2)
_NOTHING = torch.empty(0, dtype=torch.float32, device="cpu")

Step = Callable[[Tensor], Tensor]
_Activation = tuple[Formula, Bounds, Tensor]


def _is_plain(module: nn.Module, home: str = "torch.") -> bool:
    """Whether leaving out its `forward` leaves out nothing that a plug-in added."""
    hooked = any(hooks for name, hooks in vars(module).items() if name.endswith("_hooks"))
    return type(module).__module__.startswith(home) and not hooked and "forward" not in vars(module)


def _is_like(module: nn.Module, known: nn.Module) -> bool:
    """Of the same class, with the same settings. Working in place changes no value."""
    settings = [name for name in getattr(known, "__constants__", ()) if name != "inplace"]
    same = type(module) is type(known) and all(getattr(module, name) == getattr(known, name) for name in settings)
    return same and _is_plain(module)


def _by_channel(activation: nn.Module, rank: int) -> bool:
    """Whether its shapes, if it has several, lie along the second of an input's `rank` dimensions."""
    return not (isinstance(activation, adaptive.Adaptive) and activation.features) or activation.dim in (1, 1 - rank)


def _fusable(layer: object, activation: nn.Module | None) -> _Activation | None:
    """What `activation` computes, if it can be fused with the `layer` before it."""
    if not (isinstance(layer, batch_norm.Norm | nn.Linear) and _is_plain(layer) and layer.bias is not None):
        return None
    if not (isinstance(layer, nn.Linear) or (layer.track_running_stats and layer.momentum)):
        return None
    if activation is None:
        return formula(X, 0), None, _NOTHING
    if type(activation) is GatedUnit and isinstance(layer, nn.Linear) and _is_plain(activation, GatedUnit.__module__):
        activation = activation.activation
    elif isinstance(activation, adaptive.Adaptive) and _is_plain(activation, adaptive.__name__):
        per_channel = activation.features == layer.bias.shape and (
            not isinstance(layer, nn.Linear) or _by_channel(activation, 2)
        )
        return (
            (activation.formula, activation.bounds, activation.weight)
            if per_channel or not activation.features
            else None
        )
    return next(((fixed, None, _NOTHING) for known, fixed in _FIXED if _is_like(activation, known)), None)


def _in_turn(steps: Sequence[Step], x: Tensor) -> Tensor:
    for step in steps:
        x = step(x)
    return x


def _pooled(pool: nn.Module, x: Tensor) -> Tensor:
    result: Tensor = max_pool.halved(x) if x.numel() >= _FEWEST_VALUES else pool(x)
    return result


def _convolved(layer: nn.Conv2d, x: Tensor) -> Tensor:
    if x.numel() >= _FEWEST_VALUES and convolution.pays(x, layer.weight):
        return convolution.convolved(x, layer.weight)
    return nn.Conv2d.forward(layer, x)


class _Normalised:
    def __init__(self, norm: batch_norm.Norm, activation: nn.Module) -> None:
        self.norm, self.activation, self.found = norm, activation, _fusable(norm, activation)

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        norm, worthwhile = self.norm, x.numel() >= _FEWEST_VALUES and _by_channel(self.activation, x.dim())
        if self.found and worthwhile and batch_norm.fits(x, shortcut, norm, self.found[2]):
            return batch_norm.normalised(x, shortcut, norm, *self.found)
        result: Tensor = self.activation(norm(x) if shortcut is None else norm(x) + shortcut)
        return result


class _Dense:
    def __init__(self) -> None:
        self.modules: list[nn.Module] = []
        self.stack = dense.Stack()

    def add(self, found: _Activation, linear: nn.Linear, *activation: nn.Module) -> None:
        self.modules += [linear, *activation]
        gated = any(isinstance(module, GatedUnit) for module in activation)
        self.stack.layers.append(dense.Layer(linear, *found, gated))

    def __call__(self, x: Tensor) -> Tensor:
        wanted = self.modules[0].training and not torch.is_autocast_enabled("cpu")
        return self.stack(x) if wanted and self.stack.fits(x) else _in_turn(self.modules, x)


def _steps(layers: Sequence[nn.Module]) -> list[Step]:
    steps: list[Step] = []
    for layer in layers:
        if _is_like(layer, _HALVING):
            steps.append(functools.partial(_pooled, layer))
        elif not (steps and (found := _fusable(steps[-1], layer))):
            steps.append(layer)
        elif isinstance(before := steps.pop(), nn.Linear):
            run = steps.pop() if steps and isinstance(steps[-1], _Dense) else _Dense()
            assert isinstance(run, _Dense)
            run.add(found, before, layer)
            steps.append(run)
        else:
            assert isinstance(before, batch_norm.Norm)
            steps.append(_Normalised(before, layer))
    match steps:
        case [*_, _Dense() as run, nn.Linear() as last] if found := _fusable(last, None):
            run.add(found, last)
            steps.pop()
    return steps


def _residual(block: Block, steps: Sequence[Step], last: _Normalised, x: Tensor) -> Tensor:
    return last(_in_turn(steps, x), block.shortcut(x))


def suits_winograd(module: nn.Module) -> TypeGuard[nn.Conv2d]:
    return type(module) is nn.Conv2d and _is_plain(module) and convolution.covers(module)


def _forward(module: nn.Module, winograd: bool) -> Step | None:
    if type(module) is Block:
        *layers, norm = module.body
        assert isinstance(norm, nn.BatchNorm2d)
        return functools.partial(_residual, module, _steps(layers), _Normalised(norm, module.activation))
    if type(module) is nn.Sequential and _is_plain(module):
        return functools.partial(_in_turn, _steps(list(module)))
    if winograd and suits_winograd(module):
        return functools.partial(_convolved, module)
    return None


def lone_stack(model: nn.Module) -> dense.Stack | None:
    """The whole of `model`, if it is nothing but linear layers and their activations."""
    match _steps(list(model)) if type(model) is nn.Sequential and _is_plain(model) else None:
        case [nn.Flatten(start_dim=1, end_dim=-1), _Dense() as run]:
            return run.stack
    return None


def fused(model: nn.Module, winograd: bool) -> Step:
    """A faster way to call `model`. In evaluation mode it gives no gradients."""
    forwards = [(vars(module), found) for module in model.modules() if (found := _forward(module, winograd))]

    def call(x: Tensor) -> Tensor:
        for attributes, forward in forwards:
            attributes["forward"] = forward
        try:
            result: Tensor = model(x)
        finally:
            for attributes, _ in forwards:
                del attributes["forward"]
        return result

    return call

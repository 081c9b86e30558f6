"""Makes a model train each batch norm and the activation after it as one CPU kernel.

The modules and their state stay as they were, and evaluation runs them one by one, as a saved model will.
"""

import functools
from collections.abc import Callable, Sequence
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from actune import nn as adaptive
from actune.activations import ACTIVATIONS
from actune.kernels import Bounds
from actune.kernels.branches import BRANCHES
from actune.kernels.formulas import Fixed, Formula
from actune.models.resnet import Block

_FEWEST_VALUES = 2**15  # below this the calls cost more than the passes that they save
_FIXED = {repr(ACTIVATIONS.build(name, None)): Fixed(name) for name in BRANCHES if name in ACTIVATIONS}
_NOTHING = torch.empty(0, 1)

_Step = Callable[[Tensor], Tensor]


def _is_plain(module: nn.Module, home: str) -> bool:
    """Whether leaving out its `forward` leaves out nothing that a plug-in added."""
    hooked = any(hooks for name, hooks in vars(module).items() if name.endswith("_hooks"))
    return type(module).__module__.startswith(home) and not hooked and "forward" not in vars(module)


def _formula(norm: nn.Module, activation: nn.Module) -> tuple[Formula, Bounds] | None:
    if not (isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d) and _is_plain(norm, "torch.")):
        return None
    if not (norm.affine and norm.bias is not None and norm.track_running_stats and norm.momentum):
        return None
    if isinstance(activation, adaptive.Adaptive) and _is_plain(activation, adaptive.__name__):
        per_channel = (activation.features, activation.dim) == ((norm.num_features,), 1)
        return (activation.formula, activation.bounds) if per_channel or not activation.features else None
    fixed = _FIXED.get(repr(activation)) if _is_plain(activation, "torch.") else None
    return fixed and (fixed, None)


class _Pair:
    def __init__(self, norm: nn.Module, activation: nn.Module) -> None:
        self.norm, self.activation, self.found = norm, activation, _formula(norm, activation)

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        norm, activation = self.norm, self.activation
        large = x.numel() >= _FEWEST_VALUES and x.numel() > x.shape[1]
        if not (self.found and norm.training and large and x.dtype in (torch.float32, torch.bfloat16)):
            result: Tensor = activation(norm(x) if shortcut is None else norm(x) + shortcut)
            return result
        from actune.kernels.batch_norm import Norm, normalised

        assert isinstance(norm, Norm)
        formula, bounds = self.found
        raw = activation.weight.view(formula.arity, -1) if isinstance(activation, adaptive.Adaptive) else _NOTHING
        return normalised(x, shortcut, norm, formula, raw, bounds)


def _steps(layers: Sequence[nn.Module]) -> list[_Step]:
    steps: list[_Step] = []
    for layer in layers:
        if steps and isinstance(before := steps[-1], nn.Module) and _formula(before, layer):
            steps[-1] = _Pair(before, layer)
        else:
            steps.append(layer)
    return steps


def _in_turn(steps: Sequence[_Step], x: Tensor) -> Tensor:
    for step in steps:
        x = step(x)
    return x


def _residual(block: Block, steps: Sequence[_Step], last: _Pair, x: Tensor) -> Tensor:
    return last(_in_turn(steps, x), block.shortcut(x))


def fuse(model: nn.Module) -> None:
    for module in model.modules() if find_spec("llvmlite") else ():
        if type(module) is Block:
            *layers, norm = module.body
            module.forward = functools.partial(_residual, module, _steps(layers), _Pair(norm, module.activation))  # type: ignore[method-assign]
        elif type(module) is nn.Sequential and _is_plain(module, "torch."):
            module.forward = functools.partial(_in_turn, _steps(list(module)))  # type: ignore[method-assign]

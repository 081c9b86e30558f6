"""Finds the runs of linear layers and their activations in a `Sequential`, and gives each to one dense kernel."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from actune.adaptation.gated_units import GatedUnit
from workers import fusable
from workers.kernels import dense

Step = Callable[[Tensor], Tensor]


def _in_turn(steps: Sequence[Step], x: Tensor) -> Tensor:
    for step in steps:
        x = step(x)
    return x


class _Run:
    def __init__(self) -> None:
        self.modules: list[nn.Module] = []
        self.stack = dense.Stack()
        self.is_free = True  # its buffers hold one forward pass at a time

    def add(self, found: fusable.Activation, linear: nn.Linear, *activation: nn.Module) -> None:
        self.modules += [linear, *activation]
        gated = any(isinstance(module, GatedUnit) for module in activation)
        self.stack.layers.append(dense.Layer(linear, *found, gated))

    def __call__(self, x: Tensor) -> Tensor:
        first = self.stack.layers[0].linear
        learns = first.training and first.weight.requires_grad and torch.is_grad_enabled()
        if not (self.is_free and learns and not torch.is_autocast_enabled("cpu") and self.stack.fits(x)):
            return _in_turn(self.modules, x)
        self.is_free = False
        with torch._C.DisableTorchFunction():
            return self.stack(x)


def _is_linear(step: object) -> bool:
    return type(step) is nn.Linear and fusable.is_plain(step) and step.bias is not None


def _after(linear: nn.Linear, module: nn.Module) -> fusable.Activation | None:
    if type(module) is GatedUnit and fusable.is_plain(module, GatedUnit.__module__):
        module = module.activation
    return fusable.of_module(module, linear.out_features)


def _steps(layers: Sequence[nn.Module]) -> list[Step]:
    steps: list[Step] = []
    for layer in layers:
        match steps:
            case [*before, nn.Linear() as linear] if _is_linear(linear) and (found := _after(linear, layer)):
                run = before.pop() if before and isinstance(before[-1], _Run) else _Run()
                assert isinstance(run, _Run)
                run.add(found, linear, layer)
                steps = [*before, run]
            case _:
                steps.append(layer)
    match steps:
        case [*_, _Run() as run, nn.Linear() as last] if _is_linear(last):
            run.add(fusable.IDENTITY, last)
            steps.pop()
    return steps


class Shortened:
    """A `Sequential`'s forward pass."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps
        self.runs = [step for step in steps if isinstance(step, _Run)]

    def begin_pass(self) -> None:
        for run in self.runs:
            run.is_free = True

    def __call__(self, x: Tensor) -> Tensor:
        return _in_turn(self.steps, x)


def of(module: nn.Module) -> Shortened | None:
    if type(module) is not nn.Sequential or "forward" in vars(module):
        return None
    shortened = Shortened(_steps(list(module)))
    return shortened if shortened.runs else None


def lone_stack(model: nn.Module, takes_rows: bool) -> dense.Stack | None:
    """The whole of `model`, if it is nothing but linear layers and their activations."""
    match shortened.steps if (shortened := of(model)) and fusable.is_plain(model) else None:
        case [nn.Flatten(start_dim=1, end_dim=-1), _Run() as run]:
            return run.stack
        case [_Run() as run] if takes_rows:
            return run.stack
    return None

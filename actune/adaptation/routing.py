"""Gives each call its own activation where a model reuses one module, or calls a function.

Calls are told apart by counting them during one run of an enclosing module, their scope.
"""

import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from actune.adaptation.recognition import FUNCTIONS, input_of
from actune.errors import UnsupportedModelError


class _Position(threading.local):
    """Per thread, so that one model can serve several at once."""

    def __init__(self) -> None:
        self.turn = -1  # outside the scope
        self.depth = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Position, ()


class Unchanged(nn.Identity):
    """Stands for a functional call that stays as the model wrote it."""


class PerCall(nn.Module):
    """One activation for each call, in order."""

    def __init__(self, path: str, calls: Iterable[nn.Module]) -> None:
        super().__init__()
        self.path = path
        self.calls = nn.ModuleList(calls)
        self.position = _Position()

    def next(self) -> nn.Module:
        turn = self.position.turn
        if not 0 <= turn < len(self.calls):
            raise self.astray()
        self.position.turn = turn + 1
        return self.calls[turn]

    def astray(self) -> UnsupportedModelError:
        return UnsupportedModelError(
            f"`{self.path or 'the model'}` did not make the {len(self.calls)} activation calls that it made on "
            "the example, within one run of the module around them, so they cannot be matched to their sites"
        )

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.next()(x)
        return result


class FunctionalCalls(PerCall):
    """The activations that stand in for the functions that its parent calls."""

    def pause(self, module: nn.Module, args: Any) -> None:
        self.position.depth += 1

    def resume(self, module: nn.Module, args: Any, output: Any) -> None:
        self.position.depth -= 1

    def forward(self, x: Tensor) -> Tensor:
        return x  # for a parent that runs all its children in turn


class _Intercept(TorchFunctionMode):
    def __init__(self, calls: FunctionalCalls) -> None:
        super().__init__()
        self.calls = calls

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.calls.position.depth == 0 and func in FUNCTIONS:
            activation = self.calls.next()
            if not isinstance(activation, Unchanged):
                return activation(input_of(args, kwargs))
        return func(*args, **kwargs)


def _run(module: nn.Module, inner: Callable[..., Any] | None, args: Any, kwargs: Any) -> Any:
    return inner(*args, **kwargs) if inner is not None else type(module).forward(module, *args, **kwargs)


def _counting(module: nn.Module, inner: Any, calls: PerCall, /, *args: Any, **kwargs: Any) -> Any:
    calls.position.turn = 0
    try:
        result = _run(module, inner, args, kwargs)
        if calls.position.turn != len(calls.calls):
            raise calls.astray()
        return result
    finally:
        calls.position.turn = -1


def _intercepting(module: nn.Module, inner: Any, calls: FunctionalCalls, /, *args: Any, **kwargs: Any) -> Any:
    calls.position.depth = 0
    with _Intercept(calls):
        return _run(module, inner, args, kwargs)


def _wrap(module: nn.Module, wrapper: Callable[..., Any], calls: PerCall) -> None:
    # A partial, unlike a closure, survives deepcopy and pickle.
    module.forward = functools.partial(wrapper, module, module.__dict__.get("forward"), calls)


def count_within(scope: nn.Module, calls: PerCall) -> None:
    _wrap(scope, _counting, calls)


def intercept(caller: nn.Module, calls: FunctionalCalls, callees: Iterable[nn.Module]) -> None:
    """Send `caller`'s own functional calls to `calls`, and leave those of the modules it runs alone."""
    name = "activations"
    while hasattr(caller, name):
        name += "_"
    caller.add_module(name, calls)
    _wrap(caller, _intercepting, calls)
    for callee in callees:
        callee.register_forward_pre_hook(calls.pause, prepend=True)
        callee.register_forward_hook(calls.resume)


class Isolated(nn.Module):
    """An activation among in-place operations, which would spoil what it saves for the backward pass."""

    def __init__(self, activation: nn.Module, write_back: bool) -> None:
        super().__init__()
        self.activation = activation
        self.write_back = write_back

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.activation(x.clone())
        return x.copy_(y) if self.write_back else y.clone()

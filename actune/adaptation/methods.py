"""Lets a module's methods be called on their own, outside the run that counts their activation calls."""

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from actune.adaptation import frames, routing
from actune.adaptation.call import Call, Invocation
from actune.adaptation.recognition import FUNCTIONS
from actune.errors import UnsupportedModelError


@functools.lru_cache(maxsize=1024)
def _names_in(kind: Hashable) -> list[str]:
    return [
        name
        for name, member in inspect.getmembers_static(kind)
        if inspect.isfunction(member) or isinstance(member, staticmethod | classmethod)
        if name == "forward" or not (name.startswith("__") or hasattr(nn.Module, name))
    ]


def method_names(module: nn.Module) -> list[str]:
    """`forward`, and the methods that its class adds to nn.Module's."""
    kind: type = type(module)
    return _names_in(kind)


def _refusal(module: nn.Module, name: str, reason: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"`{type(module).__name__}.{name}` {reason}. Call the whole model, or give each place its own "
        "activation module before adapting it"
    )


def _resuming(
    module: nn.Module, inner: Any, calls: routing.PerCall, name: str, turns: range | None, intercepts: bool, /,
    *args: Any, **kwargs: Any,
) -> Any:  # fmt: skip
    if calls.position.turn >= 0:
        return routing.run(module, inner, args, kwargs, name)
    if turns is None:
        raise _refusal(module, name, "serves several sites, so on its own it cannot tell which activation to use")
    with calls.resumed(turns.start, intercepts):
        result = routing.run(module, inner, args, kwargs, name)
        if calls.position.turn != turns.stop:
            raise calls.astray()
    return result


class _Guard(TorchFunctionMode):
    """Stops a method from applying a replaced function in a place that the example did not reach."""

    def __init__(self, module: nn.Module, name: str, calls: routing.PerCall, replaced: frozenset[str]) -> None:
        super().__init__()
        self.module, self.name, self.position, self.replaced = module, name, calls.position, replaced
        self.runs, self.module_calls = self.position.runs, frames.open_module_calls()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        # What follows a whole forward pass, such as a sigmoid on its logits, is the method's own business.
        before_forward = self.position.turn < 0 and self.position.runs == self.runs
        if FUNCTIONS.get(func) in self.replaced and before_forward and frames.open_module_calls() == self.module_calls:
            reason = f"applies {FUNCTIONS[func]}, which was replaced, in a place that the example did not reach"
            raise _refusal(self.module, self.name, reason)
        return func(*args, **kwargs or {})


def _guarded(
    module: nn.Module, inner: Any, calls: routing.PerCall, name: str, replaced: frozenset[str], /,
    *args: Any, **kwargs: Any,
) -> Any:  # fmt: skip
    if calls.position.turn >= 0 or torch.compiler.is_compiling():
        return routing.run(module, inner, args, kwargs, name)
    with _Guard(module, name, calls, replaced):
        return routing.run(module, inner, args, kwargs, name)


def _interchangeable(calls: routing.PerCall, spans: Sequence[range]) -> bool:
    """Whether each span of turns applies the same fixed activations."""
    activations = [[calls.calls[turn] for turn in span] for span in spans]
    stateless = not any(module.state_dict() for row in activations for module in row)
    return stateless and len(set(map(repr, activations))) == 1


def route(
    modules: Mapping[str, nn.Module],
    scope: str,
    calls: routing.PerCall,
    noted: Sequence[Call],
    invocations: Sequence[Invocation],
) -> None:
    """Make each method that took some of the turns of `calls` take the same ones when it is called alone."""
    turn_of = {call: turn for turn, call in enumerate(noted)}
    by_method: defaultdict[tuple[str, str], list[Invocation]] = defaultdict(list)
    for invocation in invocations:
        by_method[invocation.module, invocation.method].append(invocation)
    functional = isinstance(calls, routing.FunctionalCalls)
    for (path, name), runs in by_method.items():
        taken = [[turn_of[call] for call in run.calls if call in turn_of] for run in runs]
        if not any(taken) or (path, name) == (scope, "forward") or any(scope not in run.callers for run in runs):
            continue
        spans = [range(turns[0], turns[-1] + 1) if turns else range(0) for turns in taken]
        span = spans[0] if len(spans) == 1 or _interchangeable(calls, spans) else None
        intercepts = functional and runs[0].callers[-1] == calls.path and (path, name) != (calls.path, "forward")
        routing.wrap(modules[path], name, _resuming, calls, name, span, intercepts)
    if functional:
        pairs = zip(noted, calls.calls, strict=True)
        replaced = frozenset(call.activation for call, new in pairs if not isinstance(new, routing.Unchanged))
        for name in method_names(modules[calls.path]):
            if name != "forward" and (calls.path, name) not in by_method:
                routing.wrap(modules[calls.path], name, _guarded, calls, name, replaced)

"""Gives each call its own activation where a model reuses one module, or calls a function.

Calls are told apart by counting them during one run of an enclosing module, their scope. A checkpoint's
recomputation takes up the count where the checkpoint began.
"""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from actune.adaptation import frames
from actune.adaptation.preserving import Departure
from actune.adaptation.recognition import ELEMENTWISE, ERFS, FUNCTIONS, PRODUCTS, input_of
from actune.errors import UnsupportedModelError


class _Position(threading.local):
    """Per thread, so that one model can serve several at once."""

    def __init__(self) -> None:
        self.turn = -1  # outside the scope
        self.depth = 0  # of the modules that the caller of the functions is running
        self.runs = 0  # of the scope
        # How many checkpoints were open as the scope began, and as the caller did. Those recompute all of it.
        self.around_scope = 0
        self.around_caller = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Position, ()


class Unchanged(nn.Identity):
    """Stands for a functional call that stays as the model wrote it."""


class Superseded(Unchanged):
    """Stands for a functional call inside an expression that is replaced as a whole."""


class WholeExpression(nn.Module):
    """Stands for the gate in x times a gate of x. Its activation takes the place of that product."""

    def __init__(self, activation: nn.Module, input_scale: float, output_scale: float) -> None:
        super().__init__()
        self.activation = activation
        self.input_scale = input_scale
        self.output_scale = output_scale

    def forward(self, partner: Tensor, *before: Tensor) -> Tensor:
        x = partner if self.input_scale == 1 else partner / self.input_scale
        y: Tensor = self.activation(x, *(product / self.output_scale for product in before))
        return y if self.output_scale == 1 else y * self.output_scale


def _open_checkpoints() -> list[frames.Checkpoint | None]:
    # A compiler traces a checkpoint once, and recomputes from its graph.
    return [] if torch.compiler.is_compiling() else frames.open_checkpoints()


class PerCall(nn.Module):
    """One activation for each call, in order."""

    counts_erf = False  # among the functions

    def __init__(self, path: str, calls: Iterable[nn.Module]) -> None:
        super().__init__()
        self.path = path
        self.calls = nn.ModuleList(calls)
        self.position = _Position()

    def next(self) -> nn.Module:
        turn = self.position.turn
        if not 0 <= turn < len(self.calls):
            raise self.astray()
        self._prepare_recomputation(turn)
        self.position.turn = turn + 1
        return self.calls[turn]

    def _prepare_recomputation(self, turn: int) -> None:
        functional, position = isinstance(self, FunctionalCalls), self.position
        for level, checkpoint in enumerate(_open_checkpoints()):
            intercepts = functional and level >= position.around_caller
            if checkpoint is not None and level >= position.around_scope:
                checkpoint.recompute_within(self, functools.partial(self.resumed, turn, intercepts))
            elif checkpoint is None and intercepts and not isinstance(self.calls[turn], Unchanged):
                raise UnsupportedModelError(
                    f"`{self.path or 'the model'}` calls an activation function inside a custom autograd function, "
                    "whose backward pass would use the old one: use torch.utils.checkpoint, or an activation module"
                )

    @contextlib.contextmanager
    def resumed(self, turn: int, intercepts: bool) -> Iterator[None]:
        """Run a part of the scope by itself, from `turn` on. With `intercepts`, it is a part of the caller."""
        position = self.position
        before = position.turn, position.depth, position.around_scope, position.around_caller
        position.turn, position.depth = turn, 0
        position.around_scope = position.around_caller = len(_open_checkpoints())
        try:
            if intercepts:
                with _Intercept(self):
                    yield
            else:
                yield
        finally:
            position.turn, position.depth, position.around_scope, position.around_caller = before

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


class _Gate(NamedTuple):
    """The gate of a replaced expression, on its way to the product."""

    expression: WholeExpression
    tensors: list[Tensor]  # the gate function's result, and what has been made from that alone
    checkpoints: int

    def is_in(self, value: Any) -> bool:
        return any(value is tensor for tensor in self.tensors)


def _before(activation: nn.Module, func: Callable[..., Any], args: Any, kwargs: Any) -> list[Tensor]:
    """What the model's own call gives, if `activation` starts from that."""
    if not any(isinstance(module, Departure) and module.original is None for module in activation.modules()):
        return []
    args, kwargs = tree_map_only(Tensor, torch.clone, (args, kwargs))  # it may work in place
    with torch._C.DisableTorchFunction():  # or a later survey would take it for a site
        return [func(*args, **kwargs)]


class _Intercept(TorchFunctionMode):
    def __init__(self, calls: PerCall) -> None:
        super().__init__()
        self.calls = calls
        self.gates: list[_Gate] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.calls.position.depth == 0:
            if func in FUNCTIONS or (self.calls.counts_erf and func in ERFS):
                return self._activate(func, args, kwargs)
            if self.gates and getattr(func, "__name__", "") in ELEMENTWISE:
                return self._follow_gates(func, args, kwargs)
        return func(*args, **kwargs)

    def _activate(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        activation = self.calls.next()
        if isinstance(activation, Superseded | WholeExpression):
            with torch._C.DisableTorchFunction():  # or a later survey would take it for a site
                result = func(*args, **kwargs)
            if isinstance(activation, WholeExpression):
                self.gates.append(_Gate(activation, [result], len(_open_checkpoints())))
            return result
        if isinstance(activation, Unchanged):
            return func(*args, **kwargs)
        return activation(input_of(args, kwargs), *_before(activation, func, args, kwargs))

    def _follow_gates(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        operands = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor) and value.dim()]
        for place, gate in enumerate(self.gates):
            others = [operand for operand in operands if not gate.is_in(operand)]
            if operands and not others:
                gate.tensors.append(func(*args, **kwargs))
                return gate.tensors[-1]
            if func.__name__ in PRODUCTS and len(others) == 1 and len(operands) == 2:
                del self.gates[place]
                if gate.checkpoints != len(_open_checkpoints()):
                    raise UnsupportedModelError(
                        f"a checkpoint in `{self.calls.path or 'the model'}` holds only a part of an activation "
                        "that is written as an expression: put all of it inside, or use an activation module"
                    )
                before = _before(gate.expression, func, args, kwargs)
                if func.__name__ in ("mul_", "__imul__"):
                    return args[0].copy_(gate.expression(others[0].clone(), *before))
                return gate.expression(others[0], *before)
        return func(*args, **kwargs)


def run(module: nn.Module, inner: Callable[..., Any] | None, args: Any, kwargs: Any, name: str = "forward") -> Any:
    """Run the method that a wrapper stands in front of."""
    return inner(*args, **kwargs) if inner is not None else getattr(type(module), name)(module, *args, **kwargs)


def _counting(module: nn.Module, inner: Any, calls: PerCall, /, *args: Any, **kwargs: Any) -> Any:
    calls.position.turn = 0
    if not torch.compiler.is_compiling():
        calls.position.around_scope = len(frames.open_checkpoints())
        calls.position.runs += 1
    try:
        result = run(module, inner, args, kwargs)
        if calls.position.turn != len(calls.calls):
            raise calls.astray()
        return result
    finally:
        calls.position.turn = -1


def _intercepting(module: nn.Module, inner: Any, calls: FunctionalCalls, /, *args: Any, **kwargs: Any) -> Any:
    calls.position.depth = 0
    calls.position.around_caller = len(_open_checkpoints())
    mode = _Intercept(calls)
    with mode:
        result = run(module, inner, args, kwargs)
    if mode.gates:
        raise calls.astray()
    return result


def wrap(module: nn.Module, name: str, wrapper: Callable[..., Any], *settings: Any) -> None:
    """Put `wrapper` in front of one of this module's methods."""
    inner = vars(module).get(name)
    if inner is None and not inspect.isfunction(inspect.getattr_static(module, name)):
        inner = getattr(module, name)  # such as a static method, which takes no `self`
    # A partial, unlike a closure, survives deepcopy and pickle.
    wrapped = functools.partial(wrapper, module, inner, *settings)
    vars(wrapped)["__wrapped__"] = getattr(module, name)  # for models that inspect a method's signature
    vars(module)[name] = wrapped


def count_within(scope: nn.Module, calls: PerCall) -> None:
    wrap(scope, "forward", _counting, calls)


def intercept(caller: nn.Module, calls: FunctionalCalls, callees: Iterable[nn.Module]) -> None:
    """Send `caller`'s own functional calls to `calls`, and leave those of the modules it runs alone."""
    name = "activations"
    while hasattr(caller, name):
        name += "_"
    caller.add_module(name, calls)
    wrap(caller, "forward", _intercepting, calls)
    for callee in callees:
        callee.register_forward_pre_hook(calls.pause, prepend=True)
        callee.register_forward_hook(calls.resume)


class Isolated(nn.Module):
    """An activation among in-place operations, which would spoil what it saves for the backward pass."""

    def __init__(self, activation: nn.Module, write_back: bool) -> None:
        super().__init__()
        self.activation = activation
        self.write_back = write_back

    def forward(self, x: Tensor, *before: Tensor) -> Tensor:
        y: Tensor = self.activation(x.clone(), *before)
        return x.copy_(y) if self.write_back else y.clone()

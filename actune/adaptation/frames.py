"""Finds the activation checkpoints and module calls that are open on this thread, from Python's stack.

Torch has no hook on a checkpoint's recomputation, so this is the one place that knows its private names.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch import nn

_CHECKPOINT_FILE = str(Path("torch", "utils", "checkpoint.py"))
_MODULE_CALL = nn.Module._call_impl.__code__

Context = Callable[[], contextlib.AbstractContextManager[None]]


class _Recomputation:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.contexts: dict[Hashable, Context] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for context in reversed(self.contexts.values()):
                stack.enter_context(context())
            return self.function(*args, **kwargs)


class Checkpoint(NamedTuple):
    """A stretch of the forward pass that the backward pass runs again."""

    holder: Any
    attribute: str  # the holder's function that does so

    def recompute_within(self, key: Hashable, context: Context) -> None:
        """Only the first context given for each `key` counts. Earlier ones are entered last."""
        recomputation = getattr(self.holder, self.attribute)
        if not isinstance(recomputation, _Recomputation):
            recomputation = _Recomputation(recomputation)
            setattr(self.holder, self.attribute, recomputation)
        recomputation.contexts.setdefault(key, context)


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


@functools.lru_cache(maxsize=1024)
def _is_autograd_forward(code: CodeType) -> bool:
    kinds = torch.autograd.Function.__subclasses__()
    for kind in kinds:
        kinds += kind.__subclasses__()
    return any(getattr(inspect.unwrap(kind.forward), "__code__", None) == code for kind in kinds)


def open_checkpoints() -> list[Checkpoint | None]:
    """Outermost first. None is some other autograd function, whose backward pass is out of reach."""
    found: list[Checkpoint | None] = []
    for frame in _frames():
        code = frame.f_code
        if not code.co_filename.endswith(_CHECKPOINT_FILE):
            if code.co_name == "forward" and _is_autograd_forward(code):
                found.append(None)
        elif code.co_qualname == "CheckpointFunction.forward":
            found.append(Checkpoint(frame.f_locals["ctx"], "run_function"))
        elif generator := frame.f_locals.get("gen"):
            found.append(Checkpoint(generator.gi_frame.f_locals["new_frame"], "recompute_fn"))
    return found[::-1]


def open_module_calls() -> int:
    return sum(frame.f_code is _MODULE_CALL for frame in _frames())

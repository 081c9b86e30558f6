"""A batch norm that waits to see what is done with its result.

If that is an activation, perhaps after adding a shortcut, one fused kernel computes them all. Anything else gets the
ordinary result, so the model's code may be whatever it likes.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from workers import fusable
from workers.kernels import batch_norm
from workers.kernels.batch_norm import Norm

_SUMS = {torch.add, Tensor.add, Tensor.__add__, Tensor.__radd__}
_SUMS_IN_PLACE = {Tensor.add_, Tensor.__iadd__}
_DESCRIPTIONS = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device")),
    *(Tensor.size, Tensor.dim, Tensor.numel),
}

Waiting = dict[int, "Deferred"]  # those that have yet to move their running statistics, by the id of their mean


def _refuse(*_: Any) -> NoReturn:
    raise RuntimeError("a batch norm's result went to compiled code or a custom autograd function")


class Deferred(Tensor):
    """Stands for norm(x) + shortcut. It has no memory of its own."""

    x: Tensor
    arguments: Norm
    shortcut: Tensor | None
    result: Tensor | None
    waiting: Waiting
    has_grad: bool
    versions: list[tuple[Tensor, int]]

    @staticmethod
    def of(x: Tensor, norm: Norm, waiting: Waiting) -> "Deferred":
        has_grad = torch.is_grad_enabled()
        with torch._C.DisableTorchFunction():
            self = Tensor._make_wrapper_subclass(Deferred, x.shape, dtype=x.dtype, requires_grad=has_grad)
            if has_grad:  # a custom function takes it for a leaf, and its gradient would be lost
                self.register_hook(_refuse)  # type: ignore[no-untyped-call]
        self.x, self.arguments, self.shortcut, self.result = x, norm, None, None
        self.waiting, self.has_grad, self.versions = waiting, has_grad, [(x, x._version)]
        if norm.moves_statistics:
            waiting[id(norm.mean)] = self
        return self

    def _take_norm(self) -> Norm:
        """Only its first use moves the running statistics."""
        if any(tensor._version != version for tensor, version in self.versions):
            raise RuntimeError("a batch norm's input, or what was added to its result, was then changed in place")
        norm = self.arguments
        if norm.moves_statistics:
            del self.waiting[id(norm.mean)]
            self.arguments = norm._replace(mean=None, variance=None)
        return norm

    def value(self) -> Tensor:
        if self.result is None:
            with torch.set_grad_enabled(self.has_grad):
                normalised = self._take_norm().plainly(self.x)
                self.result = normalised if self.shortcut is None else normalised + self.shortcut
        return self.result

    @property
    def _is_open(self) -> bool:
        is_first_use = self.result is None and self.arguments.mean is not None
        return is_first_use and torch.is_grad_enabled() == self.has_grad

    def activated(self, activation: fusable.Activation | None) -> Tensor | None:
        """None if that cannot be fused."""
        if not (
            activation and self._is_open and batch_norm.fits(self.x, self.shortcut, self.arguments, activation.raw)
        ):
            return None
        return batch_norm.normalised(self.x, self.shortcut, self._take_norm(), *activation)

    def _plus(self, other: Any, in_place: bool) -> "Deferred | None":
        if not isinstance(other, Tensor) or other is self:
            return None
        other = resolved(other)
        if not (self._is_open and self.shortcut is None and (other.shape, other.dtype) == (self.x.shape, self.x.dtype)):
            return None
        total = self if in_place else Deferred.of(self.x, self._take_norm(), self.waiting)
        total.shortcut = other
        total.versions.append((other, other._version))
        return total

    def _taken_by(self, function: Callable[..., Any], rest: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """`function(self, *rest, **named)`, or None if that needs the ordinary result."""
        if function in _DESCRIPTIONS and self.result is None:
            return function(self.x, *rest, **named)
        if (function in _SUMS or function in _SUMS_IN_PLACE) and not named and len(rest) == 1:
            return self._plus(rest[0], function in _SUMS_IN_PLACE)
        activation, in_place = fusable.of_call(function, *rest, **named) or (None, False)
        result = self.activated(activation)
        if in_place and result is not None:
            self.result = result
        return result

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, ordered = kwargs or {}, args
        if function in _SUMS and not kwargs and len(args) == 2 and not isinstance(args[0], Deferred):
            ordered = args[::-1]
        first = ordered[0] if ordered else None
        if isinstance(first, Deferred) and (result := first._taken_by(function, ordered[1:], kwargs)) is not None:
            return result
        args, kwargs = resolved((args, kwargs))
        return function(*args, **kwargs)

    __torch_dispatch__ = classmethod(_refuse)  # type: ignore[assignment]


def resolved(values: Any) -> Any:
    """With the ordinary result in place of each deferred one."""
    return values if type(values) is Tensor else tree_map_only(Deferred, Deferred.value, values)

"""Runs a model on fused CPU kernels. They go by the operators that it calls, whoever wrote it.

The modules and their state stay as they were, so that a saved model needs none of this.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from actune.nn import Adaptive
from workers import dense_runs, fusable
from workers.deferred_norm import Deferred, Waiting, resolved
from workers.kernels import batch_norm, convolution, max_pool

_FEWEST_VALUES = 2**15  # below this, the calls cost more than the passes that they save
_LAYERS = (nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d)


def _are(number: int, *settings: Any) -> bool:
    return all(setting in (number, (number, number), [number, number]) for setting in settings)


class _Kernels(TorchFunctionMode):
    """Each replacement takes its operator's arguments, and gives None to leave the call to torch."""

    def __init__(self, winograd: bool) -> None:
        super().__init__()
        self.waiting: Waiting = {}
        self.replacements: dict[Any, Callable[..., Tensor | None]] = {
            F.batch_norm: self._normalised,
            F.max_pool2d: self._pooled,
        }
        if winograd:
            self.replacements[F.conv2d] = self._convolved

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in self.replacements and args:
            x = resolved(args[0])
            if x.numel() >= _FEWEST_VALUES:
                result = self.replacements[function](x, *args[1:], **kwargs)
                if result is not None:
                    return result
        return function(*args, **kwargs)

    def _normalised(
        self,
        x: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor | None:
        if id(running_mean) in self.waiting:  # the statistics move in the order of the calls
            self.waiting[id(running_mean)].value()
        norm = batch_norm.Norm(running_mean, running_var, weight, bias, training, momentum, eps)
        return Deferred.of(x, norm, self.waiting) if batch_norm.fits(x, None, norm, fusable.IDENTITY.raw) else None

    def _pooled(
        self,
        x: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor | None:
        halves = _are(2, kernel_size, stride or 2) and _are(0, padding) and _are(1, dilation)
        return max_pool.halved(x) if halves and not (ceil_mode or return_indices) else None

    def _convolved(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor | None:
        keeps_size = _are(1, stride, dilation, groups) and (padding == "same" or _are(1, padding))
        if not (keeps_size and convolution.pays(x, weight)):
            return None
        result = convolution.convolved(x, weight)
        return result if bias is None else result.add_(bias.view(-1, 1, 1))

    def finish(self, outputs: Any) -> Any:
        for deferred in list(self.waiting.values()):
            deferred.value()
        return resolved(outputs)


def _activated(module: Adaptive, x: Tensor) -> Tensor:
    with torch._C.DisableTorchFunction():  # the kernels' own calls need no watching
        if isinstance(x, Deferred):
            result = x.activated(fusable.of_adaptive(module, x.shape[1], x.dim()))
            if result is not None:
                return result
            x = x.value()
        if type(x) is Tensor:
            return Adaptive.forward(module, x)
    return Adaptive.forward(module, x)


def suits_winograd(module: nn.Module) -> bool:
    return isinstance(module, nn.Conv2d) and module.kernel_size == (3, 3) and _are(1, module.stride, module.groups)


def fused(model: nn.Module, winograd: bool) -> Callable[[Tensor], Any]:
    """A faster way to call `model`."""
    is_watched = any(isinstance(module, _LAYERS) for module in model.modules())
    forwards: list[tuple[dict[str, Any], Callable[[Tensor], Tensor]]] = []
    sequences = []
    for module in model.modules():
        if sequence := dense_runs.of(module):
            sequences.append(sequence)
            forwards.append((vars(module), sequence))
        elif is_watched and type(module).forward is Adaptive.forward and "forward" not in vars(module):
            forwards.append((vars(module), functools.partial(_activated, module)))  # type: ignore[arg-type]

    def call(x: Tensor) -> Any:
        kernels = _Kernels(winograd)
        for sequence in sequences:
            sequence.begin_pass()
        for attributes, forward in forwards:
            attributes["forward"] = forward
        try:
            with kernels if is_watched else contextlib.nullcontext():
                outputs = model(x)
        finally:
            for attributes, _ in forwards:
                del attributes["forward"]
        return kernels.finish(outputs)

    return call

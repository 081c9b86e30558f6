"""A library's network with a new head, behind the preprocessing that it was trained with."""

import contextlib
from collections.abc import Collection, Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from actune.errors import SettingError
from actune.outputs import prediction

# Batches to score are sized by the data's examples, which can be far smaller than what these models make of them.
_SCORED_AT_ONCE = 32


class Pictures(nn.Module):
    """Takes pictures from 0 to 1. Scales them to cover `size`, crops the centre, and normalises each channel."""

    mean: Tensor
    spread: Tensor

    def __init__(
        self, shape: Sequence[int], size: Sequence[int], mean: Sequence[float], spread: Sequence[float], cubic: bool
    ) -> None:
        super().__init__()
        channels, *sides = shape
        if channels not in (1, len(mean)):
            raise SettingError(f"takes pictures with {len(mean)} channels or grey ones, but these have {channels}")
        scale = max(wanted / side for wanted, side in zip(size, sides, strict=True))
        self.covering = [round(side * scale) for side in sides]
        self.size, self.mode = tuple(size), "bicubic" if cubic else "bilinear"
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("spread", torch.tensor(spread).view(-1, 1, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if list(x.shape[2:]) != self.covering:
            # With `antialias`, torch's filters are Pillow's, with which these models were trained.
            x = F.interpolate(x, self.covering, mode=self.mode, antialias=True)
        height, width = self.size
        top, left = (x.shape[2] - height) // 2, (x.shape[3] - width) // 2
        return (x[:, :, top : top + height, left : left + width] - self.mean) / self.spread


class _NoShortcuts(torch.overrides.TorchFunctionMode):
    """transformers asks tensors whether it may skip some work, such as masking. One with no values says no."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__bool__ and args[0].is_meta:
            return False
        return func(*args, **kwargs or {})


class FineTuned(nn.Module):
    """`head` has the parameters of `network` that learn even with `freeze`. Activations put in later also do.

    `arguments` are for each call of `network`.
    """

    def __init__(
        self,
        preprocessing: nn.Module,
        network: nn.Module,
        head: Collection[nn.Parameter],
        pretrained: bool,
        freeze: bool,
        **arguments: Any,
    ) -> None:
        super().__init__()
        self.preprocessing, self.network, self.arguments = preprocessing, network, arguments
        self.pretrained, self.freeze = pretrained, freeze
        learning = set(head)
        for parameter in network.parameters():
            if freeze and parameter not in learning:
                parameter.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules() if self.freeze else ():
            if hasattr(module, "running_mean") or hasattr(module, "running_var"):
                module.training = False  # and not its children: timm keeps activations inside batch norm
        return self

    def forward(self, x: Tensor) -> Tensor:
        if not len(x):  # attention cannot split no values among its heads
            return self._outputs(x.new_zeros(1, *x.shape[1:]))[:0]
        if len(x) > _SCORED_AT_ONCE and not (self.training or torch.is_grad_enabled()):
            return torch.cat([self._outputs(part) for part in x.split(_SCORED_AT_ONCE)])
        return self._outputs(x)

    def _outputs(self, x: Tensor) -> Tensor:
        with _NoShortcuts() if x.is_meta else contextlib.nullcontext():  # a large model's sites are found on shapes
            return prediction(self.network(self.preprocessing(x), **self.arguments))

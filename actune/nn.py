"""Activation modules that learn their own shape."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from actune import kernels
from actune.errors import SettingError
from actune.functional import METHOD_OPTIONS, fractional_formula
from actune.kernels import formulas
from actune.kernels.branches import BRANCHES
from actune.options import Option, complete

__all__ = ["Adaptive", "FractionalReLU", "FractionalSoftplus", "FractionalTanh", "Gated", "PReLU", "ScaledReLU", "Sine"]

# None: one shape for the layer. A number: one per channel. A tuple, such as (C, H, W): one per node.
Features = int | Sequence[int] | None


def _learning_options(update_scale: float) -> dict[str, Option]:
    return {
        "learn": Option(bool, True, "false freezes the starting shape"),
        "update_scale": Option(float, update_scale, "the shape's learning rate over the weights'", above=0),
        "frozen_epochs": Option(int, 0, "epochs in each cycle with the shape frozen; they come first", low=0),
        "learning_epochs": Option(int, 1, "epochs in each cycle with the shape learning", low=1),
    }


class Adaptive(nn.Module):
    """An activation whose shape is set by `weight`.

    `features` says which units have their own shape, starting at the input's dimension `dim`. `options`
    lists the keyword settings. Those about training act through the functions of `actune.learning`.
    """

    options: ClassVar[dict[str, Option]]
    formula: formulas.Formula
    weight: Tensor
    bounds: kernels.Bounds = None

    def __init__(self, features: Features = None, *, dim: int = 1, **settings: Any) -> None:
        super().__init__()
        self.settings = complete(self.options, settings)
        sizes = () if features is None else features if isinstance(features, Sequence) else (features,)
        self.features = tuple(int(size) for size in sizes)
        if self.features != tuple(sizes) or any(size < 1 for size in self.features):
            raise SettingError(f"must be positive whole numbers, got {features!r}", "features")
        self.dim = dim
        self.formula, self.start = self._define()
        stacked = (self.formula.arity,) if self.formula.arity > 1 else ()
        weight = torch.empty(stacked + self.features)
        if self.settings["learn"]:
            self.weight = nn.Parameter(weight)
        else:
            self.register_buffer("weight", weight)
        self.reset_parameters()

    def _define(self) -> tuple[formulas.Formula, list[float]]:
        """The formula, and the starting value of each of its parameters."""
        raise NotImplementedError

    def reset_parameters(self) -> None:
        with torch.no_grad():
            for row, value in zip(self.weight.view(len(self.start), -1), self.start, strict=True):
                row.fill_(value)

    def forward(self, x: Tensor) -> Tensor:
        parameters = self.weight
        if self.features:
            first = self.dim if self.dim >= 0 else x.dim() + self.dim
            end = first + len(self.features)
            if first < 0 or tuple(x.shape[first:end]) != self.features:
                raise ValueError(
                    f"{type(self).__name__} has features {self.features} from dimension {self.dim}, "
                    f"but its input has shape {tuple(x.shape)}"
                )
            if end < x.dim():
                parameters = parameters.view(*parameters.shape, *[1] * (x.dim() - end))
        return kernels.apply(self.formula, x, parameters, self.bounds)

    def readings(self) -> dict[str, Tensor]:
        """What has been learned, by name, with one value per unit."""
        raise NotImplementedError

    def curves(self, x: Tensor, units: Tensor) -> Tensor:
        """The shapes of some `units`, counted in flat order, at the points `x`: (len(units), len(x))."""
        chosen = self.weight.detach().reshape(len(self.start), -1)[:, units, None].squeeze(0)
        return kernels.apply(self.formula, x.expand(len(units), -1), chosen, self.bounds)

    def extra_repr(self) -> str:
        parts = [str(self.features[0] if len(self.features) == 1 else self.features)] if self.features else []
        parts += [f"dim={self.dim}"] if self.dim != 1 else []
        changed = {k: v for k, v in self.settings.items() if v != self.options[k].default}
        return ", ".join(parts + [f"{name}={value!r}" for name, value in changed.items()])


def _fractional_options(base: str, bounds: list[float], update_scale: float) -> dict[str, Option]:
    low, high = formulas.ORDER_RANGES[base]
    return {
        "order": Option(float, None, "the starting order; by default 0, or the nearer bound", low, high),
        "bounds": Option(float, bounds, "the lowest and highest order", low, high, length=(2, 2)),
        **METHOD_OPTIONS,
        **_learning_options(update_scale),
    }


class _Fractional(Adaptive):
    base: ClassVar[str]

    def _define(self) -> tuple[formulas.Formula, list[float]]:
        low, high = self.bounds = tuple(self.settings["bounds"])
        if low >= high:
            raise SettingError(f"must be a lower and then a higher order, got {[low, high]}", "bounds")
        order = self.settings["order"]
        if order is None:
            order = min(max(0.0, low), high)
        if not low <= order <= high:
            raise SettingError(f"must lie within `bounds` {[low, high]}, got {order}", "order")
        method = (self.settings[name] for name in METHOD_OPTIONS)
        return fractional_formula(self.base, *method), [order]

    @property
    def order(self) -> Tensor:
        """The orders in use: `weight`, held within `bounds`."""
        return kernels.bounded(self.weight, self.bounds)

    def readings(self) -> dict[str, Tensor]:
        return {"order": self.order.detach()}


class FractionalReLU(_Fractional):
    """ReLU differentiated a learned number of times: ReLU at order 0, a step at 1."""

    base = "relu"
    # Its slope near zero grows fast with the order, so larger steps make networks without batch norm diverge.
    options = _fractional_options(base, [0.0, 1.0], 1.0)


class FractionalSoftplus(_Fractional):
    """Softplus differentiated a learned number of times: softplus at order 0, sigmoid at 1, a bell at 2."""

    base = "softplus"
    options = _fractional_options(base, [0.0, 2.0], 10.0)


class FractionalTanh(_Fractional):
    """Tanh differentiated a learned number of times: tanh at order 0, sech^2 at 1."""

    base = "tanh"
    options = _fractional_options(base, [0.0, 1.0], 10.0)


class Gated(Adaptive):
    """A sum of fixed activations, each behind its own learned sigmoid gate."""

    _NEARLY_OPEN = 3.0  # 95% open; further out the gate's gradient vanishes
    options: ClassVar = {
        "branches": Option(
            str, ["sigmoid", "tanh", "relu"], "the functions to mix", choices=tuple(BRANCHES), length=(1, 12)
        ),
        "start": Option(str, "half", "all gates half open, or close to one branch", choices=("half", *BRANCHES)),
        "gate_cost": Option(float, 0.0, "the loss added when all of this site's gates are open", low=0),
        **_learning_options(100.0),
    }

    def _define(self) -> tuple[formulas.Formula, list[float]]:
        self.branches = tuple(self.settings["branches"])
        start = self.settings["start"]
        if len(set(self.branches)) < len(self.branches):
            raise SettingError(f"must not repeat, got {list(self.branches)}", "branches")
        if start == "half":
            return formulas.Gates(self.branches), [0.0] * len(self.branches)
        if start not in self.branches:
            raise SettingError(f"must be `half` or one of {list(self.branches)}, got {start!r}", "start")
        gates = [self._NEARLY_OPEN if name == start else -self._NEARLY_OPEN for name in self.branches]
        return formulas.Gates(self.branches), gates

    @property
    def gates(self) -> Tensor:
        """How far each gate is open, from 0 to 1: (branches, *features)."""
        return self.weight.sigmoid().view(len(self.branches), *self.features)

    def usage(self) -> dict[str, float]:
        """Each branch's mean opening."""
        return {name: float(opening.mean()) for name, opening in self.readings().items()}

    def readings(self) -> dict[str, Tensor]:
        return dict(zip(self.branches, self.gates.detach(), strict=True))


class PReLU(Adaptive):
    """ReLU with a learned slope below zero."""

    options: ClassVar = {"slope": Option(float, 0.25, "the starting slope"), **_learning_options(1.0)}

    def _define(self) -> tuple[formulas.Formula, list[float]]:
        return formulas.LeakyReLU(), [self.settings["slope"]]

    def readings(self) -> dict[str, Tensor]:
        return {"slope": self.weight.detach()}


class ScaledReLU(Adaptive):
    """ReLU times a learned scale: as many parameters as a fractional activation, and no new shape."""

    options: ClassVar = {"scale": Option(float, 1.0, "the starting scale"), **_learning_options(1.0)}

    def _define(self) -> tuple[formulas.Formula, list[float]]:
        return formulas.ScaledReLU(), [self.settings["scale"]]

    def readings(self) -> dict[str, Tensor]:
        return {"scale": self.weight.detach()}


class Sine(nn.Module):
    """sin(30 x), as in SIREN. A study also initialises the layers next to it as SIREN does."""

    options: ClassVar = {"frequency": Option(float, 30.0, "what the input is multiplied by", above=0)}

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.frequency: float = complete(self.options, settings)["frequency"]

    def forward(self, x: Tensor) -> Tensor:
        return torch.sin(self.frequency * x)

    def extra_repr(self) -> str:
        return f"frequency={self.frequency}"

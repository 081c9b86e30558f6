"""Activation modules, most of which learn their own shape. Each row of `formulas.families` has one, by its title."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from actune import kernels
from actune.errors import SettingError
from actune.formulas.expression import X, parameter
from actune.formulas.families import FAMILIES
from actune.formulas.family import UNBOUNDED, Family
from actune.formulas.formula import formula
from actune.formulas.origins import starting_as
from actune.options import Option, complete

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
    """An activation whose shape is set by `weight`, which has a row for each parameter if there are several.

    `features` says which units have their own shape, starting at the input's dimension `dim`. `options`
    lists the keyword settings. Those about training act through the functions of `actune.learning`.
    With `origin`, a formula in x alone such as "gelu(x)", it starts as that function and learns away from it.
    """

    family: ClassVar[Family]
    options: ClassVar[dict[str, Option]]
    weight: Tensor

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            cls.family = FAMILIES[name]
            learning = {} if cls.family.update_scale is None else _learning_options(cls.family.update_scale)
            cls.options = {**cls.family.options, **learning}
            cls.__doc__ = cls.family.help

    def __init__(self, features: Features = None, *, dim: int = 1, origin: str | None = None, **settings: Any) -> None:
        super().__init__()
        self.settings = complete(self.options, settings)
        sizes = () if features is None else features if isinstance(features, Sequence) else (features,)
        if any(isinstance(size, str) or size < 1 or size % 1 for size in sizes):
            raise SettingError(f"must be positive whole numbers, got {features!r}", "features")
        own = {name: self.settings[name] for name in self.family.options}
        definition = self.family.define(**own)
        if origin is not None and definition.parameters:
            definition = starting_as(self.family, own, origin)
        self.dim, self.origin, self.defined = dim, origin, dict(definition.parameters)
        self.features = tuple(map(int, sizes)) if self.defined else ()
        values = [defined.value(parameter(place)) for place, defined in enumerate(self.defined.values())]
        self.formula = formula(definition.value(X, *values), len(values))
        pairs = tuple((p.stored(p.bounds[0]), p.stored(p.bounds[1])) for p in self.defined.values())
        self.bounds: kernels.Bounds = (
            None if set(pairs) <= {UNBOUNDED} else pairs[:1] if len(set(pairs)) == 1 else pairs
        )
        weight = torch.empty((len(values),) * (len(values) != 1) + self.features)
        if self.defined and self.settings["learn"]:
            self.weight = nn.Parameter(weight)
        else:
            self.register_buffer("weight", weight, persistent=bool(self.defined))
        self.reset_parameters()

    @property
    def learns(self) -> bool:
        return bool(self.defined and self.settings["learn"])

    def _rows(self, weight: Tensor) -> Tensor:
        return weight.view(len(self.defined), *self.features)

    def reset_parameters(self) -> None:
        with torch.no_grad():
            for place, defined in enumerate(self.defined.values()):
                row = self._rows(self.weight)[place]
                row.normal_() if defined.drawn else row.fill_(defined.stored(defined.start))

    def forward(self, x: Tensor) -> Tensor:
        parameters = self.weight if self.defined else x.new_empty(0)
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

    def values(self) -> dict[str, Tensor]:
        """Each parameter as the formula uses it, by name, with one value per unit."""
        rows = self._rows(kernels.bounded(self.weight, self.bounds))
        return {name: defined.of(row) for (name, defined), row in zip(self.defined.items(), rows, strict=True)}

    def readings(self) -> dict[str, Tensor]:
        """What has been learned, by name, with one value per unit."""
        return {name: value.detach() for name, value in self.values().items()}

    def curves(self, x: Tensor, units: Tensor) -> Tensor:
        """The shapes of some `units`, counted in flat order, at the points `x`: (len(units), len(x))."""
        rows = self.weight.detach().reshape(len(self.defined), math.prod(self.features))
        return kernels.apply(self.formula, x.expand(len(units), -1), rows[:, units, None].squeeze(0), self.bounds)

    def extra_repr(self) -> str:
        parts = [str(self.features[0] if len(self.features) == 1 else self.features)] if self.features else []
        parts += [f"dim={self.dim}"] if self.dim != 1 else []
        parts += [f"origin={self.origin!r}"] if self.origin else []
        changed = {k: v for k, v in self.settings.items() if v != self.options[k].default}
        return ", ".join(parts + [f"{name}={value!r}" for name, value in changed.items()])


class _Fractional(Adaptive):
    @property
    def order(self) -> Tensor:
        """The orders in use: `weight`, held within `bounds`."""
        return self.values()["order"]


class FractionalReLU(_Fractional, name="fractional_relu"):
    pass


class FractionalSoftplus(_Fractional, name="fractional_softplus"):
    pass


class FractionalTanh(_Fractional, name="fractional_tanh"):
    pass


class Gated(Adaptive, name="gated"):
    @property
    def branches(self) -> tuple[str, ...]:
        return tuple(self.settings["branches"])

    @property
    def gates(self) -> Tensor:
        """How far each gate is open, from 0 to 1: (branches, *features)."""
        return self._rows(self.weight)[: len(self.branches)].sigmoid()

    def usage(self) -> dict[str, float]:
        """Each branch's mean opening."""
        return {name: float(self.readings()[name].mean()) for name in self.branches}

    def readings(self) -> dict[str, Tensor]:
        return super().readings() | dict(zip(self.branches, self.gates.detach(), strict=True))


# The other families need no code of their own.
MODULES: dict[str, type[Adaptive]] = {
    name: globals().get(family.title) or type(family.title, (Adaptive,), {"__module__": __name__}, name=name)
    for name, family in FAMILIES.items()
}
_BY_TITLE = {module.__name__: module for module in MODULES.values()}
__all__ = ["Adaptive", *_BY_TITLE]


def __getattr__(name: str) -> type[Adaptive]:
    if name not in _BY_TITLE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _BY_TITLE[name]


def __dir__() -> list[str]:
    return [*globals(), *_BY_TITLE]

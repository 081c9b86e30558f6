"""What a row of the table of families holds."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from actune.errors import SettingError
from actune.formulas.elementary import FUNCTIONS, clamp, softplus
from actune.formulas.expression import Expression, wrap
from actune.formulas.parser import parse
from actune.options import Option, complete

UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Parameter:
    """One learned number of each unit."""

    start: float
    bounds: tuple[float, float] = UNBOUNDED
    above: float | None = None  # it is this plus the softplus of what is stored
    unit: float = 1.0  # or this times what is stored
    drawn: bool = False  # it starts from N(0, 1) instead
    supported: tuple[float, float] = UNBOUNDED  # outside these the formula is wrong

    def stored(self, value: float) -> float:
        if self.above is None or not math.isfinite(value):
            return value / self.unit
        return value - self.above + math.log(-math.expm1(self.above - value))

    def value(self, stored: Expression) -> Expression:
        return stored * self.unit if self.above is None else self.above + softplus(stored)

    def of(self, stored: Tensor) -> Tensor:
        return stored * self.unit if self.above is None else self.above + F.softplus(stored)


@dataclass(frozen=True)
class Definition:
    value: Callable[..., Expression]  # of x, and then of each parameter
    parameters: Mapping[str, Parameter] = field(default_factory=dict)


@dataclass(frozen=True)
class Family:
    title: str  # its class in `actune.nn`
    help: str
    define: Callable[..., Definition]  # from the settings, by keyword
    options: Mapping[str, Option] = field(default_factory=dict)
    update_scale: float | None = 1.0  # None if it learns nothing
    granularity: str = "channel"
    kind: str = "learned"  # on a leaderboard
    landmarks: Sequence[Mapping[str, Any]] = ()  # other settings, at which it is exactly a fixed activation

    def as_function(self, held: Callable[[Expression, Parameter], bool]) -> Callable[..., Expression]:
        """For formulas to call, with x and then any leading parameters. The others keep their starts.

        `held` says whether an argument will be kept within the range that its parameter supports.
        """
        definition = self.define(**complete(self.options, {}))

        def function(x: Expression, *given: Expression) -> Expression:
            values = [wrap(parameter.start) for parameter in definition.parameters.values()]
            for place, (value, parameter) in enumerate(zip(given, definition.parameters.values(), strict=False)):
                low, high = parameter.supported
                if value.is_number() and not low <= value.detail <= high:
                    raise SettingError(f"takes values from {low:g} to {high:g}, got {value.detail:g}")
                safe = parameter.supported == UNBOUNDED or held(value, parameter)
                values[place] = value if safe else clamp(value, low, high)
            return definition.value(x, *values)

        positional = inspect.Parameter.POSITIONAL_ONLY
        optional = [inspect.Parameter(name, positional, default=None) for name in definition.parameters]
        vars(function)["__signature__"] = inspect.Signature([inspect.Parameter("x", positional), *optional])
        return function


def written(f: str, **parameters: Parameter) -> Definition:
    """From a formula's text."""

    def value(*values: Expression) -> Expression:
        return parse(f, dict(zip(["x", *parameters], values, strict=True)), FUNCTIONS)

    return Definition(value, parameters)

"""What one sweep over memory does with each element: the value that it writes, and the terms that it sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from actune.kernels.formulas import Formula

Element = tuple[Any, list[Any]]  # None writes nothing


class Counts(NamedTuple):
    inputs: int  # tensors read
    parameters: int  # of each unit
    sums: int  # for each unit


@dataclass(frozen=True)
class Pass:
    @property
    def counts(self) -> Counts:
        raise NotImplementedError

    def coefficients(self, m: Any, parameters: Sequence[Any]) -> list[Any]:
        return list(parameters)

    def element(self, m: Any, inputs: Sequence[Any], c: Sequence[Any]) -> Element:
        raise NotImplementedError


@dataclass(frozen=True)
class Activate(Pass):
    """Reads x and writes the value; or also reads the gradient, writes x's and sums the parameters'."""

    formula: Formula
    backward: bool

    @property
    def counts(self) -> Counts:
        return Counts(1 + self.backward, self.formula.arity, self.formula.arity * self.backward)

    def coefficients(self, m: Any, parameters: Sequence[Any]) -> list[Any]:
        return self.formula.coefficients(m, parameters)

    def element(self, m: Any, inputs: Sequence[Any], c: Sequence[Any]) -> Element:
        value, slopes = self.formula.evaluate(m, inputs[0], c)
        if not self.backward:
            return value, []
        by_x, *by_parameters = (inputs[1] * slope for slope in slopes())
        return by_x, by_parameters

"""What one sweep over memory does with each element: the value that it writes, and the terms that it sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from actune.formulas.formula import Formula
from actune.formulas.program import Program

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
        return self._program.coefficients(m, parameters)

    def element(self, m: Any, inputs: Sequence[Any], c: Sequence[Any]) -> Element:
        value, *terms = self._program.elements(m, inputs, c)
        return value, terms

    @property
    def _program(self) -> Program:
        return self.formula.backward if self.backward else self.formula.forward

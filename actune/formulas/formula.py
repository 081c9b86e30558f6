"""An activation's expression, with all that is derived from it."""

import functools
from typing import Any

from actune.formulas import derivatives
from actune.formulas.expression import GRADIENT, ONE, ZERO, Expression, X, parameter
from actune.formulas.program import Program


class Formula:
    """A function of x and of `arity` parameters. Make one with `formula`, so that equal ones share their kernels."""

    def __init__(self, value: Expression, arity: int) -> None:
        self.value, self.arity = value, arity
        self.forward = Program([value], arity)
        self.for_autograd = Program([derivatives.shielded(value)], arity)

    def __reduce__(self) -> tuple[Any, ...]:
        return formula, (self.value, self.arity)

    def __deepcopy__(self, memo: Any) -> "Formula":
        return self

    def _gradients(self, seed: Expression) -> list[Expression]:
        found = derivatives.gradients(self.value, seed)
        return [found.get(variable, ZERO) for variable in (X, *map(parameter, range(self.arity)))]

    @functools.cached_property
    def backward(self) -> Program:
        """Gives the gradient of x, and then each parameter's."""
        # Which is shorter depends on the formula: to start from the incoming gradient, or to multiply by it last.
        ways = self._gradients(GRADIENT), [slope * GRADIENT for slope in self._slopes]
        return min((Program(way, self.arity, backward=True) for way in ways), key=lambda program: program.products)

    @functools.cached_property
    def _slopes(self) -> list[Expression]:
        return self._gradients(ONE)

    def by_x(self) -> "Formula":
        return formula(self._slopes[0], self.arity)

    def by_parameter(self, place: int) -> "Formula":
        return formula(self._slopes[1 + place], self.arity)


@functools.lru_cache(maxsize=1024)
def formula(value: Expression, arity: int) -> Formula:
    return Formula(value, arity)

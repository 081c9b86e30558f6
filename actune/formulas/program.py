"""Expressions as lists of steps, which run on tensors or write a kernel.

`m` supplies the operations: `kernels.torch_math` for tensors, `kernels.lanes` for compiled CPU code, and
`kernels.triton_math` for a GPU's.
"""

from collections.abc import Sequence
from typing import Any

from actune.formulas.expression import CONDITIONS, GRADIENT, Expression, X, node, ordered, parameter

# The operation, the places of its operands, its detail, and the places that are not read again.
_Step = tuple[str, tuple[int, ...], Any, tuple[int, ...]]


def _forms(parts: Sequence[Expression]) -> dict[Expression, Expression]:
    """How to compute each part. A polynomial's derivatives come from one step, which keeps few values alive."""
    highest: dict[tuple[Expression, ...], int] = {}
    for part in parts:
        if part.op == "polynomial":
            highest[part.operands] = max(part.detail, highest.get(part.operands, 0))
    forms: dict[Expression, Expression] = {}
    for part in parts:
        if part.op == "polynomial":
            together = node("taylor", part.operands, highest[part.operands])
            forms |= {together: together, part: node("row", (together,), part.detail)}
        else:
            forms[part] = node("sloped", part.operands) if part.op == "sloped" else part
    return forms


class _Steps:
    """Computes `results` from `given`. It holds plain data alone, so that `torch.compile` can trace it."""

    def __init__(self, given: Sequence[Expression], results: Sequence[Expression]) -> None:
        known = set(given)
        # The parameters' gradients come first, which lets a processor overlap more of a long formula.
        parts = [part for part in ordered(results[::-1], lambda part: part not in known) if part not in known]
        forms = _forms(parts)
        places = {part: place for place, part in enumerate([*given, *forms])}
        self.results = tuple(places[result] for result in results)
        needed, steps = {0, *self.results}, []
        for form in reversed(forms.values()):
            operands = tuple(places[operand] for operand in form.operands)
            steps.append((form.op, operands, form.detail, tuple(set(operands) - needed)))
            needed.update(operands)
        self.steps: tuple[_Step, ...] = tuple(reversed(steps))

    def run(self, m: Any, given: Sequence[Any]) -> list[Any]:
        values = list(given)
        for op, places, detail, spent in self.steps:
            operands = [values[place] for place in places]
            if op == "number":
                values.append(detail)
            elif op == "sloped":
                values.append(operands[0])
            elif op in ("where", "select"):
                values.append(m.where(operands[0], m.like(values[0], operands[1]), operands[2]))
            else:
                values.append(getattr(m, op)(*operands) if detail is None else getattr(m, op)(detail, *operands))
            for place in spent:
                values[place] = None  # each may be a large tensor
        return [m.like(values[0], values[place]) for place in self.results]


def _is_coefficient(part: Expression) -> bool:
    return not part.per_element and part.op not in ("number", "rows", *CONDITIONS)


class Program:
    """In two stages: `coefficients` runs once for each unit, on its parameters, and `elements` on every element."""

    def __init__(self, results: Sequence[Expression], arity: int, backward: bool = False) -> None:
        reached = ordered(results, lambda part: not _is_coefficient(part))
        coefficients = [part for part in reached if _is_coefficient(part)]
        self.arity, self.backward = arity, backward
        self._per_unit = _Steps([parameter(place) for place in range(arity)], coefficients)
        self._per_element = _Steps([X, *[GRADIENT] * backward, *coefficients], results)

    @property
    def products(self) -> int:
        """A measure of its time for each element: most sums come free with a product."""
        return sum(op == "mul" for op, *_ in self._per_element.steps)

    def coefficients(self, m: Any, parameters: Sequence[Any]) -> list[Any]:
        return self._per_unit.run(m, parameters)

    def elements(self, m: Any, inputs: Sequence[Any], coefficients: Sequence[Any]) -> list[Any]:
        """`inputs` are x and, going backward, the gradient of the value."""
        return self._per_element.run(m, [*inputs[: 1 + self.backward], *coefficients])

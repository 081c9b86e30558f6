"""Expressions in an input `x` and some parameters. Equal expressions are one object, so what repeats is shared."""

import math
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from actune.formulas.tables import TABLES

type Operand = "Expression | float"

CONDITIONS = ("lt", "le", "eq", "and_", "or_", "invert")

# Each operation on plain numbers. The `quick_` ones have cheaper kernels, which kernels/lanes.py describes.
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "neg", "lt", "le", "eq")},
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "abs")},
    **{name: getattr(np, name) for name in ("maximum", "minimum", "power", "arctan")},
    "and_": np.logical_and,
    "or_": np.logical_or,
    "invert": np.logical_not,
    "erf": math.erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
}


class Expression:
    """An operation on other expressions. `detail` is a constant's value, a parameter's place, and the like."""

    __slots__ = ("__weakref__", "detail", "op", "operands", "per_element")
    op: str
    operands: tuple["Expression", ...]
    detail: Any
    per_element: bool  # otherwise it depends on the parameters alone

    def __reduce__(self) -> tuple[Any, ...]:
        nodes = ordered([self])  # flat, since pickle would recurse as deep as the expression
        places = {node: place for place, node in enumerate(nodes)}
        return _restored, ([(node.op, [places[o] for o in node.operands], node.detail) for node in nodes],)

    def is_number(self, value: float | None = None) -> bool:
        return self.op == "number" and (value is None or self.detail == value)

    def __add__(self, other: Operand) -> "Expression":
        return _add(self, wrap(other))

    def __sub__(self, other: Operand) -> "Expression":
        return _add(self, -wrap(other))

    def __rsub__(self, other: float) -> "Expression":
        return wrap(other) - self

    def __mul__(self, other: Operand) -> "Expression":
        return _multiply(self, wrap(other))

    def __truediv__(self, other: Operand) -> "Expression":
        divisor = wrap(other)
        if self.per_element and not divisor.per_element:  # one division for each unit
            return self * (1 / divisor)
        return call("truediv", self, divisor)

    def __rtruediv__(self, other: float) -> "Expression":
        return call("truediv", other, self)

    def __neg__(self) -> "Expression":
        if self.op == "mul" and self.operands[1].is_number():
            return self * -1.0
        return self.operands[0] if self.op == "neg" else call("neg", self)

    def __pow__(self, exponent: Operand) -> "Expression":
        return _power(self, wrap(exponent))

    def __lt__(self, other: Operand) -> "Expression":
        return call("lt", self, other)

    def __le__(self, other: Operand) -> "Expression":
        return call("le", self, other)

    def __gt__(self, other: Operand) -> "Expression":
        return call("lt", other, self)

    def __ge__(self, other: Operand) -> "Expression":
        return call("le", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


_EXISTING: weakref.WeakValueDictionary[tuple[Any, ...], Expression] = weakref.WeakValueDictionary()


def node(op: str, operands: Sequence[Expression] = (), detail: Any = None) -> Expression:
    """The one expression with these parts, just as they are."""
    made = Expression()
    made.op, made.operands, made.detail = op, tuple(operands), detail
    made.per_element = op == "input" or any(operand.per_element for operand in operands)
    return _EXISTING.setdefault((op, detail, *map(id, operands)), made)


def _restored(steps: list[tuple[str, list[int], Any]]) -> Expression:
    nodes: list[Expression] = []
    for op, places, detail in steps:
        nodes.append(node(op, [nodes[place] for place in places], detail))
    return nodes[-1]


def wrap(value: Operand) -> Expression:
    return value if isinstance(value, Expression) else node("number", (), float(value) + 0.0)  # no negative zero


def parameter(place: int) -> Expression:
    return _PARAMETERS[place]


# These are known by identity, so they are made before two threads could each make one.
_PARAMETERS = [node("parameter", (), place) for place in range(64)]
X, GRADIENT = node("input", (), 0), node("input", (), 1)
ZERO, ONE = wrap(0), wrap(1)


def ordered(roots: Iterable[Expression], within: Callable[[Expression], bool] = lambda _: True) -> list[Expression]:
    """All that `roots` are made of, each after its operands. Those that are not `within` are listed, but not opened."""
    done: dict[Expression, None] = {}
    waiting = [(root, False) for root in reversed(list(roots))]
    while waiting:
        current, opened = waiting.pop()
        if opened or not within(current):
            done[current] = None
        elif current not in done:
            waiting.append((current, True))
            waiting += [(operand, False) for operand in reversed(current.operands)]
    return list(done)


def call(op: str, *given: Operand) -> Expression:
    operands = [wrap(operand) for operand in given]
    if all(operand.is_number() for operand in operands):
        with np.errstate(all="ignore"):
            return wrap(_ON_NUMBERS[op.removeprefix("quick_")](*(np.float64(o.detail) for o in operands)))
    if op in ("maximum", "minimum", "and_", "or_") and operands[0].is_number():
        operands.reverse()
    if op in ("and_", "or_") and operands[1].is_number():
        return operands[0] if bool(operands[1].detail) == (op == "and_") else operands[1]
    return node(op, operands)


def _add(left: Expression, right: Expression) -> Expression:
    if left is ZERO or right is ZERO:
        return right if left is ZERO else left
    if left.op == right.op and left.op in ("where", "select") and left.operands[0] is right.operands[0]:
        (condition, a, b), (_, c, d) = left.operands, right.operands
        if ZERO in (a, c) and ZERO in (b, d):
            return where(condition, a + c, b + d, left.op)
    if right.op == "neg":
        return call("sub", left, right.operands[0])
    return call("sub", right, left.operands[0]) if left.op == "neg" else call("add", left, right)


def _multiply(left: Expression, right: Expression) -> Expression:
    if left.is_number():
        left, right = right, left
    if right is ZERO or right is ONE:
        return ZERO if right is ZERO else left
    if right.is_number() and left.op == "mul" and left.operands[1].is_number():
        return left.operands[0] * (left.operands[1] * right)
    if left.op == "neg" and left.per_element:  # a sign is free in a sum, so it moves outward
        return -(left.operands[0] * right) if not right.is_number() else left.operands[0] * -right
    return -left if right.is_number(-1) else call("mul", left, right)


def _power(base: Expression, exponent: Expression) -> Expression:
    if base.is_number() and base.detail > 0 and not exponent.is_number():
        return call("exp", exponent * math.log(base.detail))
    if exponent.is_number(0.5):
        return call("sqrt", base)
    if not (exponent.is_number() and exponent.detail.is_integer() and abs(exponent.detail) <= 64):
        return call("power", base, exponent)
    count = int(exponent.detail)
    if count < 0:
        return (1 / base) ** -count
    if count < 2:
        return base if count else ONE
    return base ** (count // 2) * base ** (count - count // 2)


def where(condition: Expression, chosen: Operand, other: Operand, op: str = "where") -> Expression:
    """With the `op` "select", both sides must be finite, and so must their derivatives."""
    chosen, other = wrap(chosen), wrap(other)
    if condition.is_number():
        return chosen if condition.detail else other
    return chosen if chosen is other else node(op, (condition, chosen, other))


def with_slopes(value: Expression, slopes: Sequence[tuple[Expression, Expression]]) -> Expression:
    """`value`, with its derivative by each thing that it is made from, where the chain rule's would be longer."""
    return value if value.is_number() else node("sloped", (value,), tuple(slopes))


def taylor(coefficients: Sequence[Any], t: Any, highest: int) -> list[Any]:
    """A polynomial, lowest power first, and its derivatives up to the `highest`, by Horner's rule."""
    sums = [coefficients[-1]]
    for coefficient in coefficients[-2::-1]:
        below = [coefficient, *sums]
        sums = [total * t + below[n] for n, total in enumerate(sums)] + sums[-1:] * (len(sums) <= highest)
    return [total * math.factorial(n) if n > 1 else total for n, total in enumerate(sums)]


def horner(coefficients: Sequence[Any], t: Any) -> Any:
    return taylor(coefficients, t, 0)[0]


def polynomial(t: Expression, given: Sequence[Operand], derivative: int = 0) -> Expression:
    """A polynomial or a derivative of it, kept whole so that its derivatives are polynomials too."""
    coefficients = [wrap(coefficient) for coefficient in given]
    powers = [power for power, c in enumerate(coefficients) if c is not ZERO and power >= derivative]
    if len(powers) < 2:
        return sum((coefficients[n] * math.perm(n, derivative) * t ** (n - derivative) for n in powers), ZERO)
    if not t.per_element or any(coefficient.per_element for coefficient in coefficients):
        return wrap(taylor(coefficients, t, derivative)[derivative])
    return node("polynomial", (t, *coefficients[: powers[-1] + 1]), derivative)


def fitted(name: str, order: Expression, derivative: int = 0) -> list[Expression]:
    """The rows of one of `TABLES` at this order."""
    if derivative == len(TABLES[name].rows) - 1 or order.is_number():
        return [wrap(horner(row, order)) for row in TABLES[name].rows[derivative]]
    rows = node("rows", (order,), (name, derivative))
    return [node("row", (rows,), place) for place in range(len(TABLES[name].rows[0]))]

"""Derives an expression's gradients, in reverse mode.

Autograd sends a zero down a branch that is not taken, and zero times that branch's infinite slope is NaN. Here each
part of an expression has a guard: the conditions under which it counts. Its gradient is selected by that, and never
multiplied.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from actune.formulas.expression import (
    CONDITIONS,
    ONE,
    ZERO,
    Expression,
    X,
    call,
    fitted,
    node,
    ordered,
    polynomial,
    where,
)

Guard = tuple[tuple[Expression, bool], ...]  # conditions, each with the outcome that it must have


def _by_power(g: Expression, y: Expression, base: Expression, exponent: Expression) -> list[Expression]:
    flat = call("and_", call("eq", base, 0), exponent >= 0)
    return [
        where(call("eq", exponent, 0), 0, g * (exponent * base ** (exponent - 1))),
        where(flat, 0, g * (y * call("log", base))),
    ]


def _by_quotient(g: Expression, y: Expression, top: Expression, bottom: Expression) -> list[Expression]:
    if top is ONE:
        return [ZERO, -(g * y * y)]
    return [g / bottom, -(g * y / bottom)]


# From the gradient g of a result y, and the operands, the gradient of each operand. `quick_` ones share these.
_RULES: dict[str, Callable[..., list[Expression]]] = {
    "add": lambda g, y, a, b: [g, g],
    "sub": lambda g, y, a, b: [g, -g],
    "neg": lambda g, y, a: [-g],
    "mul": lambda g, y, a, b: [g * b, g * a],
    "truediv": _by_quotient,
    "power": _by_power,
    "sqrt": lambda g, y, a: [g * 0.5 / y],
    "exp": lambda g, y, a: [g * y],
    "expm1": lambda g, y, a: [g * (y + 1)],
    "log": lambda g, y, a: [g / a],
    "quick_log": lambda g, y, a: [g * (1 / a)],
    "log1p": lambda g, y, a: [g / (1 + a)],
    "sin": lambda g, y, a: [g * call("cos", a)],
    "cos": lambda g, y, a: [-(g * call("sin", a))],
    "arctan": lambda g, y, a: [g / (1 + a * a)],
    "tanh": lambda g, y, a: [g * (1 - y * y)],
    "sigmoid": lambda g, y, a: [g * (y - y * y)],
    "softplus": lambda g, y, a: [g * call("sigmoid", a)],
    "erf": lambda g, y, a: [g * call("quick_exp", -(a * a)) * (2 / math.sqrt(math.pi))],
    "select": lambda g, y, c, a, b: [ZERO, where(c, g, 0, "select"), where(c, 0, g, "select")],
    # The guards of these say when each gradient counts.
    "abs": lambda g, y, a: [where(a < 0, -g, g)],
    "maximum": lambda g, y, a, b: [g, g],
    "minimum": lambda g, y, a, b: [g, g],
    "where": lambda g, y, c, a, b: [ZERO, g, g],
}


def _takes_second(extreme: Expression) -> Expression:
    """A tie goes to the second operand. That is any constant, so ReLU has no slope at 0."""
    first, second = extreme.operands
    return first <= second if extreme.op == "maximum" else first >= second


def _own_guards(current: Expression) -> list[Guard]:
    """What `current` adds to the guard of each of its operands."""
    if current.op == "where":
        return [(), ((current.operands[0], True),), ((current.operands[0], False),)]
    if current.op in ("maximum", "minimum"):
        return [((_takes_second(current), False),), ((_takes_second(current), True),)]
    if current.op == "abs":
        return [((call("eq", current.operands[0], 0), False),)]
    return [()] * len(current.operands)


def _holds(guard: Guard) -> Expression:
    parts = [condition if outcome else call("invert", condition) for condition, outcome in guard]
    return functools.reduce(functools.partial(call, "and_"), parts)


def _either(guards: list[Guard]) -> Guard:
    """The guard of something that is used under each of `guards`."""
    shared = tuple(part for part in guards[0] if all(part in guard for guard in guards))
    rests = list(dict.fromkeys(tuple(part for part in guard if part not in shared) for guard in guards))
    if any(not rest or (len(rest) == 1 and ((rest[0][0], not rest[0][1]),) in rests) for rest in rests):
        return shared
    return (*shared, (functools.reduce(functools.partial(call, "or_"), map(_holds, rests)), True))


class _Flow:
    """The parts of `root` that its gradient flows through, with their guards.

    It ends at the input and at the parameters, or sooner at what is computed once for each unit.
    """

    def __init__(self, root: Expression) -> None:
        def within(part: Expression) -> bool:
            return bool(part.operands) and part.op not in CONDITIONS and part.per_element == root.per_element

        self.parts = [part for part in ordered([root], within) if within(part)]
        self.guards: dict[Expression, Guard] = {}
        self.edges: dict[Expression, list[Guard]] = {}  # one for each operand
        uses: defaultdict[Expression, list[Guard]] = defaultdict(list, {root: [()]})
        for part in reversed(self.parts):
            guard = self.guards[part] = _either(uses[part])
            self.edges[part] = [tuple(dict.fromkeys(guard + own)) for own in _own_guards(part)]
            for operand, edge in zip(part.operands, self.edges[part], strict=True):
                uses[operand].append(edge)


def _sum(left: Expression, right: Expression) -> Expression:
    """With any common factor taken out, which keeps higher derivatives short."""
    a, b = (term.operands[0] if term.op == "neg" else term for term in (left, right))
    if a.op == b.op == "mul" and a is not b and a.operands[1] is b.operands[1]:
        signs = [-1 if term.op == "neg" else 1 for term in (left, right)]
        return _sum(a.operands[0] * signs[0], b.operands[0] * signs[1]) * a.operands[1]
    return left + right


def _total(terms: dict[Guard, Expression], known: Guard = ()) -> Expression:
    """The sum of those `terms` whose guards hold, for use where `known` does."""
    total = ZERO
    for guard, term in terms.items():
        for condition, outcome in reversed(guard):
            if (condition, outcome) not in known:
                term = where(condition, term, 0) if outcome else where(condition, 0, term)
        total = total + term
    return total


def _passed_on(part: Expression, g: Expression, edges: list[Guard]) -> Iterator[tuple[Expression, Guard, Expression]]:
    if part.op == "sloped":
        yield from ((variable, edges[0], g * slope) for variable, slope in part.detail)
    elif part.op == "row":
        (rows,) = part.operands
        name, derivative = rows.detail
        yield rows.operands[0], edges[0], g * fitted(name, rows.operands[0], derivative + 1)[part.detail]
    elif part.op == "polynomial":
        t, *coefficients = part.operands
        yield t, edges[0], g * polynomial(t, coefficients, part.detail + 1)
        slopes = [gradients(coefficient, ONE) for coefficient in coefficients]
        for variable in dict.fromkeys(variable for found in slopes for variable in found):
            yield variable, edges[0], g * polynomial(t, [found.get(variable, ZERO) for found in slopes], part.detail)
    else:
        rule = _RULES.get(part.op) or _RULES[part.op.removeprefix("quick_")]
        yield from zip(part.operands, edges, rule(g, part, *part.operands), strict=True)


def gradients(root: Expression, seed: Expression) -> dict[Expression, Expression]:
    """`seed` times the derivative of `root` by x, and by each parameter that it depends on."""
    flow = _Flow(root)
    terms: defaultdict[Expression, dict[Guard, Expression]] = defaultdict(dict, {root: {(): seed}})

    def add(target: Expression, guard: Guard, term: Expression) -> None:
        if term is not ZERO and not target.is_number():
            terms[target][guard] = _sum(terms[target].get(guard, ZERO), term)

    for part in reversed(flow.parts):
        if part in terms:
            for passed in _passed_on(part, _total(terms.pop(part), flow.guards[part]), flow.edges[part]):
                add(*passed)
    for coefficient in [end for end in terms if end.operands]:
        by_guard = terms.pop(coefficient)
        for variable, slope in gradients(coefficient, ONE).items():
            for guard, term in by_guard.items():
                add(variable, guard, term * slope)
    return {variable: _total(by_guard) for variable, by_guard in terms.items()}


def shielded(root: Expression) -> Expression:
    """`root` in a form from which autograd gets the same gradients as `gradients` does."""
    flow, rebuilt = _Flow(root), {X: X}
    for part in flow.parts:
        operands = []
        for operand, edge in zip(part.operands, flow.edges[part], strict=True):
            if operand not in rebuilt:
                own_flow = operand.operands and operand.op not in (*CONDITIONS, "rows") and root.per_element
                rebuilt[operand] = shielded(operand) if own_flow else operand
            exposed = flow.guards[part] and edge != flow.guards.get(operand)
            variable = not operand.is_number() and operand.op not in (*CONDITIONS, "rows")
            new = rebuilt[operand]
            operands.append(node("shield", (_holds(edge), new)) if exposed and variable else new)
        if part.op in ("maximum", "minimum"):  # torch would share a tie's gradient
            rebuilt[part] = where(_takes_second(part), operands[1], operands[0])
        else:
            rebuilt[part] = node(part.op, operands, part.detail)
    return rebuilt.get(root, root)

"""The operations of an expression, as lines of Triton. `lanes` has the same names for compiled CPU code.

Running a formula on `Value`s writes its code. A line holds only these operations, numbered values and numbers.
"""

import math
from collections.abc import Callable

from actune.formulas import expression
from actune.formulas.expression import horner
from actune.formulas.tables import TABLES
from actune.kernels import series


class Lines(list[str]):
    """Part of a kernel. Its values' names start with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def assign(self, code: str) -> "Value":
        name = f"{self.prefix}{len(self)}"
        self.append(f"{name} = {code}")
        return Value(self, name)


def _text(operand: "Value | float") -> str:
    if isinstance(operand, Value):
        return operand.name
    return f"({float(operand)!r})" if math.isfinite(operand) else f"float('{float(operand)}')"


def _operation(template: str) -> Callable[..., "Value"]:
    def write(*operands: "Value | float") -> "Value":
        lines = next(operand.lines for operand in operands if isinstance(operand, Value))
        return lines.assign(template.format(*map(_text, operands)))

    return write


class Value:
    """A block of float32 values, or of conditions."""

    def __init__(self, lines: Lines, name: str) -> None:
        self.lines, self.name = lines, name

    __add__ = __radd__ = _operation("{} + {}")
    __mul__ = __rmul__ = _operation("{} * {}")


add, sub, mul, truediv = (_operation(f"{{}} {sign} {{}}") for sign in "+-*/")
lt, le, eq, and_, or_ = (_operation(f"{{}} {sign} {{}}") for sign in ("<", "<=", "==", "&", "|"))
neg, invert = _operation("-{}"), _operation("~{}")
where = _operation("tl.where({}, {}, {})")
maximum = _operation("tl.maximum({}, {}, tl.PropagateNan.ALL)")
minimum = _operation("tl.minimum({}, {}, tl.PropagateNan.ALL)")
abs, sqrt, log, sin, cos, erf = (_operation(f"tl.{name}({{}})") for name in ("abs", "sqrt", "log", "sin", "cos", "erf"))
exp, expm1, log1p, tanh = (_operation(f"libdevice.{name}({{}})") for name in ("exp", "expm1", "log1p", "tanh"))
arctan = _operation("libdevice.atan({})")
quick_exp, quick_log, quick_erf = _operation("tl.exp({})"), _operation("libdevice.fast_logf({})"), erf

_filled = _operation("tl.full({}.shape, {}, tl.float32)")
_raised = _operation("libdevice.pow({}, {})")


def like(model: Value, value: Value | float) -> Value:
    return value if isinstance(value, Value) else _filled(model, value)


def power(base: Value | float, exponent: Value | float) -> Value:
    model = base if isinstance(base, Value) else exponent
    assert isinstance(model, Value)
    return _raised(like(model, base), like(model, exponent))


def _decay(x: Value) -> Value:
    """exp(-|x|), which the compiler computes once for all that follow."""
    return quick_exp(neg(abs(x)))


def softplus(x: Value) -> Value:
    e = _decay(x)
    return add(e * horner(series.LOG_UP_TO_ONE, e), maximum(x, 0))


def sigmoid(x: Value) -> Value:
    e = _decay(x)
    return truediv(where(lt(0, x), like(x, 1), e), add(1, e))


def quick_tanh(x: Value) -> Value:
    e = _decay(x)
    size = truediv(sub(1, e * e), add(1, e * e))
    return where(lt(x, 0), neg(size), size)


def taylor(highest: int, t: Value, *coefficients: Value | float) -> list[Value]:
    return expression.taylor(coefficients, t, highest)


def rows(which: tuple[str, int], order: Value) -> list[Value]:
    return [horner(row, order) for row in TABLES[which[0]].rows[which[1]]]


def row(place: int, rows: list[Value]) -> Value:
    return rows[place]

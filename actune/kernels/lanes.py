"""The operations of an expression on SIMD vectors of float32, as LLVM instructions.

Running a formula on `Lanes` emits its code. The transcendental functions are short polynomials, good to
a few 1e-7, and all start from exp(-|x|) where they can, so that LLVM computes it once. NaN stays NaN.
A `quick_` function saves some instructions by taking fewer inputs, or by an error that is not relative near 0.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir

from actune.formulas import expression
from actune.formulas.expression import horner
from actune.formulas.tables import TABLES
from actune.kernels import series

_ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in a float32's low bits
_LARGEST, _SMALLEST = float(np.finfo(np.float32).max), float(np.finfo(np.float32).tiny)
_FUSABLE = ("contract",)


def intrinsic(builder: ir.IRBuilder, name: str, returns: ir.Type, *args: ir.Value) -> ir.Value:
    function = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(returns, [arg.type for arg in args]), name
    )
    return builder.call(function, args)


class _Splat(ir.Value):  # type: ignore[misc]
    """A constant in every lane. `ir.Constant` lists the lanes, which is many times slower to write and parse."""

    def __init__(self, kind: ir.VectorType, value: float) -> None:
        self.type = kind
        if isinstance(kind.element, ir.FloatType) and math.fabs(value) > _LARGEST:
            value *= math.inf
        self.text = f"splat ({ir.Constant(kind.element, value)})"

    def get_reference(self) -> str:
        return self.text


class Lanes:
    """A vector value in the function that `builder` is writing."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    def _operand(self, other: "Lanes | float") -> ir.Value:
        if isinstance(other, Lanes):
            return other.value
        return _Splat(self.value.type, other)

    def like(self, other: "Lanes | float") -> "Lanes":
        return Lanes(self.builder, self._operand(other))

    def emit(self, instruction: str, other: "Lanes | float", **options: Any) -> "Lanes":
        emit = getattr(self.builder, instruction)
        return Lanes(self.builder, emit(self.value, self._operand(other), **options))

    def cast(self, instruction: str, element: ir.Type) -> "Lanes":
        target = ir.VectorType(element, self.value.type.count)
        return Lanes(self.builder, getattr(self.builder, instruction)(self.value, target))

    def call(self, name: str, *others: "Lanes | float") -> "Lanes":
        kind = self.value.type
        operands = [self._operand(other) for other in (self, *others)]
        return Lanes(self.builder, intrinsic(self.builder, f"llvm.{name}.v{kind.count}f32", kind, *operands))

    def bits(self) -> "Lanes":
        return self.cast("bitcast", ir.IntType(32))

    def floats(self) -> "Lanes":
        return self.cast("bitcast", ir.FloatType())

    def __add__(self, other: "Lanes | float") -> "Lanes":
        return self.emit("fadd", other, flags=_FUSABLE)

    def __sub__(self, other: "Lanes | float") -> "Lanes":
        return self.emit("fsub", other, flags=_FUSABLE)

    def __mul__(self, other: "Lanes | float") -> "Lanes":
        return self.emit("fmul", other, flags=_FUSABLE)

    def __truediv__(self, other: "Lanes | float") -> "Lanes":
        return self.emit("fdiv", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> "Lanes":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Lanes":
        return self.like(other) / self

    def __neg__(self) -> "Lanes":
        return Lanes(self.builder, self.builder.fneg(self.value))

    def compare(self, relation: str, other: "Lanes | float") -> "Lanes":
        return Lanes(self.builder, self.builder.fcmp_ordered(relation, self.value, self._operand(other)))

    def __gt__(self, other: "Lanes | float") -> "Lanes":
        return self.compare(">", other)

    def __ge__(self, other: "Lanes | float") -> "Lanes":
        return self.compare(">=", other)

    def __lt__(self, other: "Lanes | float") -> "Lanes":
        return self.compare("<", other)

    def __le__(self, other: "Lanes | float") -> "Lanes":
        return self.compare("<=", other)


add, sub, mul, truediv, neg = operator.add, operator.sub, operator.mul, operator.truediv, operator.neg
lt, le = operator.lt, operator.le


def like(model: Lanes, value: Lanes | float) -> Lanes:
    return model.like(value)


def _both(a: Any, b: Any) -> tuple[Lanes, Lanes]:
    """One of them may be a number."""
    model: Lanes = a if isinstance(a, Lanes) else b
    return model.like(a), model.like(b)


def eq(a: Lanes | float, b: Lanes | float) -> Lanes:
    left, right = _both(a, b)
    return left.compare("==", right)


def and_(a: Lanes, b: Lanes) -> Lanes:
    return a.emit("and_", b)


def or_(a: Lanes, b: Lanes) -> Lanes:
    return a.emit("or_", b)


def invert(condition: Lanes) -> Lanes:
    return condition.emit("xor", True)


def where(condition: Lanes, chosen: Lanes | float, other: Lanes | float) -> Lanes:
    kind = ir.VectorType(ir.FloatType(), condition.value.type.count)
    floats = Lanes(condition.builder, _Splat(kind, 0.0))
    values = floats.like(chosen).value, floats.like(other).value
    return Lanes(condition.builder, condition.builder.select(condition.value, *values))


def maximum(x: Lanes, low: Lanes | float) -> Lanes:
    return where(x < low, low, x)


def minimum(x: Lanes, high: Lanes | float) -> Lanes:
    return where(x > high, high, x)


def abs(x: Lanes) -> Lanes:
    return x.call("fabs")


def sqrt(x: Lanes) -> Lanes:
    return x.call("sqrt")


def taylor(highest: int, t: Lanes, *coefficients: Lanes | float) -> list[Lanes]:
    return expression.taylor(coefficients, t, highest)


def rows(which: tuple[str, int], order: Lanes) -> list[Lanes]:
    return [horner(row, order) for row in TABLES[which[0]].rows[which[1]]]


def row(place: int, rows: list[Lanes]) -> Lanes:
    return rows[place]


def _exp_parts(x: Lanes, bias: int, scale: float = 1.0) -> tuple[Lanes, Lanes, Lanes]:
    """With x = k log 2 + r: integers that end in k + bias, r, and scale (exp(r) - 1) / r."""
    rounded = x * (1 / math.log(2)) + (_ROUNDER + bias)
    r = x - (rounded - (_ROUNDER + bias)) * math.log(2)
    return rounded.bits(), r, horner([scale * c for c in series.EXP], r)


def _two_to(biased: Lanes) -> Lanes:
    return biased.emit("shl", 23).floats()


def quick_exp(x: Lanes) -> Lanes:
    """For x up to 88. It is 0 below -87, where float32 would go subnormal."""
    k, r, rest = _exp_parts(maximum(x, -88.0), 127)
    return (rest * r + 1) * _two_to(k)


def _exp_and_near_zero(x: Lanes) -> tuple[Lanes, Lanes]:
    """exp(x), and what exp(x) - 1 is for |x| < 1/3."""
    k, r, rest = _exp_parts(minimum(maximum(x, -176.0), 89.0), 254)
    half = k.emit("lshr", 1)  # in two factors, 2^k can overflow or go subnormal
    return (rest * r + 1) * _two_to(half) * _two_to(k.emit("sub", half)), rest * r


def exp(x: Lanes) -> Lanes:
    return _exp_and_near_zero(x)[0]


def expm1(x: Lanes) -> Lanes:
    whole, near_zero = _exp_and_near_zero(x)
    return where(abs(x) < 1 / 3, near_zero, whole - 1)


def _decay_and_near_zero(x: Lanes) -> tuple[Lanes, Lanes]:
    """As `_exp_and_near_zero` of -|x|. The factor 2^-32 lets it go subnormal at no cost."""
    k, r, rest = _exp_parts(maximum(x.call("copysign", -1.0), -110.0), 127 + 32, 2**-32)
    return (rest * r + 2**-32) * _two_to(k), rest * (r * 2.0**32)


def _decay(x: Lanes) -> Lanes:
    return _decay_and_near_zero(x)[0]


def quick_log(x: Lanes, less_one: Lanes | None = None) -> Lanes:
    """For positive normal x, split as 2^k (1 + f) with 1 + f in [2/3, 4/3). `less_one` is x - 1 before rounding."""
    k = x.bits().emit("sub", int(np.float32(2 / 3).view(np.int32))).emit("ashr", 23)
    f = x.bits().emit("sub", k.emit("shl", 23)).floats() - 1
    twos = k.cast("sitofp", ir.FloatType())
    if less_one is not None:
        f = where(eq(twos, 0.0), less_one, f)
    rest: Lanes = horner(series.LOG, f)
    return f * rest + twos * math.log(2)


def _log_of_any(x: Lanes, usual: Lanes) -> Lanes:
    return where(x > 0, where(x < math.inf, usual, x), where(eq(x, 0.0), -math.inf, math.nan))


def log(x: Lanes) -> Lanes:
    subnormal = x < _SMALLEST
    scaled = quick_log(where(subnormal, x * 2.0**23, x))
    return _log_of_any(x, where(subnormal, scaled - 23 * math.log(2), scaled))


def log1p(x: Lanes) -> Lanes:
    return _log_of_any(1 + x, quick_log(1 + x, x))


def power(a: Lanes | float, b: Lanes | float) -> Lanes:
    base, exponent = _both(a, b)
    size = where(eq(exponent, 0.0), 1.0, exp(exponent * log(abs(base))))
    half = exponent * 0.5
    fractional = where(base > -math.inf, math.nan, 1.0)
    sign = where(eq(half.call("floor"), half), 1.0, where(eq(exponent.call("floor"), exponent), -1.0, fractional))
    return where(base < 0, size * sign, size)


def softplus(x: Lanes) -> Lanes:
    e = _decay(x)
    rest: Lanes = horner(series.LOG_UP_TO_ONE, e)
    return e * rest + maximum(x, 0.0)


def sigmoid(x: Lanes) -> Lanes:
    e = _decay(x)
    return where(x > 0, 1.0, e) / (1 + e)


def quick_tanh(x: Lanes) -> Lanes:
    e = _decay(x)
    return ((1 - e * e) / (1 + e * e)).call("copysign", x)


def tanh(x: Lanes) -> Lanes:
    e, near_zero = _decay_and_near_zero(2 * x)
    return (where(e > math.exp(-1 / 3), near_zero, e - 1) / (1 + e)).call("copysign", x)


def quick_erf(x: Lanes) -> Lanes:
    t = 2 / (2 + abs(x))
    rest: Lanes = horner(series.SCALED_ERFC, t)
    return (1 - rest * quick_exp(-(x * x))).call("copysign", x)


def erf(x: Lanes) -> Lanes:
    return where(x * x < 0.5, x * horner(series.ERF, x * x), quick_erf(x))


def arctan(x: Lanes) -> Lanes:
    far = abs(x) > 1
    z = where(far, 1 / abs(x), abs(x))
    angle = z * horner(series.ARCTAN, z * z)
    return where(far, math.pi / 2 - angle, angle).call("copysign", x)


def sin(x: Lanes, quarter_turns: int = 0) -> Lanes:
    rounded = x * (1 / math.pi) + quarter_turns / 2 + _ROUNDER
    turns = rounded - _ROUNDER - quarter_turns / 2
    # Pi in two parts, so that the first product is exact.
    r = minimum(maximum(x - turns * 3.140625 - turns * (math.pi - 3.140625), -1.6), 1.6)
    value: Lanes = r * horner(series.SIN, r * r)
    return value.bits().emit("xor", rounded.bits().emit("shl", 31)).floats()


def cos(x: Lanes) -> Lanes:
    return sin(x, quarter_turns=1)

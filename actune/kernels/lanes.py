"""The formulas' elementary functions on SIMD vectors of float32, as LLVM instructions.

Running a formula on `Lanes` emits its code. The transcendental functions are short polynomials, good to
a few 1e-7, and all start from exp(-|x|) where they can, so that LLVM computes it once. NaN stays NaN.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

from actune.kernels.formulas import horner
from actune.kernels.tables import Polynomials

_ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in a float32's low bits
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

    def __gt__(self, other: "Lanes | float") -> "Lanes":
        return Lanes(self.builder, self.builder.fcmp_ordered(">", self.value, self._operand(other)))

    def __lt__(self, other: "Lanes | float") -> "Lanes":
        return Lanes(self.builder, self.builder.fcmp_ordered("<", self.value, self._operand(other)))


@functools.cache
def _series(function: Callable[[Any], Any], low: float, high: float, degree: int) -> list[float]:
    fit = Chebyshev.interpolate(function, degree, (low, high))
    return [float(c) for c in fit.convert(kind=Polynomial).coef]


def _exp_rest(r: Any) -> Any:
    return np.expm1(r) / r


def _log_rest(f: Any) -> Any:
    return np.log1p(f) / f


def _sin_rest(square: Any) -> Any:
    return np.sinc(np.sqrt(square) / np.pi)


def _scaled_erfc(t: Any) -> Any:
    return np.array([math.erfc(z) * math.exp(z * z) for z in 2 / t - 2])


def where(condition: Lanes, chosen: Lanes | float, other: Lanes | float) -> Lanes:
    kind = ir.VectorType(ir.FloatType(), condition.value.type.count)
    floats = Lanes(condition.builder, _Splat(kind, 0.0))
    values = floats.like(chosen).value, floats.like(other).value
    return Lanes(condition.builder, condition.builder.select(condition.value, *values))


def clamp_min(x: Lanes, low: float) -> Lanes:
    return where(x < low, low, x)


def clamp_max(x: Lanes, high: float) -> Lanes:
    return where(x > high, high, x)


def relu(x: Lanes) -> Lanes:
    return clamp_min(x, 0.0)


def step(x: Lanes) -> Lanes:
    return where(x > 0, 1.0, 0.0)


def polynomials(table: Polynomials, order: Lanes) -> list[Lanes]:
    return [horner(row, order) for row in table.rows]


def exp(x: Lanes) -> Lanes:
    """For x up to 88. It is 0 below -87, where float32 would go subnormal."""
    x = clamp_min(x, -88.0)
    rounded = x * (1 / math.log(2)) + (_ROUNDER + 127)
    r = x - (rounded - (_ROUNDER + 127)) * math.log(2)
    return horner([1.0, *_series(_exp_rest, -0.35, 0.36, 4)], r) * rounded.bits().emit("shl", 23).floats()  # type: ignore[no-any-return]


def log(x: Lanes) -> Lanes:
    """For positive normal x, split as 2^k (1 + f) with 1 + f in [2/3, 4/3)."""
    k = x.bits().emit("sub", int(np.float32(2 / 3).view(np.int32))).emit("ashr", 23)
    f = x.bits().emit("sub", k.emit("shl", 23)).floats() - 1
    rest: Lanes = horner(_series(_log_rest, -0.334, 0.335, 7), f)
    return f * rest + k.cast("sitofp", ir.FloatType()) * math.log(2)


def _decay(x: Lanes) -> Lanes:
    return exp(x.call("copysign", -1.0))


def softplus(x: Lanes) -> Lanes:
    e = _decay(x)
    rest: Lanes = horner(_series(_log_rest, 0.0, 1.0, 7), e)
    return e * rest + relu(x)


def sigmoid(x: Lanes) -> Lanes:
    e = _decay(x)
    return where(x > 0, 1.0, e) / (1 + e)


def tanh(x: Lanes) -> Lanes:
    e = _decay(x)
    return ((1 - e * e) / (1 + e * e)).call("copysign", x)


def erf(x: Lanes) -> Lanes:
    t = 2 / (2 + x.call("fabs"))
    rest: Lanes = horner(_series(_scaled_erfc, 0.3, 1.0, 7), t)
    return (1 - rest * exp(-x * x)).call("copysign", x)


def sin(x: Lanes, quarter_turns: int = 0) -> Lanes:
    rounded = x * (1 / math.pi) + quarter_turns / 2 + _ROUNDER
    turns = rounded - _ROUNDER - quarter_turns / 2
    # Pi in two parts, so that the first product is exact.
    r = clamp_max(clamp_min(x - turns * 3.140625 - turns * (math.pi - 3.140625), -1.6), 1.6)
    value: Lanes = r * horner(_series(_sin_rest, 0.0, 2.56, 4), r * r)
    return value.bits().emit("xor", rounded.bits().emit("shl", 31)).floats()


def cos(x: Lanes) -> Lanes:
    return sin(x, quarter_turns=1)

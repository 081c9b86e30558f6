"""Each adaptive activation's value and first derivatives, written once for every device.

A formula has two steps. `coefficients` depends on the learned parameters alone, so it runs once per
channel; `evaluate` runs once per element. `m` supplies the elementary functions: `torch_math` for
tensors, `lanes` for compiled CPU code. docs/activations.md states the mathematics.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from actune.kernels.branches import BRANCHES
from actune.kernels.tables import TABLES

# The value, and a function giving the derivative by x followed by one for each parameter.
Evaluation = tuple[Any, Callable[[], list[Any]]]

LINEAR_BELOW = 1e-3  # x^(1-a) has an unbounded slope at 0
ORDER_RANGES = {"relu": (-1.0, 1.0), "softplus": (-1.0, 2.0), "tanh": (-1.0, 2.0)}


def horner(coefficients: Sequence[Any], t: Any) -> Any:
    value = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        value = value * t + coefficient
    return value


def _horner_slope(coefficients: Sequence[Any], t: Any) -> Any:
    # The intermediate values repeat those of `horner`, and compilers share them.
    slope = coefficients[-1]
    value = slope * t + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        slope = slope * t + value
        value = value * t + coefficient
    return slope


def _dot(left: Sequence[Any], right: Sequence[Any]) -> Any:
    total = left[0] * right[0]
    for a, b in zip(left[1:], right[1:], strict=True):
        total = total + a * b
    return total


@dataclass(frozen=True)
class Formula:
    @property
    def arity(self) -> int:
        """How many learned parameters one unit has."""
        return 1

    def coefficients(self, m: Any, parameters: Sequence[Any]) -> list[Any]:
        return list(parameters)

    def evaluate(self, m: Any, x: Any, c: Sequence[Any]) -> Evaluation:
        raise NotImplementedError


@dataclass(frozen=True)
class PowerReLU(Formula):
    """x max(x, 1e-3)^-a / Gamma(2-a) for x > 0: Zamora's equation 24."""

    def coefficients(self, m: Any, parameters: Sequence[Any]) -> list[Any]:
        return [-parameters[0], *m.polynomials(TABLES["relu"], parameters[0])]

    def evaluate(self, m: Any, x: Any, c: Sequence[Any]) -> Evaluation:
        exponent, scale, d_scale = c
        log = m.log(m.clamp_min(x, LINEAR_BELOW))
        power = m.exp(exponent * log)
        unscaled = m.relu(x) * power
        return unscaled * scale, lambda: [
            power * scale * m.where(x > LINEAR_BELOW, 1 + exponent, m.step(x)),
            unscaled * (d_scale - scale * log),
        ]


def _fermi_dirac(m: Any, x: Any, order: Any, p: Sequence[Any], d_p: Sequence[Any]) -> Evaluation:
    """s (1 + s/4)^-order P(t), with s = softplus(x) and t = 2s/(s+4) - 1."""
    s = m.softplus(x)
    base = 1 + 0.25 * s
    inverse = 1 / base
    t = 1 - 2 * inverse
    log = m.log(base)
    power = m.exp(-order * log)
    polynomial = horner(p, t)

    def slopes() -> list[Any]:
        by_s = polynomial + s * inverse * (0.5 * inverse * _horner_slope(p, t) - 0.25 * order * polynomial)
        return [m.sigmoid(x) * power * by_s, s * power * (horner(d_p, t) - log * polynomial)]

    return s * power * polynomial, slopes


@dataclass(frozen=True)
class ExactSoftplus(Formula):
    """F(a, x) = -Li_{1-a}(-e^x), the limit of Zamora's equation 26."""

    def coefficients(self, m: Any, parameters: Sequence[Any]) -> list[Any]:
        return [parameters[0], *m.polynomials(TABLES["softplus"], parameters[0])]

    def evaluate(self, m: Any, x: Any, c: Sequence[Any]) -> Evaluation:
        half = 1 + len(c) // 2
        return _fermi_dirac(m, x, c[0], c[1:half], c[half:])


@dataclass(frozen=True)
class ExactTanh(Formula):
    """2^(1+a) F(1+a, 2x) - 1/Gamma(1-a). The table holds the factor, and the offset as its last row."""

    def coefficients(self, m: Any, parameters: Sequence[Any]) -> list[Any]:
        return [1 + parameters[0], *m.polynomials(TABLES["tanh"], parameters[0])]

    def evaluate(self, m: Any, x: Any, c: Sequence[Any]) -> Evaluation:
        half = 1 + len(c) // 2
        value, inner = _fermi_dirac(m, 2 * x, c[0], c[1 : half - 1], c[half:-1])

        def slopes() -> list[Any]:
            by_x, by_order = inner()
            return [2 * by_x, by_order - c[-1]]

        return value - c[half - 1], slopes


EXACT: dict[str, Formula] = {"relu": PowerReLU(), "softplus": ExactSoftplus(), "tanh": ExactTanh()}


@dataclass(frozen=True)
class Grunwald(Formula):
    """h^-a sum_n w_n f(x - n h), cut after `terms`: Zamora's equations 26 and 28."""

    base: str
    step: float
    terms: int

    def coefficients(self, m: Any, parameters: Sequence[Any]) -> list[Any]:
        (order,) = parameters
        log_step = m.log(0 * order + self.step)
        weights = [m.exp(-order * log_step)]
        slopes = [-log_step * weights[0]]
        for n in range(1, self.terms):
            ratio = (n - 1 - order) * (1 / n)
            slopes.append(slopes[-1] * ratio - weights[-1] * (1 / n))
            weights.append(weights[-1] * ratio)
        return weights + slopes

    def evaluate(self, m: Any, x: Any, c: Sequence[Any]) -> Evaluation:
        shifted = [BRANCHES[self.base](m, x - n * self.step) for n in range(self.terms)]
        values = [value for value, _ in shifted]
        weights = c[: self.terms]
        return _dot(weights, values), lambda: [
            _dot(weights, [slope() for _, slope in shifted]),
            _dot(c[self.terms :], values),
        ]


@dataclass(frozen=True)
class Gates(Formula):
    """sum_i sigmoid(g_i) f_i(x): Dushkoff's equations 1 to 4."""

    branches: tuple[str, ...]

    @property
    def arity(self) -> int:
        return len(self.branches)

    def coefficients(self, m: Any, parameters: Sequence[Any]) -> list[Any]:
        opening = [m.sigmoid(gate) for gate in parameters]
        return opening + [share - share * share for share in opening]

    def evaluate(self, m: Any, x: Any, c: Sequence[Any]) -> Evaluation:
        branches = [BRANCHES[name](m, x) for name in self.branches]
        values = [value for value, _ in branches]
        opening = c[: self.arity]
        return _dot(opening, values), lambda: [
            _dot(opening, [slope() for _, slope in branches]),
            *(slope * value for slope, value in zip(c[self.arity :], values, strict=True)),
        ]


@dataclass(frozen=True)
class Fixed(Formula):
    """One branch alone, with nothing to learn."""

    name: str

    @property
    def arity(self) -> int:
        return 0

    def evaluate(self, m: Any, x: Any, c: Sequence[Any]) -> Evaluation:
        value, slope = BRANCHES[self.name](m, x)
        return value, lambda: [slope()]


@dataclass(frozen=True)
class Identity(Formula):
    @property
    def arity(self) -> int:
        return 0

    def evaluate(self, m: Any, x: Any, c: Sequence[Any]) -> Evaluation:
        return x, lambda: [1.0]


@dataclass(frozen=True)
class LeakyReLU(Formula):
    """x for x > 0, else a x."""

    def evaluate(self, m: Any, x: Any, c: Sequence[Any]) -> Evaluation:
        slope = m.where(x > 0, 1.0, c[0])
        return x * slope, lambda: [slope, m.clamp_max(x, 0.0)]


@dataclass(frozen=True)
class ScaledReLU(Formula):
    """a max(x, 0)."""

    def evaluate(self, m: Any, x: Any, c: Sequence[Any]) -> Evaluation:
        positive = m.relu(x)
        return c[0] * positive, lambda: [c[0] * m.step(x), positive]

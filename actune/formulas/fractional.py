"""The fractional activations, of an input and an order. docs/activations.md states the mathematics."""

import functools
import math
from collections.abc import Callable

from actune.formulas.elementary import BRANCHES, relu, sigmoid, softplus
from actune.formulas.expression import ZERO, Expression, call, fitted, polynomial, where, with_slopes

LINEAR_BELOW = 1e-3  # x^(1-a) has an unbounded slope at 0
ORDER_RANGES = {"relu": (-1.0, 1.0), "softplus": (-1.0, 2.0), "tanh": (-1.0, 2.0)}


def _relu(x: Expression, order: Expression) -> Expression:
    """x max(x, 1e-3)^-a / Gamma(2-a) for x > 0: Zamora's equation 24."""
    (scale,), (d_scale,) = fitted("relu", order), fitted("relu", order, 1)
    log = call("quick_log", call("maximum", x, LINEAR_BELOW))
    power = call("quick_exp", -order * log)
    unscaled = relu(x) * power
    # The product rule would cancel here, and take a division.
    by_x = power * scale * where(x > LINEAR_BELOW, 1 - order, where(x > 0, 1, 0))
    return with_slopes(unscaled * scale, [(x, by_x), (order, unscaled * (d_scale - scale * log))])


def _fermi_dirac(x: Expression, order: Expression, p: list[Expression], d_p: list[Expression]) -> Expression:
    """s (1 + s/4)^-order P(t), with s = softplus(x) and t = 2s/(s+4) - 1. P's coefficients, by the order, are `d_p`."""
    s = softplus(x)
    base = 1 + 0.25 * s
    inverse, log = 1 / base, call("quick_log", base)
    t, power = 1 - 2 * inverse, call("quick_exp", -order * log)
    value = polynomial(t, p)
    # The chain rule's kernel is a tenth slower.
    by_s = value + s * inverse * (0.5 * inverse * polynomial(t, p, 1) - 0.25 * order * value)
    by_order = s * power * (polynomial(t, d_p) - log * value)
    return with_slopes(s * power * value, [(x, sigmoid(x) * power * by_s), (order, by_order)])


def _softplus(x: Expression, order: Expression) -> Expression:
    """F(a, x) = -Li_{1-a}(-e^x), the limit of Zamora's equation 26."""
    return _fermi_dirac(x, order, fitted("softplus", order), fitted("softplus", order, 1))


def _tanh(x: Expression, order: Expression) -> Expression:
    """2^(1+a) F(1+a, 2x) - 1/Gamma(1-a). The table holds the factor, and the offset as its last row."""
    *p, offset = fitted("tanh", order)
    return _fermi_dirac(2 * x, 1 + order, p, fitted("tanh", order, 1)[:-1]) - offset


def _grunwald(base: str, step: float, terms: int, x: Expression, order: Expression) -> Expression:
    """h^-a sum_n w_n f(x - n h), cut after `terms`: Zamora's equations 26 and 28."""
    weight, total = call("quick_exp", order * -math.log(step)), ZERO
    for n in range(terms):
        total = total + weight * BRANCHES[base](x - n * step)
        weight = weight * ((n - order) / (n + 1))
    return total


def fractional_value(base: str, method: str, step: float, terms: int) -> Callable[[Expression, Expression], Expression]:
    exact = {"relu": _relu, "softplus": _softplus, "tanh": _tanh}
    return exact[base] if method == "exact" else functools.partial(_grunwald, base, step, terms)

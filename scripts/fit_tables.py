"""Refit actune/formulas/tables.json from mpmath: `python scripts/fit_tables.py`.

Each table row is a polynomial in the order a, lowest power first. With s = softplus(x) and
t = 2s/(s+4) - 1, the rows of `softplus` are the coefficients of P in F(a, x) = s (1 + s/4)^-a P(t).
Each start of `rational` is its ten coefficients.
"""

import json
from collections.abc import Callable
from pathlib import Path

import mpmath
import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial, chebyshev
from scipy.optimize import least_squares

T_DEGREE = 12
ORDER_DEGREE = 13
MARGIN = 0.02  # finite differences at a bound step just outside it
RATIONAL_STARTS = ("relu", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "softplus", "sigmoid", "tanh")
TARGET = Path(__file__).parent.parent / "actune/formulas/tables.json"


def in_powers(series: np.ndarray, domain: tuple[float, float]) -> np.ndarray:
    powers = Chebyshev(series, domain).convert(kind=Polynomial).coef
    return np.pad(powers, (0, len(series) - len(powers)))


def in_order(function: Callable[[float], np.ndarray], low: float, high: float, degree: int) -> np.ndarray:
    """Interpolate each component of `function` by a polynomial on [low, high]."""
    low, high = low - MARGIN, high + MARGIN
    nodes = chebyshev.chebpts1(degree + 1)
    values = np.array([np.atleast_1d(function(low + (node + 1) * (high - low) / 2)) for node in nodes])
    return np.array([in_powers(series, (low, high)) for series in chebyshev.chebfit(nodes, values, degree).T])


def remainder(order: float) -> np.ndarray:
    """The coefficients of P at one order."""
    t = chebyshev.chebpts1(96)
    s = 4 * (1 + t) / (1 - t)
    exact = [-mpmath.polylog(1 - order, -mpmath.expm1(value)).real for value in s]
    p = np.array(exact, dtype=float) / (s * (1 + s / 4) ** -order)
    return in_powers(chebyshev.chebfit(t, p, T_DEGREE), (-1, 1))


def pinned(function: Callable[[float], float], low: float, high: float, degree: int) -> np.ndarray:
    """A fit of a function that is 1 at order 0, and exactly so: ReLU and tanh stay themselves."""
    slope = in_order(lambda a: np.array(float((function(a) - 1) / a)), low, high, degree - 1)
    return np.insert(slope, 0, 1, axis=1)


def rational(name: str) -> np.ndarray:
    """A fit on [-3, 3] that also keeps near the function out to 10."""
    x = np.linspace(-10, 10, 2001)
    y, weights = getattr(torch.nn.functional, name)(torch.from_numpy(x)).numpy(), np.where(abs(x) <= 3, 1, 0.02)
    above, below = x[:, None] ** np.arange(6), abs(x[:, None]) ** np.arange(1, 5)

    def errors(c: np.ndarray) -> np.ndarray:
        return weights * (above @ c[:6] / (1 + below @ c[6:]) - y)

    # A coefficient below the line counts by its absolute value, so at 0 it would never learn.
    return least_squares(errors, np.full(10, 0.1), bounds=([-np.inf] * 6 + [1e-3] * 4, np.inf), x_scale="jac").x


def main() -> None:
    mpmath.mp.dps = 30
    tanh = in_order(lambda a: 2 ** (1 + a) * remainder(1 + a), -1, 2, ORDER_DEGREE)
    tables = {
        "relu": pinned(lambda a: mpmath.rgamma(2 - a), -1, 1, 10),
        "softplus": in_order(remainder, -1, 2, ORDER_DEGREE),
        "tanh": np.vstack([tanh, pinned(lambda a: mpmath.rgamma(1 - a), -1, 2, ORDER_DEGREE)]),
    }
    rows = {name: [[float(f"{c:.11g}") for c in row] for row in table] for name, table in tables.items()}
    starts = {name: [float(f"{c:.7g}") for c in rational(name)] for name in RATIONAL_STARTS}
    TARGET.write_text(json.dumps({"fractional": rows, "rational": starts}).replace("], ", "],\n") + "\n")


if __name__ == "__main__":
    main()

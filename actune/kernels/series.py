"""Short polynomials that stand in for transcendental functions in the kernels. Each has its lowest power first."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial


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


def _erf_rest(square: Any) -> Any:
    return np.array([math.erf(z) / z for z in np.sqrt(square)])


def _arctan_rest(square: Any) -> Any:
    return np.arctan(np.sqrt(square)) / np.sqrt(square)


EXP = _series(_exp_rest, -0.35, 0.36, 4)
LOG = _series(_log_rest, -0.334, 0.335, 7)
LOG_UP_TO_ONE = _series(_log_rest, 0.0, 1.0, 7)
SIN = _series(_sin_rest, 0.0, 2.56, 4)
SCALED_ERFC = _series(_scaled_erfc, 0.3, 1.0, 7)
ERF = _series(_erf_rest, 0.0, 0.5, 4)
ARCTAN = _series(_arctan_rest, 0.0, 1.0, 8)

"""A cubic B-spline on evenly spaced knots."""

from collections.abc import Sequence

from actune.formulas.elementary import clamp
from actune.formulas.expression import ZERO, Expression, polynomial, where

# The four basis functions that are not zero in an interval, times 6, by powers of the place within it.
_BASIS = ((1, -3, 3, -1), (4, 0, -6, 3), (1, 3, 3, -3), (0, 0, 0, 1))


def spline(x: Expression, coefficients: Sequence[Expression], span: float) -> Expression:
    """Its intervals, three fewer than its coefficients, cover [-span, span]. It fades to 0 over three more."""
    intervals = len(coefficients) + 3
    place = clamp(x * ((intervals - 6) / (2 * span)) + intervals / 2, 0, intervals)
    window = [*[ZERO] * 3, *coefficients, *[ZERO] * 4]
    # Vectors cannot look values up, so the window slides to its interval by one binary digit at a time.
    for digit in reversed(range(intervals.bit_length())):
        stride = 2**digit
        beyond = place >= stride
        place = where(beyond, place - stride, place, "select")
        near = window[: stride + 3]
        far = [*window[stride:], *near[len(window) - stride :]]  # what is then never read need not move
        window = [where(beyond, moved, kept, "select") for moved, kept in zip(far, near, strict=False)]
    weights = [polynomial(place, [number / 6 for number in basis]) for basis in _BASIS]
    return sum((coefficient * weight for coefficient, weight in zip(window, weights, strict=True)), ZERO)

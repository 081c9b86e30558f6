"""How a metric's values are shown, and which way is better."""

from dataclasses import dataclass
from enum import StrEnum


class Direction(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"


def _with_digits(value: float, digits: int, sign: str) -> str:
    """To that many significant digits, but never with fewer than its whole part has."""
    if 10 ** (digits - 1) - 0.5 <= abs(value) < 1e12:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}#.{digits}g}"


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


@dataclass(frozen=True, kw_only=True)
class Units:
    label: str  # the metric, as it stands in a sentence
    direction: Direction
    percent: bool = False  # a proportion, shown times 100
    unit: str = ""  # of a difference, as it is shown

    def gain(self, value: float) -> float:
        """A score or a difference, signed so that more is better."""
        return value if self.direction == Direction.HIGHER else -value

    @property
    def heading(self) -> str:
        """For a column or an axis of scores."""
        return f"{self.label} %" if self.percent else self.label

    def score(self, value: float | None) -> str:
        if value is None:
            return ""
        return f"{value * 100:.2f}" if self.percent else _with_digits(value, 5, "")

    def difference(self, value: float | None) -> str:
        if value is None:
            return ""
        return f"{value * 100:+.2f}" if self.percent else _with_digits(value, 3, "+")

    def interval(self, low: float | None, high: float | None) -> str:
        return "" if low is None else f"{self.difference(low)} to {self.difference(high)}"


def duration(seconds: float) -> str:
    """Roughly."""
    if seconds < 120:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"

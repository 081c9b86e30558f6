"""The verdict on two arms, round by round."""

import bisect
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from search_spaces import first_rules
from search_spaces.metrics import Metric
from search_spaces.rounds import ALPHA, Round
from search_spaces.spec import MOST_SEEDS
from search_spaces.statistics import Difference

Verdict = Literal["better", "worse", "equivalent", "inconclusive"]
_HOPE = 1.3  # standard errors by which more runs might still move a difference
_FEWEST_TO_GIVE_UP = 10  # runs; with fewer, the sources of error cannot be told apart


@dataclass(frozen=True)
class Look:
    """One arm minus another, after one round. Its interval, its verdict and its p-value say the same."""

    found: Difference
    seeds: tuple[int, ...]
    round: Round
    units: Metric
    margin: float

    @cached_property
    def reach(self) -> float | None:
        return self.found.reach(self.round.alpha) if self.found.has_interval else None

    @property
    def low(self) -> float | None:
        return None if self.reach is None else max(self.found.delta - self.reach, -self.units.span)

    @property
    def high(self) -> float | None:
        return None if self.reach is None else min(self.found.delta + self.reach, self.units.span)

    @property
    def gain(self) -> float:
        return self.units.gain(self.found.delta)

    @property
    def most_gain(self) -> float:
        return math.inf if self.reach is None else self.gain + self.reach

    def p(self) -> float | None:
        """Corrected for all of the study's looks."""
        return None if self.reach is None else min(1.0, self.found.p() * ALPHA / self.round.alpha)

    def _verdict(self, size: float, reach: float) -> Verdict:
        if size + reach <= self.margin:
            return "equivalent"
        if size <= reach:
            return "inconclusive"
        return "better" if self.gain > 0 else "worse"

    @property
    def verdict(self) -> Verdict:
        return "inconclusive" if self.reach is None else self._verdict(abs(self.found.delta), self.reach)

    def is_hopeless(self, alpha: float) -> bool:
        """Whether no number of runs could settle it, wherever they might yet move the difference."""
        if self.reach is None:
            return self.found.units < 2
        if self.found.runs < _FEWEST_TO_GIVE_UP:
            return False
        least, size = self.found.reach(alpha, math.inf), abs(self.found.delta)
        hope = _HOPE * math.sqrt(max(self.found.of_a_run, self.found.least_of_a_run) / self.found.runs)
        return all(self._verdict(edge, least) == "inconclusive" for edge in (max(0, size - hope), size + hope))

    def is_worth_more(self, alpha: float) -> bool:
        return self.verdict == "inconclusive" and not self.is_hopeless(alpha)

    def _settled_by(self, runs: int, alpha: float) -> bool:
        return self._verdict(abs(self.found.delta), self.found.reach(alpha, runs)) != "inconclusive"

    def runs_to_settle(self, alpha: float, or_rule_out: bool = False) -> int | None:
        """About how many in all, if the estimates held. None if no allowed number would do.

        With `or_rule_out`, it is enough to show that the arm gains less than the margin.
        """
        if self.reach is None:
            return None

        def suffice(runs: int) -> bool:
            is_ruled_out = or_rule_out and self.gain + self.found.reach(alpha, runs) <= self.margin
            return is_ruled_out or self._settled_by(runs, alpha)

        count = bisect.bisect_left(range(MOST_SEEDS + 1), True, self.found.runs + 1, key=suffice)
        return count if count <= MOST_SEEDS else None


@dataclass(frozen=True)
class FirstLook(Look):
    """In a study that release 0.1.0 stored. Its interval is its own, and only its p-value is corrected."""

    corrected_p: float | None = None
    comparisons: int = 1

    @cached_property
    def reach(self) -> float | None:
        return first_rules.reach(self.found, self.found.runs) if self.found.has_interval else None

    def p(self) -> float | None:
        return self.corrected_p

    @property
    def verdict(self) -> Verdict:
        if self.corrected_p is None or self.corrected_p >= ALPHA:
            return "inconclusive"
        return "better" if self.gain > 0 else "worse"

    def _settled_by(self, runs: int, alpha: float) -> bool:
        return first_rules.reach(self.found, runs, self.comparisons) < abs(self.found.delta)


@dataclass(frozen=True)
class Comparison:
    look: Look | None  # the latest
    wanted: int = 0  # while it is open: the runs that both arms need for the next look
    likely: int = 0  # and those that it is expected to take in all

    @property
    def is_open(self) -> bool:
        return self.wanted > 0

    @property
    def verdict(self) -> Verdict:
        return self.look.verdict if self.look else "inconclusive"

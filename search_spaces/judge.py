"""What a study's confirm runs show so far, and which arms need more of them.

The plan and the leaderboard both ask the same judge, so that an arm stops exactly when its row is settled.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from search_spaces import first_rules
from search_spaces.comparison import Comparison, FirstLook, Look
from search_spaces.design import Design
from search_spaces.evidence import Evidence, measured
from search_spaces.rounds import Round, allowance
from search_spaces.statistics import Difference
from search_spaces.trials import canonical

Pair = tuple[Evidence, Evidence]
_CLEARLY_SLOWER = 1.25  # timings of equal arms differ by less


class Judge:
    """`arms` has the baseline first. `measures` keeps differences from one judge of a study to the next."""

    def __init__(self, design: Design, arms: Sequence[Evidence], measures: dict[Any, Difference]) -> None:
        self.design, self._measures, self._seeds = design, measures, design.confirm_seeds
        self.arms = [each for each in arms if each.entrant.arm.role != "frozen"]
        self.controls = [each for each in arms if each.entrant.arm.role == "frozen"]
        self.baseline, *self.others = self.arms

    @cached_property
    def margin(self) -> float | None:
        """A default that depends on the baseline is taken from its first round, so that it then stays as it is."""
        design = self.design
        score = self.baseline.mean(f"test_{design.metric.name}", self._seeds[: design.first_round])
        return design.margin or design.metric.default_margin(score)

    def _look(self, arm: Evidence, other: Evidence, round: Round) -> Look | None:
        seeds = tuple(seed for seed in self._seeds[: round.runs] if seed in arm.completed and seed in other.completed)
        if not seeds:
            return None
        key = seeds, *((side.name, canonical(side.entrant.params or {})) for side in (arm, other))
        if key not in self._measures:
            self._measures[key] = measured(arm, other, seeds)
        return Look(self._measures[key], seeds, round, self.design.metric, self.margin or 0)

    def _rounds(self, arm: Evidence, other: Evidence) -> list[Round]:
        """Those of the arm that joined the study later."""
        return max(arm.entrant.arm, other.entrant.arm, key=lambda each: each.joined).rounds

    def compare(self, arm: Evidence, other: Evidence) -> Comparison:
        """On all the runs that both have, which another question may have called for."""
        rounds = self._rounds(arm, other)
        over = [each for each in rounds if all(side.has_finished(self._seeds[: each.runs]) for side in (arm, other))]
        coming = rounds[len(over) :]
        last = self._look(arm, other, over[-1]) if over else None
        under_way = self._look(arm, other, coming[0]) if coming else None
        is_worth_more = not over or (last is not None and last.is_worth_more(rounds[-1].alpha))
        is_open = bool(coming) and is_worth_more and not (arm.unstable or arm.is_lost or other.is_lost)
        # A round that has not ended shows only while nothing is settled: it is for watching, or for a time limit.
        shown = under_way if under_way and (last is None or (is_open and under_way.seeds != last.seeds)) else last
        if not is_open:
            return Comparison(shown)
        return Comparison(shown, coming[0].runs, _likely(last, coming))

    def _as_first_released(self, pairs: Sequence[Pair], unstable: Sequence[bool], family: int) -> list[Comparison]:
        looks = [self._look(arm, other, Round(self.design.seeds, 0)) for arm, other in pairs]
        p_values = [
            first_rules.p_value(look.found) if look and look.found.has_interval and not skipped else None
            for look, skipped in zip(looks, unstable, strict=True)
        ]
        corrected = first_rules.holm(p_values + [None] * (family - len(pairs)))
        first_looks = [
            look and FirstLook(look.found, look.seeds, look.round, look.units, 0, p, family)
            for look, p in zip(looks, corrected, strict=False)
        ]
        return [Comparison(look) for look in first_looks]

    @cached_property
    def against_baseline(self) -> dict[str, Comparison]:
        pairs = [(arm, self.baseline) for arm in self.others]
        if self.design.first_rules:
            has_finalists = any(arm.entrant.arm.role == "finalist" for arm in self.others)
            family = len(pairs) + self.design.top * (not has_finalists)
            found = self._as_first_released(pairs, [arm.unstable for arm in self.others], family)
        else:
            found = [self.compare(*pair) for pair in pairs]
        return {arm.name: comparison for arm, comparison in zip(self.others, found, strict=True)}

    @cached_property
    def placements(self) -> list[tuple[Pair, Comparison]]:
        """Late against early, for each activation that is at both."""
        placed = {(each.entrant.arm.label, each.entrant.arm.placement): each for each in self.others}
        lates = [(label, late) for (label, where), late in placed.items() if label and where == "late"]
        pairs = [(late, placed[label, "early"]) for label, late in lates if (label, "early") in placed]
        if self.design.first_rules:
            found = self._as_first_released(
                pairs, [late.unstable or early.unstable for late, early in pairs], len(pairs)
            )
        else:
            found = [self.compare(*pair) for pair in pairs]
        return list(zip(pairs, found, strict=True))

    def verdict(self, arm: Evidence) -> str:
        if arm.unstable:
            return "unstable"
        return "baseline" if arm is self.baseline else self.against_baseline[arm.name].verdict

    def runs_to_settle(self, look: Look, or_rule_out: bool = False) -> int | None:
        """About how many in all. Beyond the study's own rounds, an extension's stricter share applies."""
        if not self.design.first_rules:
            within = look.runs_to_settle(self.baseline.entrant.arm.rounds[-1].alpha, or_rule_out)
            if within and within <= self.design.seeds:
                return within
        return look.runs_to_settle(allowance(self.design.extensions + 1) / len(self.others), or_rule_out)

    def gain(self, arm: Evidence) -> float:
        """Over the baseline."""
        if arm is self.baseline:
            return 0
        look = self.against_baseline[arm.name].look
        return look.gain if look else -math.inf

    @cached_property
    def winners(self) -> list[Evidence]:
        """The activations that beat the baseline, the largest gain first. A reference is another model."""
        better = [arm for arm in self.others if self.verdict(arm) == "better" and arm.entrant.arm.role != "reference"]
        return sorted(better, key=self.gain, reverse=True)

    @cached_property
    def _behind_the_leader(self) -> list[tuple[Evidence, Comparison]]:
        return [(arm, self.compare(arm, self.winners[0])) for arm in self.winners[1:]]

    @cached_property
    def tied(self) -> list[Evidence]:
        """The leader, and the winners that cannot be told apart from it."""
        if self.design.first_rules:
            return self.winners[:1]
        return self.winners[:1] + [arm for arm, found in self._behind_the_leader if found.verdict != "worse"]

    @cached_property
    def recommended(self) -> Evidence | None:
        """The simplest and cheapest of the best. It is the baseline once no activation can gain the margin."""
        if self.tied:
            fastest = min(arm.train_seconds or 0 for arm in self.tied)
            return min(
                self.tied, key=lambda arm: (arm.parameters, (arm.train_seconds or 0) > fastest * _CLEARLY_SLOWER)
            )
        return self.baseline if self.baseline.completed and self.others and not self.undecided else None

    @cached_property
    def undecided(self) -> list[Evidence]:
        """The activations that were not shown to be better, but may yet gain the margin. The most promising first."""

        def may_gain(arm: Evidence) -> bool:
            look = self.against_baseline[arm.name].look
            return self.verdict(arm) == "inconclusive" and (look is None or look.most_gain > (self.margin or 0))

        arms = [arm for arm in self.others if arm.entrant.arm.role != "reference" and may_gain(arm)]
        return sorted(arms, key=self.gain, reverse=True)

    @cached_property
    def learning(self) -> list[tuple[Pair, Comparison]]:
        """Each learned activation against its frozen control."""
        by_name = {arm.name: arm for arm in self.others}
        pairs = [(by_name[each.entrant.arm.control_of or ""], each) for each in self.controls]
        return [(pair, self.compare(*pair)) for pair in pairs]

    def _is_closed(self, arm: Evidence) -> bool:
        return not self.against_baseline[arm.name].is_open

    def questions(self) -> Iterator[tuple[Pair, Comparison]]:
        """The comparisons that get more runs while they are open. Each waits for those that could make it idle."""
        yield from (((arm, self.baseline), self.against_baseline[arm.name]) for arm in self.others)
        for pair, comparison in self.placements:
            verdicts = {self.verdict(arm) for arm in pair}
            if all(map(self._is_closed, pair)) and verdicts != {"worse"} and "unstable" not in verdicts:
                yield pair, comparison
        for arm, comparison in self._behind_the_leader if all(map(self._is_closed, self.others)) else ():
            # Taking the simpler of two winners must not cost much.
            leader, look = self.winners[0], comparison.look
            if (arm.parameters or 0) < (leader.parameters or 0) and look and -look.gain > look.margin:
                yield (arm, leader), comparison
        yield from self.learning


def _likely(look: Look | None, coming: Sequence[Round]) -> int:
    """The runs after which an open comparison is expected to end."""
    if look is None or look.reach is None:
        return coming[len(coming) // 2].runs
    needed = look.runs_to_settle(coming[-1].alpha) or coming[-1].runs
    return next((round.runs for round in coming if round.runs >= needed), coming[-1].runs)

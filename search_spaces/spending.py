"""Gives each arm of a design its rounds, when the study is submitted and whenever it is extended."""

from search_spaces import rounds
from search_spaces.design import Arm, Design


def _share(design: Design, arms: list[Arm]) -> float:
    """The chance of a false verdict that each of these arms' comparisons with the baseline may have."""
    count = sum(design.top if arm.role == "search" else arm.role in ("activation", "reference") for arm in arms)
    return rounds.allowance(design.extensions) / max(1, count)


def with_rounds(design: Design) -> Design:
    schedule = rounds.schedule(design.least_seeds, design.seeds, _share(design, design.arms))
    return design.model_copy(update={"arms": [arm.model_copy(update={"rounds": schedule}) for arm in design.arms]})


def _further(design: Design, before: Design, alpha: float) -> list[rounds.Round]:
    """The rounds that an extension gives to the arms that the study had."""
    totals = {design.least_seeds} - {before.least_seeds}
    if design.seeds > max(before.seeds, design.least_seeds):
        first = min(design.seeds, max(2 * before.seeds, design.least_seeds))
        totals |= {round.runs for round in rounds.schedule(first, design.seeds, alpha)}
    return [rounds.Round(total, alpha / len(totals)) for total in totals]


def with_more_rounds(design: Design, before: Design) -> Design:
    """`design` extends `before`. Its new arms, and its old arms' new rounds, share the extension's allowance."""
    old, new = design.arms[: len(before.arms)], design.arms[len(before.arms) :]
    has_more_seeds = (design.least_seeds, design.seeds) != (before.least_seeds, before.seeds)
    if design.first_rules or not (new or has_more_seeds):
        return design
    design = design.model_copy(update={"extensions": before.extensions + 1})
    alpha = _share(design, design.arms if has_more_seeds else new)
    further, whole = _further(design, before, alpha), rounds.schedule(design.least_seeds, design.seeds, alpha)
    arms = [arm.model_copy(update={"rounds": rounds.joined(arm.rounds, further)}) for arm in old]
    arms += [arm.model_copy(update={"rounds": whole, "joined": design.extensions}) for arm in new]
    return design.model_copy(update={"arms": arms})

"""Results in plain words."""

from actune.units import Units
from search_spaces.comparison import Look


def amount(value: float, units: Units) -> str:
    """Without a sign."""
    if units.percent and value == 0.01:
        return "one point"
    return f"{units.difference(value).lstrip('+-')} {units.unit}".rstrip()


def size(look: Look) -> str:
    units = look.units
    interval = "" if look.reach is None else f", 95% interval {units.interval(look.low, look.high)}"
    return f"{units.label} {units.difference(look.found.delta)} {units.unit}".rstrip() + interval


def late_or_early(label: str, look: Look | None, verdict: str) -> str:
    if verdict == "unstable":
        return f"{label} diverged in some runs, so its placements cannot be compared."
    if look is None:
        return f"{label} has no run at both placements."
    measured = f"late minus early: {size(look)}"
    if verdict == "inconclusive":
        return f"For {label}, neither placement was shown to be better ({measured})."
    if verdict == "equivalent":
        return f"For {label}, early and late are within {amount(look.margin, look.units)} of each other ({measured})."
    winner, loser = ("late", "early") if verdict == "better" else ("early", "late")
    return f"{label} is better in the {winner} layers than in the {loser} ones ({measured})."


def learning_or_shape(arm: str, look: Look | None, verdict: str) -> str:
    if verdict == "unstable":
        return f"Frozen at its start, {arm} diverged in some runs."
    if look is None:
        return f"{arm} has yet to be compared with its frozen start."
    findings = {
        "better": f"Learning adds to the gain of {arm}",
        "worse": f"The gain of {arm} comes from its starting shape, and learning takes away from it",
        "equivalent": f"The gain of {arm} comes from its starting shape: frozen, it does as well",
        "inconclusive": f"It is open whether the gain of {arm} comes from learning or from its starting shape",
    }
    return f"{findings[verdict]} (learned minus frozen: {size(look)})."


def obstacle(look: Look) -> str:
    """Why more runs would not settle an arm."""
    found = look.found
    if found.units < 2:
        return "The test split has a single example, which gives no interval: more data is needed."
    if found.of_tuning > found.of_test_data:
        return "The luck of tuning is too large for more seeds to settle it: more tune trials or data would help."
    return "The test set is too small to settle a difference of this size, however many seeds are run."


def advice(look: Look, needed: int | None) -> str:
    """For an arm that is not settled."""
    if look.found.runs < 2 and look.found.units > 1:
        return "One seed gives no interval: run at least three."
    return f"About {needed} seeds in all would settle it." if needed else obstacle(look)

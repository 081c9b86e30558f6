"""Results in plain words."""

from collections.abc import Sequence

from actune.units import Units
from search_spaces.statistics import Difference
from service.analysis.rows import Row


def _size(delta: float | None, low: float | None, high: float | None, units: Units) -> str:
    amount = f"{units.difference(delta or 0)} {units.unit}".rstrip()
    interval = f", 95% interval {units.interval(low, high)}" if low is not None else ""
    return f"{units.label} {amount}{interval}"


def conclusion(rows: Sequence[Row], provisional: bool, units: Units) -> str:
    compared = [row for row in rows if row.role != "baseline" and row.delta is not None and row.verdict != "unstable"]
    own = next(row.activation for row in rows if row.role == "baseline")
    if not compared:
        if not provisional and (unstable := [row for row in rows if row.verdict == "unstable"]):
            which = "every arm" if len(unstable) == len(rows) else ", ".join(row.arm for row in unstable)
            return f"Nothing can be compared, because {which} diverged: try a lower learning rate."
        return "No arm has been compared with the baseline" + (" yet." if provisional else ".")
    start = "So far, " if provisional else ""
    if better := [row for row in compared if row.verdict == "better"]:
        best = better[0]
        rest = f"; {len(better) - 1} more did too" if len(better) > 1 else ""
        size = _size(best.delta, best.delta_low, best.delta_high, units)
        return f"{start}{best.arm} beat the baseline, {own} ({size}){rest}."
    worse = sum(row.verdict == "worse" for row in compared)
    start = f"{start}no" if start else "No"
    if worse == len(compared):
        return f"{start} arm matched the baseline: keep {own}."
    losers = f", and {worse} of {len(compared)} {'was' if worse == 1 else 'were'} worse" if worse else ""
    return f"{start} arm was shown to beat the baseline{losers}: nothing here argues for replacing {own}."


def late_or_early(label: str, found: Difference | None, verdict: str, units: Units) -> str:
    if verdict == "unstable":
        return f"{label} diverged in some runs, so its placements cannot be compared."
    if found is None:
        return f"{label} has no run at both placements."
    size = f"late minus early: {_size(found.delta, found.low, found.high, units)}"
    if verdict == "inconclusive":
        return f"For {label}, neither placement was shown to be better ({size})."
    winner, loser = ("late", "early") if verdict == "better" else ("early", "late")
    return f"{label} is better in the {winner} layers than in the {loser} ones ({size})."

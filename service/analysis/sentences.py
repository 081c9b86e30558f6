"""Results in plain words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from service.analysis.statistics import Difference

if TYPE_CHECKING:
    from service.analysis.leaderboard import Row


def _points(delta: float | None, low: float | None, high: float | None) -> str:
    interval = f", 95% interval {low * 100:+.2f} to {high * 100:+.2f}" if low is not None and high is not None else ""
    return f"{(delta or 0) * 100:+.2f} points{interval}"


def conclusion(rows: Sequence["Row"], provisional: bool) -> str:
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
        size = _points(best.delta, best.delta_low, best.delta_high)
        return f"{start}{best.arm} beat the baseline, {own} ({size}){rest}."
    worse = sum(row.verdict == "worse" for row in compared)
    start = f"{start}no" if start else "No"
    if worse == len(compared):
        return f"{start} arm matched the baseline: keep {own}."
    losers = f", and {worse} of {len(compared)} {'was' if worse == 1 else 'were'} worse" if worse else ""
    return f"{start} arm was shown to beat the baseline{losers}: nothing here argues for replacing {own}."


def late_or_early(label: str, found: Difference | None, verdict: str) -> str:
    if verdict == "unstable":
        return f"{label} diverged in some runs, so its placements cannot be compared."
    if found is None:
        return f"{label} has no run at both placements."
    size = f"late minus early: {_points(found.delta, found.low, found.high)}"
    if verdict == "inconclusive":
        return f"For {label}, neither placement was shown to be better ({size})."
    winner, loser = ("late", "early") if verdict == "better" else ("early", "late")
    return f"{label} is better in the {winner} layers than in the {loser} ones ({size})."

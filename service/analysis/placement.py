"""Where in the network each activation belongs."""

from pydantic import BaseModel

from actune.units import Units
from search_spaces.comparison import Comparison
from search_spaces.evidence import Evidence
from search_spaces.judge import Judge
from service.analysis.leaderboard import effect
from service.analysis.rows import Leaderboard
from service.analysis.sentences import late_or_early


class Effect(BaseModel):
    activation: str
    label: str
    delta: float | None
    delta_low: float | None
    delta_high: float | None
    p_value: float | None
    verdict: str


class LateMinusEarly(Effect):
    """`better` means that late is better than early."""

    sentence: str


class SiteEffect(Effect):
    """Against the baseline, with the activation at this site alone."""

    site: int


class Placement(BaseModel):
    provisional: bool
    metric: str
    units: Units
    rows: list[LateMinusEarly]
    depth: list[SiteEffect]


def _late_minus_early(late: Evidence, early: Evidence, comparison: Comparison) -> LateMinusEarly:
    arm, look = late.entrant.arm, comparison.look
    unstable = late.unstable or early.unstable
    verdict = "unstable" if unstable else comparison.verdict
    return LateMinusEarly(
        activation=arm.activation,
        label=arm.label or "",
        **effect(look),
        p_value=look.p() if look and not unstable else None,
        verdict=verdict,
        sentence=late_or_early(arm.label or "", look, verdict),
    )


def placement(judge: Judge, board: Leaderboard) -> Placement:
    rows = [_late_minus_early(*pair, comparison) for pair, comparison in judge.placements]
    depth = [
        SiteEffect(site=row.sites[0], **row.model_dump(include=set(Effect.model_fields)))
        for row in board.rows
        if row.role == "activation" and row.sites and len(row.sites) == 1
    ]
    depth.sort(key=lambda effect: (effect.label, effect.site))
    return Placement(provisional=board.provisional, metric=board.metric, units=board.units, rows=rows, depth=depth)

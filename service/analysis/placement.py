"""Where in the network each activation belongs."""

from collections.abc import Sequence

from pydantic import BaseModel

from actune.units import Units
from search_spaces.evidence import Evidence
from search_spaces.statistics import holm, verdict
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


def placement(arms: Sequence[Evidence], board: Leaderboard) -> Placement:
    placed = {
        (e.entrant.arm.label or "", e.entrant.arm.placement): e for e in arms if e.entrant.arm.role == "activation"
    }
    pairs = {
        label: (late, placed[label, "early"])
        for (label, where), late in placed.items()
        if where == "late" and (label, "early") in placed
    }
    found = {label: late.against(early) for label, (late, early) in pairs.items()}
    unstable = {label for label, pair in pairs.items() if any(side.unstable for side in pair)}
    corrected = holm([None if label in unstable or d is None else d.p for label, d in found.items()])
    rows = []
    for (label, d), p in zip(found.items(), corrected, strict=True):
        judged = "unstable" if label in unstable else verdict(d, p, board.units)
        rows.append(
            LateMinusEarly(
                activation=pairs[label][0].entrant.arm.activation,
                label=label,
                delta=d.delta if d else None,
                delta_low=d.low if d else None,
                delta_high=d.high if d else None,
                p_value=p,
                verdict=judged,
                sentence=late_or_early(label, d, judged, board.units),
            )
        )
    depth = [
        SiteEffect(site=row.sites[0], **row.model_dump(include=set(Effect.model_fields)))
        for row in board.rows
        if row.role == "activation" and row.sites and len(row.sites) == 1
    ]
    depth.sort(key=lambda effect: (effect.label, effect.site))
    return Placement(provisional=board.provisional, metric=board.metric, units=board.units, rows=rows, depth=depth)

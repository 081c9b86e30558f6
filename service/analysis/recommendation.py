"""What to do, in one arm and one sentence."""

from actune.units import duration
from search_spaces.comparison import Look
from search_spaces.evidence import Evidence
from search_spaces.judge import Judge
from service.analysis import sentences
from service.analysis.rows import Recommendation, Row

_MOST_NAMED = 3


def _named(arms: list[str]) -> str:
    shown = [*arms[:_MOST_NAMED], f"{len(arms) - _MOST_NAMED} more"] if arms[_MOST_NAMED + 1 :] else arms
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))


def _time_ratio(row: Row, baseline: Row) -> float | None:
    return row.train_seconds / baseline.train_seconds if row.train_seconds and baseline.train_seconds else None


def _cost(row: Row, baseline: Row) -> str:
    extra, ratio = (row.parameters or 0) - (baseline.parameters or 0), _time_ratio(row, baseline)
    parameters = f"{abs(extra):,} {'more' if extra > 0 else 'fewer'}" if extra else "no more"
    return f"It has {parameters} parameters" + (f", and takes {ratio:.2f} times as long to train." if ratio else ".")


def _for_a_winner(judge: Judge, winner: Evidence, rows: dict[str, Row]) -> list[str]:
    look, baseline = judge.against_baseline[winner.name].look, rows["baseline"]
    assert look is not None
    said = [f"{winner.name} beat the baseline, {baseline.activation} ({sentences.size(look)})."]
    said.append(_cost(rows[winner.name], baseline))
    if tied := [arm.name for arm in judge.tied if arm is not winner]:
        said.append(f"{_named(tied)} could not be told apart from it, but cost no less.")
    return said


def _for_the_baseline(judge: Judge, own: str) -> list[str]:
    if all(judge.verdict(arm) in ("worse", "unstable") for arm in judge.others):
        return [f"Keep {own}: nothing tried did as well."]
    margin = sentences.amount(judge.margin or 0, judge.design.metric)
    what = "no activation" if any(arm.entrant.arm.role == "reference" for arm in judge.others) else "nothing"
    return [f"Keep {own}: {what} tried gains as much as {margin}."]


def _nothing_compared(judge: Judge, provisional: bool) -> str:
    if not provisional and (unstable := [arm.name for arm in judge.arms if arm.unstable]):
        which = "every arm" if len(unstable) == len(judge.arms) else ", ".join(unstable)
        return f"Nothing can be compared, because {which} diverged: try a lower learning rate."
    return "No arm has been compared with the baseline" + (" yet." if provisional else ".")


def _still_needed(judge: Judge, rows: dict[str, Row], pace: float) -> tuple[int | None, float | None]:
    """The seeds, and the seconds, that would settle every arm that may yet gain the margin."""
    totals = {}
    for arm in judge.undecided:
        look = judge.against_baseline[arm.name].look
        if not (needed := look and judge.runs_to_settle(look, or_rule_out=True)):
            return None, None
        totals[arm.name] = needed
    if not totals:
        return None, None
    most = totals["baseline"] = max(totals.values())
    seconds = sum(max(0, total - rows[arm].runs) * (rows[arm].train_seconds or 0) for arm, total in totals.items())
    return most, pace * seconds


def _unsettled(judge: Judge, own: str, seeds: int | None, seconds: float | None) -> list[str]:
    looks: dict[str, Look | None] = {arm.name: judge.against_baseline[arm.name].look for arm in judge.undecided}
    said = [f"Not settled: nothing was shown to beat {own}, but {_named(list(looks))} may."]
    if seeds and seconds is not None:
        return [*said, f"About {seeds} seeds would settle it, in {duration(seconds)} more."]
    if not all(looks.values()):
        return [*said, "Not every arm has been run."]
    stuck = max(filter(None, looks.values()), key=lambda look: look.most_gain)
    if stuck.reach is None:
        return [*said, sentences.advice(stuck, None)]
    if stuck.most_gain < stuck.units.span:
        said.append(f"None gains more than {sentences.amount(stuck.most_gain, stuck.units)}.")
    return [*said, sentences.obstacle(stuck)]


def recommendation(judge: Judge, all_rows: list[Row], provisional: bool, pace: float) -> Recommendation:
    """`pace` is the study's seconds for each second of training."""
    rows = {row.arm: row for row in all_rows}
    baseline, chosen = rows["baseline"], judge.recommended
    if not any(comparison.look for comparison in judge.against_baseline.values()):
        return Recommendation(arm=None, reason=_nothing_compared(judge, provisional))
    if chosen is None:
        seeds, seconds = _still_needed(judge, rows, pace)
        if provisional:
            return Recommendation(arm=None, reason=f"So far, no arm was shown to beat {baseline.activation}.")
        reason = " ".join(_unsettled(judge, baseline.activation, seeds, seconds))
        return Recommendation(arm=None, reason=reason, seeds_needed=seeds, seconds_needed=seconds)

    keeps = chosen is judge.baseline
    said = _for_the_baseline(judge, baseline.activation) if keeps else _for_a_winner(judge, chosen, rows)
    if models := [row.arm for row in all_rows if row.role == "reference" and row.verdict == "better"]:
        said.append(f"Among the other models, {_named(models)} beat the baseline.")
    if provisional:
        return Recommendation(arm=None, reason=f"So far: {said[0]}")
    row = rows[chosen.name]
    return Recommendation(
        **row.model_dump(include={"arm", "delta", "delta_low", "delta_high", "adapt", "trial"}),
        reason=" ".join(said),
        time_ratio=_time_ratio(row, baseline),
        extra_parameters=(row.parameters or 0) - (baseline.parameters or 0),
    )

"""The leaderboard's rows: each arm against the baseline."""

import statistics
from typing import Any

import numpy as np

from actune.placement import select
from search_spaces import ranges
from search_spaces.comparison import Look
from search_spaces.design import Design
from search_spaces.evidence import Evidence
from search_spaces.judge import Judge
from search_spaces.metrics import Metric
from search_spaces.trials import TrialState
from service.analysis import nearest, sentences
from service.analysis.adapt_lines import adapt_lines
from service.analysis.rows import Learning, Row

_BARELY_MOVED = 0.02
_PLACES = {"better": 0, "baseline": 1, "equivalent": 2, "inconclusive": 2, "worse": 3, "unstable": 4}


def _last(evidence: Evidence, curve: str) -> float | None:
    values = [trial.curves[curve][-1] for trial in evidence.completed.values() if curve in trial.curves]
    return statistics.fmean(values) if values else None


def _epochs_to(evidence: Evidence, baseline: Evidence, metric: Metric) -> int | None:
    if not evidence.completed or not baseline.completed:
        return None
    own, target = (side.curve(f"val_{metric.name}").mean(0) for side in (evidence, baseline))
    reached = np.flatnonzero(metric.gain(1) * (own - target[-1]) >= -1e-12 * abs(target[-1]))
    return int(reached[0]) + 1 if len(reached) else None


def effect(look: Look | None) -> dict[str, Any]:
    return {"delta": look and look.found.delta, "delta_low": look and look.low, "delta_high": look and look.high}


def _edges(design: Design, evidence: Evidence) -> list[str]:
    """Tuned settings whose winner lies at the edge of what was tried."""
    if not (params := evidence.entrant.params):
        return []
    spans, tried = design.space(evidence.entrant.arm, params), [trial.params for trial in evidence.tuning.trials]

    def at_edge(name: str) -> bool:
        if "rung" not in spans[name]:
            return ranges.at_edge(spans[name], params[name])
        values = [other[name] for other in tried if name in other]
        return len(set(values)) > 1 and params[name] in (min(values), max(values))

    return list(filter(at_edge, spans))


def _notes(row: Row, evidence: Evidence, look: Look | None) -> list[str]:
    notes = [sentences.advice(look, row.seeds_needed)] if look and row.verdict == "inconclusive" else []
    if evidence.is_lost:
        notes.append("No tune trial survived, so it was not confirmed.")
    if row.diverged:
        notes.append(f"{row.diverged} of its runs diverged.")
    if row.failed:
        notes.append(f"{row.failed} of its runs failed, and are left out.")
    if row.barely_moved:
        notes.append("Its shapes barely moved, so this result describes their start and not adaptation.")
    notes += nearest.note(row.nearest)
    if row.at_edge:
        notes.append(f"Tuning chose {', '.join(row.at_edge)} at the edge of the range.")
    return notes


def _row(judge: Judge, evidence: Evidence) -> Row:
    design, baseline, arm = judge.design, judge.baseline, evidence.entrant.arm
    metric, runs = design.metric, list(evidence.completed.values())
    look = None if evidence is baseline else judge.against_baseline[arm.name].look
    verdict: Any = judge.verdict(evidence)
    movement, count = evidence.mean("movement"), runs[0].result["site_count"] if runs else 0
    kept = evidence.completed.get(design.confirm_seeds[0])
    measured = effect(look)
    measured["delta"] = 0.0 if evidence is baseline and runs else measured["delta"]
    row = Row(
        arm=arm.name,
        role=arm.role,
        activation=arm.activation,
        label=arm.label or arm.name,
        family=arm.family,
        placement=arm.placement,
        sites=select(arm.placement, count) if count else arm.sites,
        params=evidence.entrant.params,
        runs=len(runs),
        diverged=evidence.count(TrialState.DIVERGED),
        failed=evidence.count(TrialState.FAILED),
        val_score=_last(evidence, f"val_{metric.name}"),
        test_score=evidence.mean(f"test_{metric.name}"),
        test_scores={name: evidence.mean(f"test_{name}") or 0 for run in runs[:1] for name in run.test_scores},
        val_accuracy=_last(evidence, "val_accuracy"),
        test_accuracy=evidence.mean("test_accuracy"),
        test_loss=evidence.mean("test_loss"),
        top5_accuracy=evidence.mean("test_top5_accuracy"),
        balanced_accuracy=evidence.mean("test_balanced_accuracy"),
        paired_runs=len(look.seeds) if look else None,
        baseline_score=baseline.mean(f"test_{metric.name}", look.seeds) if look else None,
        **measured,
        p_value=look.p() if look and not evidence.unstable else None,
        verdict=verdict,
        provisional=False,
        seeds_needed=judge.runs_to_settle(look) if look and verdict == "inconclusive" else None,
        parameters=evidence.parameters,
        train_seconds=evidence.train_seconds,
        latency_ms=statistics.median(trial.result["latency_ms"] for trial in runs) if runs else None,
        epochs_to_baseline=_epochs_to(evidence, baseline, metric),
        movement=movement,
        barely_moved=movement is not None and movement < _BARELY_MOVED,
        at_edge=_edges(design, evidence),
        notes=[],
        trial=kept.id if kept else None,
        adapt=adapt_lines(design, evidence),
        nearest=nearest.nearest(evidence),
    )
    row.adapt_fixed = nearest.fixed_line(design, evidence, row.nearest)
    row.notes = _notes(row, evidence, look)
    return row


def _in_order(judge: Judge) -> list[Evidence]:
    """What to use comes first: the recommended arm or, while there is none, the baseline."""
    metric, first = judge.design.metric, judge.recommended or judge.baseline

    def as_first_released(arm: Evidence) -> tuple[Any, ...]:
        score = _last(arm, f"val_{metric.name}")
        return arm.unstable, score is None, -round(score or 0, 12)

    def by_verdict(arm: Evidence) -> tuple[Any, ...]:
        return arm is not first or not arm.completed, _PLACES[judge.verdict(arm)], -judge.gain(arm)

    return sorted(judge.arms, key=as_first_released if judge.design.first_rules else by_verdict)


def rows(judge: Judge, provisional: bool) -> list[Row]:
    found = [_row(judge, arm) for arm in _in_order(judge)]
    for rank, row in enumerate(found, 1):
        row.rank, row.provisional = rank, provisional
    return found


def learning(judge: Judge) -> list[Learning]:
    found = []
    for (learned, frozen), comparison in judge.learning:
        verdict = "unstable" if frozen.unstable else comparison.verdict
        sentence = sentences.learning_or_shape(learned.name, comparison.look, verdict)
        adapt = adapt_lines(judge.design, frozen)
        found.append(
            Learning(arm=learned.name, **effect(comparison.look), verdict=verdict, sentence=sentence, adapt=adapt)
        )
    return found

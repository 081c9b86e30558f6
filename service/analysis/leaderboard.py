"""The leaderboard: each arm against the baseline."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from actune.placement import select
from search_spaces import ranges
from search_spaces.evidence import Evidence
from search_spaces.metrics import Metric
from search_spaces.plan import Plan
from search_spaces.statistics import Difference, holm, seeds_to_settle, verdict
from service.analysis.rows import Leaderboard, Row
from service.analysis.sentences import conclusion

_BARELY_MOVED = 0.02


def _mean(evidence: Evidence, name: str, average: Any = statistics.fmean) -> Any:
    values = [trial.result[name] for trial in evidence.completed.values() if trial.result.get(name) is not None]
    return average(values) if values else None


def _last(evidence: Evidence, curve: str) -> float | None:
    values = [trial.curves[curve][-1] for trial in evidence.completed.values() if curve in trial.curves]
    return statistics.fmean(values) if values else None


def _epochs_to(evidence: Evidence, baseline: Evidence, metric: Metric) -> int | None:
    if not evidence.completed or not baseline.completed:
        return None
    own, target = (side.curve(f"val_{metric.name}").mean(0) for side in (evidence, baseline))
    reached = np.flatnonzero(metric.gain(1) * (own - target[-1]) >= -1e-12 * abs(target[-1]))
    return int(reached[0]) + 1 if len(reached) else None


def _adapt_line(plan: Plan, evidence: Evidence) -> str | None:
    if evidence.entrant.params is None:
        return None
    lines = []
    for change in plan.design.configure(evidence.entrant.arm, evidence.entrant.params)[0]["changes"]:
        choice = change["activation"]
        defaults = plan.design.defaults.get(choice["name"], {})
        settings = {key: value for key, value in choice.items() if key == "name" or value != defaults.get(key)}
        activation = choice["name"] if len(settings) == 1 else settings
        lines.append(
            f"model = actune.adapt(model, example, activation={activation!r}, placement={change['placement']!r})"
        )
    return "\n".join(lines) or None


def _advice(found: Difference, needed: int | None, examples: int) -> str:
    if examples < 2:
        return "The test split has a single example, which gives no interval: more data is needed."
    if found.p is None:
        return "One seed gives no interval: run at least three."
    if not found.seed_variance and not found.delta:
        return "It answered every test example as the baseline did."
    if needed:
        return f"About {needed} seeds in all would settle it."
    return "The test set is too small to settle a difference of this size, however many seeds are run."


def _row(
    plan: Plan, evidence: Evidence, baseline: Evidence, found: Difference | None, p: float | None, family: int
) -> Row:
    arm, params, runs = evidence.entrant.arm, evidence.entrant.params, list(evidence.completed.values())
    metric = plan.design.metric
    judged: Any = "baseline" if evidence is baseline else verdict(found, p, metric)
    judged = "unstable" if evidence.unstable else judged
    needed = seeds_to_settle(found, family) if judged == "inconclusive" and found and found.p is not None else None
    movement = _mean(evidence, "movement")
    barely_moved = movement is not None and movement < _BARELY_MOVED
    edges = (
        [k for k, span in plan.design.space(arm, params).items() if ranges.at_edge(span, params[k])] if params else []
    )
    notes = {
        _advice(found, needed, evidence.examples) if found else "": judged == "inconclusive" and found is not None,
        "No tune trial survived, so it was not confirmed.": evidence.entrant.settled and params is None,
        f"{evidence.diverged} of its runs diverged.": evidence.unstable,
        f"{evidence.failed} of its runs failed, and are left out.": evidence.failed,
        "Its shapes barely moved, so this result describes their start and not adaptation.": barely_moved,
        f"Tuning chose {', '.join(edges)} at the edge of the range.": edges,
    }
    count = runs[0].result["site_count"] if runs else 0
    kept = evidence.completed.get(plan.design.confirm_seeds[0])
    return Row(
        arm=arm.name,
        role=arm.role,
        activation=arm.activation,
        label=arm.label or arm.name,
        family=arm.family,
        placement=arm.placement,
        sites=select(arm.placement, count) if count else arm.sites,
        params=params,
        runs=len(runs),
        diverged=evidence.diverged,
        failed=evidence.failed,
        val_score=_last(evidence, f"val_{metric.name}"),
        test_score=_mean(evidence, f"test_{metric.name}"),
        test_scores={name: _mean(evidence, f"test_{name}") for run in runs[:1] for name in run.test_scores},
        val_accuracy=_last(evidence, "val_accuracy"),
        test_accuracy=_mean(evidence, "test_accuracy"),
        test_loss=_mean(evidence, "test_loss"),
        top5_accuracy=_mean(evidence, "test_top5_accuracy"),
        balanced_accuracy=_mean(evidence, "test_balanced_accuracy"),
        delta=found.delta if found else 0.0 if evidence is baseline and runs else None,
        delta_low=found.low if found else None,
        delta_high=found.high if found else None,
        p_value=p,
        verdict=judged,
        provisional=False,
        seeds_needed=needed,
        parameters=_mean(evidence, "parameters", max),
        train_seconds=statistics.median(trial.train_seconds or 0 for trial in runs) if runs else None,
        latency_ms=_mean(evidence, "latency_ms", statistics.median),
        epochs_to_baseline=_epochs_to(evidence, baseline, metric),
        movement=movement,
        barely_moved=barely_moved,
        at_edge=edges,
        notes=[note for note, applies in notes.items() if applies],
        trial=kept.id if kept else None,
        adapt=_adapt_line(plan, evidence),
    )


def _notes(plan: Plan, baseline: Evidence, extensions: Sequence[dict[str, Any]]) -> list[str]:
    notes = [
        f"{what} after results had been seen, so p-values understate the chance of a false verdict."
        for key, what in (
            ("seeds", "Seeds were added"),
            ("arms", "Arms were added"),
            ("trials_per_arm", "Tune trials were added"),
        )
        if any(key in extension["added"] and extension["results_seen"] for extension in extensions)
    ]
    if baseline.unstable:
        notes.append("The baseline diverged in some runs, so comparisons use only the seeds that it survived.")
    if any(plan.budgets.values()):
        notes.append("Intervals hold for the chosen hyperparameters; they do not cover the luck of tuning.")
    return notes


def _place(row: Row, metric: Metric) -> tuple[bool, bool, float]:
    score = float(f"{row.val_score or 0:.12g}")  # so that rounding breaks no tie
    return row.verdict == "unstable", row.val_score is None, -metric.gain(score)


def leaderboard(
    plan: Plan, arms: Sequence[Evidence], name: str, state: str, extensions: Sequence[dict[str, Any]]
) -> Leaderboard:
    baseline, *others = arms
    found = [evidence.against(baseline) for evidence in others]
    # Finalists that the search has yet to name count towards the correction too.
    unnamed = plan.design.top if plan.design.top and not any(e.entrant.arm.role == "finalist" for e in others) else 0
    tested = [None if e.unstable or d is None else d.p for e, d in zip(others, found, strict=True)] + [None] * unnamed
    rows = [
        _row(plan, evidence, baseline, difference, p, len(tested))
        for evidence, difference, p in zip(arms, [None, *found], [None, *holm(tested)], strict=False)
    ]
    metric = plan.design.metric
    rows.sort(key=lambda row: _place(row, metric))
    counts = plan.progress()
    # An extension that was given up leaves the results from before it, and those may be whole.
    provisional = state != "completed" and not (state == "cancelled" and counts["finished"] >= counts["total"])
    for rank, row in enumerate(rows, 1):
        row.rank, row.provisional = rank, provisional
    return Leaderboard(
        study=plan.study,
        name=name,
        state=state,
        task=plan.design.task,
        metric=metric.name,
        units=metric.units,
        provisional=provisional,
        seeds=plan.design.seeds,
        test_examples=baseline.examples or None,
        seeds_added_after_results=any("seeds" in e["added"] and e["results_seen"] for e in extensions),
        conclusion=conclusion(rows, provisional, metric),
        notes=_notes(plan, baseline, extensions),
        rows=rows,
    )

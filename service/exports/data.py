"""Trials and curves as Parquet, and the winning model. Provenance is in each file's `actune` metadata."""

import io
import json
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from actune.errors import NotFound
from service.analysis.report import Report
from service.documents import TrialSummary, trial_summary
from service.studies import Studies

_NESTED = ("params", "test_scores")  # each key has a column


def _parquet(columns: dict[str, list[Any]], report: Report) -> bytes:
    file = io.BytesIO()
    parquet.write_table(pa.table(columns, metadata={"actune": json.dumps(report.provenance)}), file)
    return file.getvalue()


def trials(_: Studies, report: Report) -> bytes:
    rows = [trial_summary(trial, report.plan.design.metric).model_dump(mode="json") for trial in report.trials]
    columns = {name: [row[name] for row in rows] for name in TrialSummary.model_fields if name not in _NESTED}
    for name in sorted({name for row in rows for name in row["test_scores"]}):
        columns[f"test_scores.{name}"] = [row["test_scores"].get(name) for row in rows]
    for name in sorted({name for row in rows for name in row["params"]}):
        values = [row["params"].get(name) for row in rows]
        mixed = len({type(value) for value in values if value is not None}) > 1  # two activations share the name
        columns[f"params.{name}"] = [json.dumps(v) if mixed and v is not None else v for v in values]
    return _parquet(columns, report)


def curves(_: Studies, report: Report) -> bytes:
    points = [(trial, epoch) for trial in report.trials for epoch in range(trial.epochs)]
    columns = {name: [getattr(trial, name) for trial, _ in points] for name in ("id", "arm", "stage", "seed")}
    columns["epoch"] = [epoch + 1 for _, epoch in points]
    usual = ["train_loss", "val_loss", f"val_{report.plan.design.metric.name}"]
    for name in dict.fromkeys([*usual, *(name for trial in report.trials for name in trial.curves)]):
        columns[name] = [trial.curves[name][epoch] for trial, epoch in points]
    return _parquet(columns, report)


def winner(studies: Studies, report: Report) -> bytes:
    if (trial := report.leaderboard.rows[0].trial) is None:
        raise NotFound("the leaderboard's first row has no trained model")
    return studies.model(trial)

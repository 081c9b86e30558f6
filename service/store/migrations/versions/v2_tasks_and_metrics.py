"""Studies name their task and metric, and trials their fold. Until now, every study was judged by accuracy.

Studies also gain their logs, and the columns by which they are listed and searched.
"""

from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from service.store.keywords import keywords

revision = "2"
down_revision = "1"

_ACCURACY = {"name": "accuracy", "label": "accuracy", "direction": "higher", "percent": True, "unit": "points"}
_TRAINING = {"steps": None, "beta2": 0.999, "warmup_steps": 0, "final_lr_share": 0.0, "gradient_clip": None}
_ROWS_AT_ONCE = 500

Document = dict[str, Any]


def _table(name: str, key: str, *documents: str) -> sa.TableClause:
    return sa.table(name, sa.column(key, sa.Text), *(sa.column(document, sa.JSON) for document in documents))


def _pages(table: sa.TableClause, *conditions: Any) -> Iterator[list[Document]]:
    key, last = table.c[0], ""
    query = sa.select(table).where(*conditions).order_by(key).limit(_ROWS_AT_ONCE)
    while rows := [dict(row) for row in op.get_bind().execute(query.where(key > last)).mappings()]:
        last = rows[-1][key.name]
        yield rows


def _rewrite(table: sa.TableClause, change: Callable[[Document], None], *conditions: Any) -> None:
    """`change` alters one row in place. The table's first column is its key."""
    key = table.c[0]
    for rows in _pages(table, *conditions):
        for row in rows:
            change(row)
            row["row_key"] = row.pop(key.name)
        op.get_bind().execute(table.update().where(key == sa.bindparam("row_key")), rows)


def _converters(numerics: Document) -> list[str]:
    winograd = ["winograd"] if numerics.pop("winograd", False) else []
    on_cpu = ["channels_last", "fused_layers", *winograd, "dense_stack"]
    return on_cpu if numerics["device"] == "cpu" else ["channels_last", "cuda_graph"]


def _upgrade_trials(study: str, examples: int) -> None:
    def upgrade_trial(row: Document) -> None:
        if "test_correct" in row["result"]:
            row["result"]["examples"] = {"kind": "bits", "count": examples, "data": row["result"].pop("test_correct")}

    of_study = sa.column("study_id") == study, sa.column("stage") == "confirm"
    _rewrite(_table("trials", "id", "result"), upgrade_trial, *of_study)


def _upgrade_study(row: Document) -> None:
    design, execution = row["design"], row["execution"]
    design |= {"format": 2, "task": "classification", "metric": _ACCURACY | {"best": 1, "worst": 0}}
    design |= {"outputs": design.pop("classes"), "first_rules": True, "training": _TRAINING | design["training"]}
    design["least_seeds"] = design["seeds"]
    row["spec"] |= {"task": "classification", "metric": "accuracy", "folds": 1}
    row["sources"]["reading"] = {"task": "classification", "first_rules": True}
    if execution:
        execution["numerics"]["converters"] = _converters(execution["numerics"])
        execution["data"]["outputs"] = len(execution["data"]["classes"])
        _upgrade_trials(row["id"], execution["data"]["sizes"]["test"])


def _upgrade_learned(row: Document) -> None:
    regions = row["summary"].pop("regions", None)
    row["summary"]["picture"] = regions and {"kind": "regions", **regions}


def _label_study(row: Document) -> None:
    data = row["sources"]["dataset"]
    row["dataset"], row["model"] = data.get("path", data["name"]), row["design"]["arms"][0]["model"]["name"]
    row["keywords"] = keywords(row["name"], data["name"], row["dataset"], row["model"])
    row["paths"] = [data["path"]] if "path" in data else []


def _add_labels() -> None:
    texts = ("dataset", "model", "keywords")
    for name in texts:
        op.add_column("studies", sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.add_column("studies", sa.Column("paths", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("studies", sa.Column("recommendation", sa.JSON))
    op.add_column("studies", sa.Column("leaderboard", sa.Text))
    studies = _table("studies", "id", "design", "sources", "paths")
    for name in ("name", *texts):
        studies.append_column(sa.column(name, sa.Text))
    _rewrite(studies, _label_study)


def _add_logs() -> None:
    op.create_table(
        "logs",
        sa.Column("study_id", sa.Text, sa.ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("attempt", sa.Integer, primary_key=True),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
    )


def upgrade() -> None:
    _add_labels()
    _add_logs()
    op.add_column("trials", sa.Column("fold", sa.Integer, nullable=False, server_default="0"))
    _rewrite(_table("studies", "id", "spec", "design", "sources", "execution"), _upgrade_study)
    _rewrite(_table("learned", "trial_id", "summary"), _upgrade_learned)

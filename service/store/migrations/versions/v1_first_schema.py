"""Studies, trials, what trials learned, and tokens."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _columns(kind: Any, names: str, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def upgrade() -> None:
    op.create_table(
        "studies",
        sa.Column("sequence", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        *_columns(sa.Text, "name state submitted_by request_digest"),
        *_columns(sa.Text, "reason idempotency_key owner cluster job", nullable=True),
        *_columns(sa.Integer, "priority version attempt wanted slots"),
        *_columns(sa.Double, "created_at lease_until"),
        *_columns(sa.Double, "started_at finished_at", nullable=True),
        *_columns(sa.JSON, "progress resources spec design sources execution extensions"),
        sa.UniqueConstraint("submitted_by", "idempotency_key"),
    )
    op.create_index("studies_by_state", "studies", ["state"])
    op.create_table(
        "trials",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("study_id", sa.Text, sa.ForeignKey("studies.id", ondelete="CASCADE"), nullable=False),
        *_columns(sa.Integer, "number crashes"),
        *_columns(sa.Text, "arm stage state"),
        *_columns(sa.BigInteger, "seed"),
        *_columns(sa.Text, "failure error", nullable=True),
        *_columns(sa.Double, "train_seconds", nullable=True),
        *_columns(sa.JSON, "params curves result"),
        sa.UniqueConstraint("study_id", "number"),
    )
    op.create_table(
        "learned",
        sa.Column("trial_id", sa.Text, sa.ForeignKey("trials.id", ondelete="CASCADE"), primary_key=True),
        *_columns(sa.JSON, "summary"),
    )
    op.create_table(
        "tokens",
        sa.Column("digest", sa.Text, primary_key=True),
        *_columns(sa.Text, "name kind"),
        *_columns(sa.Boolean, "read_only"),
        *_columns(sa.Double, "created_at"),
        *_columns(sa.Double, "expires_at", nullable=True),
    )

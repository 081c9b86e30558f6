"""The schema. A change here needs a migration in migrations/versions."""

from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {dict[str, Any]: JSON, list[Any]: JSON, str: Text, float: Double}


class Study(Base):
    __tablename__ = "studies"
    __table_args__ = (Index("studies_by_state", "state"), UniqueConstraint("submitted_by", "idempotency_key"))

    sequence: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    state: Mapped[str]
    reason: Mapped[str | None]
    priority: Mapped[int]
    submitted_by: Mapped[str]
    idempotency_key: Mapped[str | None]
    request_digest: Mapped[str]
    created_at: Mapped[float]
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]
    progress: Mapped[dict[str, Any]]
    resources: Mapped[dict[str, Any]]  # for each trial; what the spec left open is filled at the first start
    version: Mapped[int] = mapped_column(default=0)  # rises whenever a conclusion could change

    # So that a list, a search or a look for a file's users need not read the large columns.
    dataset: Mapped[str] = mapped_column(server_default="")  # its path, if it has one, or its name
    model: Mapped[str] = mapped_column(server_default="")
    keywords: Mapped[str] = mapped_column(server_default="")  # `folded`, from the name, the data set and the model
    paths: Mapped[list[Any]] = mapped_column(server_default="[]")  # the files and folders that it reads
    recommendation: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))  # once it has finished

    spec: Mapped[dict[str, Any]] = mapped_column(deferred=True, deferred_group="whole")
    design: Mapped[dict[str, Any]] = mapped_column(deferred=True, deferred_group="whole")
    sources: Mapped[dict[str, Any]] = mapped_column(deferred=True, deferred_group="whole")  # data, plug-ins
    execution: Mapped[dict[str, Any]] = mapped_column(deferred=True, deferred_group="whole", default=dict)
    extensions: Mapped[list[Any]] = mapped_column(deferred=True, deferred_group="whole", default=list)
    leaderboard: Mapped[str | None] = mapped_column(deferred=True)  # as JSON, once it has finished

    # A server holds a study by a lease. Only the driver of the latest attempt may write.
    owner: Mapped[str | None]
    lease_until: Mapped[float] = mapped_column(default=0)
    attempt: Mapped[int] = mapped_column(default=0)
    cluster: Mapped[str | None]
    job: Mapped[str | None]
    wanted: Mapped[int] = mapped_column(default=1)  # trials that could run now
    slots: Mapped[int] = mapped_column(default=0)  # trials that may


class TrialRow(Base):
    __tablename__ = "trials"
    __table_args__ = (UniqueConstraint("study_id", "number"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"))
    number: Mapped[int]
    arm: Mapped[str]
    stage: Mapped[str]
    seed: Mapped[int] = mapped_column(BigInteger)
    params: Mapped[dict[str, Any]]
    fold: Mapped[int] = mapped_column(server_default="0")
    state: Mapped[str]
    crashes: Mapped[int]
    failure: Mapped[str | None]
    error: Mapped[str | None]
    train_seconds: Mapped[float | None]
    curves: Mapped[dict[str, Any]]
    result: Mapped[dict[str, Any]]


class Learned(Base):
    """Apart from `trials`, since it is large and read one trial at a time."""

    __tablename__ = "learned"

    trial_id: Mapped[str] = mapped_column(ForeignKey("trials.id", ondelete="CASCADE"), primary_key=True)
    summary: Mapped[dict[str, Any]]


class Log(Base):
    """What one of a study's Ray Jobs printed."""

    __tablename__ = "logs"

    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True)
    attempt: Mapped[int] = mapped_column(primary_key=True)
    job: Mapped[str]
    text: Mapped[str]


class Token(Base):
    __tablename__ = "tokens"

    digest: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    kind: Mapped[str]  # api, link (works once) or session
    read_only: Mapped[bool]
    created_at: Mapped[float]
    expires_at: Mapped[float | None]

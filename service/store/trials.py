"""Trials, and what they learned."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from actune.errors import NotFound
from actune.options import show
from search_spaces.trials import Trial, TrialState
from service.store.database import Database
from service.store.studies import held
from service.store.tables import Base, Learned, TrialRow

_FIELDS = [field.name for field in dataclasses.fields(Trial)]
_COLUMNS = [getattr(TrialRow, name) for name in _FIELDS]


def _trial(row: Sequence[Any]) -> Trial:
    fields = dict(zip(_FIELDS, row, strict=False))
    fields["state"] = TrialState(fields["state"])
    return Trial(**fields)


class TrialStore:
    def __init__(self, database: Database) -> None:
        self._session = database.session
        self._insert: Any = sqlite.insert if database.is_sqlite else postgresql.insert

    def of(self, study: str, after: int = -1, limit: int | None = None, **equal: str | None) -> list[Trial]:
        """In the order planned. `equal` filters by arm, stage or state."""
        query = select(*_COLUMNS).filter_by(study_id=study, **{k: v for k, v in equal.items() if v is not None})
        with self._session() as session:
            rows = session.execute(query.where(TrialRow.number > after).order_by(TrialRow.number).limit(limit))
            return list(map(_trial, rows))

    def get(self, id: str) -> tuple[str, Trial]:
        """The trial's study, and the trial."""
        with self._session() as session:
            row = (
                session.execute(select(*_COLUMNS, TrialRow.study_id).where(TrialRow.id == id)).first()
                if id.isalnum()
                else None
            )
        if row is None:
            raise NotFound(f"there is no trial {show(id)}")
        return row[-1], _trial(row)

    def learned(self, id: str) -> dict[str, Any] | None:
        with self._session() as session:
            found = session.get(Learned, id)
            return found.summary if found else None

    def _upsert(self, session: Session, table: type[Base], key: str, rows: list[dict[str, Any]]) -> None:
        if rows:
            insert = self._insert(table)
            changes = {name: insert.excluded[name] for name in rows[0] if name != key}
            session.connection().execute(insert.on_conflict_do_update(index_elements=[key], set_=changes), rows)

    def record(
        self, study: str, attempt: int, trials: Sequence[Trial], learned: Mapping[str, Any], **fields: Any
    ) -> int:
        """Write a driver's news in one transaction, or raise Superseded. Returns the study's slots."""
        with self._session(writes=True) as session:
            row = held(session, study, attempt)
            rows = [{"study_id": study, **{name: getattr(trial, name) for name in _FIELDS}} for trial in trials]
            self._upsert(session, TrialRow, "id", rows)
            self._upsert(session, Learned, "trial_id", [{"trial_id": id, "summary": s} for id, s in learned.items()])
            for name, value in fields.items():
                setattr(row, name, value)
            row.version += any(trial.state.is_finished() for trial in trials)
            return row.slots

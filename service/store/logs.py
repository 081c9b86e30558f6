"""What each study's Ray Jobs printed."""

import contextlib

from sqlalchemy import select

from actune.errors import NotFound
from service.store.database import Database
from service.store.studies import find
from service.store.tables import Log


class LogStore:
    def __init__(self, database: Database) -> None:
        self._session = database.session

    def keep(self, study: str, attempt: int, job: str, text: str) -> None:
        """Unless the study has been deleted."""
        with contextlib.suppress(NotFound), self._session(writes=True) as session:
            find(session, study, lock=True)
            session.merge(Log(study_id=study, attempt=attempt, job=job, text=text))

    def of(self, study: str) -> list[Log]:
        """Oldest first."""
        with self._session() as session:
            query = select(Log).where(Log.study_id == find(session, study).id).order_by(Log.attempt)
            return list(session.scalars(query))

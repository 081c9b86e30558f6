"""Studies: their records, their states, and which server holds each."""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import delete, exc, false, func, select, update
from sqlalchemy.orm import Session, undefer_group

from actune.errors import ActuneError, Conflict, NotFound
from actune.options import show
from search_spaces.trials import TrialState
from service.states import ACTIVE, MOVES, StudyState
from service.store.database import Database
from service.store.keywords import folded, keywords_of
from service.store.tables import Study, TrialRow

LEASE_SECONDS = 10.0
_LEAST_OF_AN_ID = 6  # characters: fewer would match by chance


class Superseded(ActuneError):
    """The study was stopped, deleted or handed to another driver."""


class Reader(NamedTuple):
    id: str
    name: str
    state: str
    paths: list[str]


def find(session: Session, id: str, whole: bool = False, lock: bool = False) -> Study:
    query = select(Study).where(Study.id == id).options(*[undefer_group("whole")] * whole)
    study = session.scalar(query.with_for_update() if lock else query) if id.isalnum() else None
    if study is None:
        raise NotFound(f"there is no study {show(id)}")
    return study


def held(session: Session, id: str, attempt: int) -> Study:
    """The study, locked, if `attempt` is still its latest."""
    try:
        study = find(session, id, lock=True)
    except NotFound:
        raise Superseded(f"study {id} was deleted") from None
    if study.attempt != attempt:
        raise Superseded(f"attempt {attempt} at study {id} has been superseded")
    return study


def _restate(session: Session, id: str, old: Collection[TrialState], new: TrialState, **values: Any) -> None:
    session.execute(
        update(TrialRow).where(TrialRow.study_id == id, TrialRow.state.in_(old)).values(state=new, **values)
    )


def _fence(session: Session, study: Study) -> None:
    study.attempt += 1
    study.progress = {**study.progress, "running": 0, "phase": None, "seconds_left": None}
    _restate(session, study.id, [TrialState.RUNNING], TrialState.PENDING)


def _outdate(study: Study) -> None:
    study.recommendation = study.leaderboard = None
    study.version += 1


def _move(session: Session, study: Study, move: str, reason: str | None) -> None:
    starts, end = MOVES[move]
    if study.state not in starts:
        raise Conflict(f"cannot {move} a study that is {study.state}")
    if move == "resume" and study.state == StudyState.FAILED:
        # Whatever stopped it may have been mended, so its failed trials and its time limit start afresh.
        _restate(session, study.id, [TrialState.FAILED], TrialState.PENDING, crashes=0, failure=None, error=None)
        finished = study.progress["finished"] - study.progress["failed"]
        study.progress = {**study.progress, "seconds": 0, "failed": 0, "finished": finished}
    if move == "start":
        study.started_at = study.started_at or time.time()
    else:
        _fence(session, study)
        study.owner, study.cluster, study.lease_until, study.slots = None, None, 0, 0
        if end.is_finished():
            _restate(session, study.id, [TrialState.PENDING], TrialState.CANCELLED)
        else:
            _restate(session, study.id, [TrialState.CANCELLED], TrialState.PENDING)
    study.state, study.reason = end, reason and reason.replace("\0", "")
    study.finished_at = time.time() if end.is_finished() else None
    _outdate(study)


class StudyStore:
    def __init__(self, database: Database) -> None:
        self._session = database.session

    def add(self, **fields: Any) -> Study | None:
        """None if its idempotency key has been used meanwhile."""
        study = Study(state=StudyState.QUEUED, created_at=time.time(), **fields)
        study.keywords = keywords_of(study)
        try:
            with self._session(writes=True) as session:
                session.add(study)
        except exc.IntegrityError:
            return None
        return self.get(study.id, whole=True)

    def get(self, id: str, whole: bool = False) -> Study:
        """With `whole`, its large columns are loaded too."""
        with self._session() as session:
            return find(session, id, whole)

    def with_key(self, submitted_by: str, key: str) -> Study | None:
        query = select(Study).where(Study.submitted_by == submitted_by, Study.idempotency_key == key)
        with self._session() as session:
            return session.scalar(query.options(undefer_group("whole")))

    def page(self, before: int | None, limit: int, state: str | None, search: str = "") -> list[Study]:
        """Newest first. Each word of `search` must be in a study's name, data set, model, state or id."""
        query = select(Study).order_by(Study.sequence.desc()).limit(limit)
        query = query if before is None else query.where(Study.sequence < before)
        searched = Study.keywords + " " + Study.state
        for word in folded(search).split():
            is_id = Study.id.startswith(word, autoescape=True) if len(word) >= _LEAST_OF_AN_ID else false()
            query = query.where(searched.contains(word, autoescape=True) | is_id)
        with self._session() as session:
            return list(session.scalars(query.where(Study.state == state) if state else query))

    def active(self) -> list[Study]:
        """Queued and running studies, in the order in which they are served."""
        query = select(Study).where(Study.state.in_(ACTIVE)).order_by(Study.priority.desc(), Study.sequence)
        with self._session() as session:
            return list(session.scalars(query))

    def queue(self) -> list[str]:
        query = select(Study.id).where(Study.state == StudyState.QUEUED).order_by(Study.priority.desc(), Study.sequence)
        with self._session() as session:
            return list(session.scalars(query))

    def counts(self) -> dict[str, int]:
        with self._session() as session:
            found = dict(session.execute(select(Study.state, func.count()).group_by(Study.state)).all())
        return {state: found.get(state, 0) for state in StudyState}

    def move(self, id: str, move: str, reason: str | None = None, attempt: int | None = None, **fields: Any) -> None:
        """Change a study's state, and `fields` with it. With `attempt`, only if that is still the latest."""
        with self._session(writes=True) as session:
            study = find(session, id, lock=True) if attempt is None else held(session, id, attempt)
            _move(session, study, move, reason)
            for name, value in fields.items():
                setattr(study, name, value)

    def rename(self, id: str, name: str) -> None:
        with self._session(writes=True) as session:
            study = find(session, id, whole=True, lock=True)
            study.name, study.spec = name, study.spec | {"name": name}
            study.keywords = keywords_of(study)
            _outdate(study)  # its leaderboard bears its name

    def keep_conclusions(self, id: str, version: int, recommendation: dict[str, Any], leaderboard: str) -> None:
        """Unless the study has changed since that `version`."""
        unchanged = update(Study).where(Study.id == id, Study.version == version)
        with self._session(writes=True) as session:
            session.execute(unchanged.values(recommendation=recommendation, leaderboard=leaderboard))

    def leaderboard(self, id: str) -> str | None:
        """As JSON, if one is kept."""
        with self._session() as session:
            return session.scalar(select(Study.leaderboard).where(Study.id == id))

    def readers(self) -> list[Reader]:
        """The studies that read files of the user's own, newest first."""
        query = select(Study.id, Study.name, Study.state, Study.paths).order_by(Study.sequence.desc())
        with self._session() as session:
            return [Reader(*row) for row in session.execute(query) if row.paths]

    def delete(self, id: str) -> None:
        with self._session(writes=True) as session:
            session.execute(delete(Study).where(Study.id == find(session, id, lock=True).id))

    def note(self, id: str, attempt: int, **fields: Any) -> None:
        with self._session(writes=True) as session:
            session.execute(update(Study).where(Study.id == id, Study.attempt == attempt).values(**fields))

    def claim(self, id: str, attempt: int, owner: str, **fields: Any) -> bool:
        """Begin attempt `attempt + 1`, unless the study has changed or another server's lease is live."""
        with self._session(writes=True) as session:
            try:
                study = held(session, id, attempt)
            except Superseded:
                return False
            if study.state not in ACTIVE or (study.owner != owner and study.lease_until > time.time()):
                return False
            _fence(session, study)
            for name, value in {"owner": owner, "lease_until": time.time() + LEASE_SECONDS, **fields}.items():
                setattr(study, name, value)
            return True

    def renew(self, owner: str) -> None:
        mine = update(Study).where(Study.state.in_(ACTIVE), Study.owner == owner)
        with self._session(writes=True) as session:
            session.execute(mine.values(lease_until=time.time() + LEASE_SECONDS))

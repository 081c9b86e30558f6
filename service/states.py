"""A study's states, and the moves between them."""

from enum import StrEnum


class StudyState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"

    def is_finished(self) -> bool:
        return self in FINISHED


ACTIVE = (StudyState.QUEUED, StudyState.RUNNING)
FINISHED = (StudyState.COMPLETED, StudyState.FAILED, StudyState.CANCELLED)

# Each move's starting states, and where it leads.
MOVES: dict[str, tuple[tuple[StudyState, ...], StudyState]] = {
    "start": (ACTIVE, StudyState.RUNNING),
    "wait": (ACTIVE, StudyState.QUEUED),
    "complete": (ACTIVE, StudyState.COMPLETED),
    "fail": (ACTIVE, StudyState.FAILED),
    "pause": ((*ACTIVE, StudyState.PAUSED), StudyState.PAUSED),
    "cancel": ((*ACTIVE, StudyState.PAUSED, StudyState.CANCELLED), StudyState.CANCELLED),
    "resume": ((StudyState.PAUSED, StudyState.CANCELLED, StudyState.FAILED), StudyState.QUEUED),
    "extend": (FINISHED, StudyState.QUEUED),
}

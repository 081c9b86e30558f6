"""Copies each Ray Job's log into the store, where it outlives the cluster."""

import contextlib
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from actune.errors import Unavailable
from service.dispatch.cluster import Cluster
from service.store.logs import LogStore

MOST_CHARACTERS = 4_000_000  # of one job: room for a line on each trial of the largest study
_FIRST_CHARACTERS = 100_000
_PAUSE_SECONDS = 3.0
_CHARACTERS_A_SECOND = 50_000  # Ray gives only the whole log, so a long one is copied less often
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass
class _Followed:
    study: str
    job: str
    due: float = 0
    copied: int = 0  # characters, before any were cut


def tidied(text: str) -> str:
    """Without what a terminal would obey, and without the middle of a log that is too long."""
    if (excess := len(text) - MOST_CHARACTERS) > 0:
        start, end = text[:_FIRST_CHARACTERS], text[_FIRST_CHARACTERS + excess :]
        text = f"{start}\n[{excess:,} characters are left out here]\n{end}"
    return _UNPRINTABLE.sub("", text)


class JobLogs:
    def __init__(self, cluster: Cluster, store: LogStore, when_ended: Callable[[str], None]) -> None:
        """`when_ended` is called with a study's id, once a job of it has ended."""
        self._cluster, self._store, self._when_ended = cluster, store, when_ended
        self._followed: dict[str, _Followed] = {}

    def follow(self, study: str, job: str) -> None:
        """Copy its log now, and from time to time until it has ended."""
        self._followed.setdefault(job, _Followed(study, job)).due = 0

    def _copy(self, followed: _Followed) -> None:
        text = self._cluster.log_of(followed.job) or ""
        if len(text) > followed.copied:
            attempt = int(followed.job.rpartition("-")[2])
            self._store.keep(followed.study, attempt, followed.job, tidied(text))
            followed.copied = len(text)

    def copy_due(self) -> None:
        for followed in [each for each in self._followed.copy().values() if each.due <= time.monotonic()]:
            followed.due = time.monotonic() + max(_PAUSE_SECONDS, followed.copied / _CHARACTERS_A_SECOND)
            with contextlib.suppress(Unavailable):  # the queue reports that
                has_ended = self._cluster.ended(followed.job) is not None
                self._copy(followed)
                if has_ended:
                    del self._followed[followed.job]
                    self._when_ended(followed.study)

    def copy_now(self, study: str | None = None) -> None:
        """The logs of one study's jobs, or of all."""
        with contextlib.suppress(Unavailable):
            for followed in self._followed.copy().values():
                if study in (None, followed.study):
                    self._copy(followed)

    def read(self, study: str) -> str:
        self.copy_now(study)
        return "\n".join(f"=== Ray Job {log.job} ===\n{log.text.rstrip()}\n" for log in self._store.of(study))

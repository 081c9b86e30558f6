"""Starts a Ray Job for each study whose turn has come, and starts it again if it dies."""

import contextlib
import logging
import re
import secrets
import shlex
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version

from actune.errors import ActuneError, NotFound, Unavailable
from service.dispatch.cluster import Cluster, Node
from service.dispatch.job_logs import JobLogs
from service.dispatch.shares import Demand, obstacle, resources_for, shares
from service.settings import Settings
from service.states import StudyState
from service.store.studies import LEASE_SECONDS, StudyStore, Superseded
from service.store.tables import Study

REFUSAL = "actune refuses: "  # how a driver that cannot use the store says why
GROWS = "grows"  # tells a driver that its cluster may gain nodes
_TICK_SECONDS = 0.2
_NODES_SECONDS = 2.0
_MOST_FRUITLESS_ATTEMPTS = 5

log = logging.getLogger(__name__)


@dataclass
class _Job:
    name: str
    attempt: int
    cluster: str
    done_before: tuple[int, float]
    checked: float = 0


def _done(study: Study) -> tuple[int, float]:
    return study.progress["finished"], study.progress.get("seconds", 0) // 60


class StudyQueue:
    """Serves every study in the store or, with `only_own`, just those created with this `owner`."""

    def __init__(
        self,
        settings: Settings,
        store: StudyStore,
        cluster: Cluster,
        logs: JobLogs,
        tidy: Callable[[str], None],
        only_own: bool,
    ) -> None:
        self.owner = secrets.token_hex(8)
        self.nodes: list[Node] = []
        self.trouble: str | None = "the Ray cluster is starting"
        self._settings, self._store, self._cluster = settings, store, cluster
        self._logs, self._tidy, self._only_own = logs, tidy, only_own
        self._jobs: dict[str, _Job] = {}
        self._stopping: dict[str, str] = {}  # job names, with their studies
        self._fruitless: Counter[str] = Counter()
        self._nodes_seen = 0.0
        self._closed = threading.Event()
        chores = [
            (self._tick, _TICK_SECONDS),
            (lambda: store.renew(self.owner), LEASE_SECONDS / 5),
            (logs.copy_due, _TICK_SECONDS),
        ]
        self._threads = [threading.Thread(target=self._repeat, args=chore, daemon=True) for chore in chores]
        for thread in self._threads:
            thread.start()

    def _repeat(self, work: Callable[[], None], seconds: float) -> None:
        last = None
        while not self._closed.wait(seconds):
            try:
                work()
                last = None
            except Superseded:
                pass  # a user got there first
            except Exception as error:
                if str(error) != last:
                    log.warning("the queue is waiting: %s", error, exc_info=not isinstance(error, ActuneError))
                last = str(error)

    def _mine(self, study: Study) -> bool:
        return study.owner == self.owner or (not self._only_own and study.lease_until < time.time())

    def _look_at_cluster(self) -> None:
        try:
            self._cluster.keep_alive()
            if self.trouble or time.monotonic() - self._nodes_seen > _NODES_SECONDS:
                self.nodes, self._nodes_seen, self.trouble = self._cluster.nodes(), time.monotonic(), None
        except Unavailable as error:
            self.nodes, self.trouble = [], str(error)
        except ActuneError as error:
            self.nodes, self.trouble = [], str(error)
            log.error("%s", error)
            for study in filter(self._mine, self._store.active() if self._only_own else ()):
                self._store.move(study.id, "fail", str(error), study.attempt)

    def _resources(self, study: Study) -> dict[str, float]:
        return resources_for(study.resources, self.nodes, self._settings.wait_for_gpus and self._cluster.can_grow)

    def _tick(self) -> None:
        self._look_at_cluster()
        studies = self._store.active()
        if self.trouble:
            for study in filter(self._mine, studies):
                self._explain(study, self.trouble)
            return
        if self._reap({study.id: study for study in studies}):
            return
        sharing = [
            s for s in studies if self._mine(s) or (s.cluster == self._cluster.id and s.lease_until > time.time())
        ]
        demands = {s.id: Demand(s.id, s.priority, wanted=max(1, s.wanted), **self._resources(s)) for s in sharing}
        obstacles = {id: obstacle(demand, self.nodes) for id, demand in demands.items()}
        most = self._settings.max_running
        slots = shares([demand for id, demand in demands.items() if not obstacles[id]][:most], self.nodes)
        # A driver that waits for resources is what makes an autoscaler add a node.
        left_out = [id for id, reason in obstacles.items() if reason or slots.get(id) == 0]
        signalling = left_out[:most] if self._cluster.can_grow else []
        for study in filter(self._mine, sharing):
            self._serve(study, slots.get(study.id, 0), obstacles[study.id], study.id in signalling)

    def _explain(self, study: Study, reason: str | None) -> None:
        if study.reason != reason:
            self._store.note(study.id, study.attempt, reason=reason)

    def _serve(self, study: Study, slots: int, reason: str | None, signalling: bool) -> None:
        launched = study.id in self._jobs
        if reason and self._only_own and not signalling:
            self._store.move(study.id, "fail", reason, study.attempt)
        elif not slots and (study.state == StudyState.RUNNING or (launched and not signalling)):
            keep = {"owner": self.owner, "lease_until": study.lease_until} if self._only_own else {}
            self._store.move(study.id, "wait", reason, study.attempt, **keep)
        elif not launched and (slots or signalling):
            self._launch(study, slots)
        elif slots and study.state == StudyState.QUEUED:
            self._store.move(study.id, "start", attempt=study.attempt, slots=slots)
        elif slots != study.slots:
            self._store.note(study.id, study.attempt, slots=slots)
        else:
            self._explain(study, reason)

    def _launch(self, study: Study, slots: int) -> None:
        attempt = study.attempt + 1
        name = f"{re.sub('[^A-Za-z0-9]+', '-', study.name)[:40].strip('-') or 'study'}-{study.id}-{attempt}"
        fields = {"cluster": self._cluster.id, "job": name, "slots": slots}
        resources = self._resources(study)
        if not self._store.claim(study.id, study.attempt, self.owner, resources=resources, **fields):
            return
        if study.job and study.cluster == self._cluster.id:  # a dead server's driver may live on
            self._stopping[study.job] = study.id
            self._logs.follow(study.id, study.job)
        self._jobs[study.id] = _Job(name, attempt, self._cluster.id, _done(study))
        command = [
            *self._cluster.python,
            "-m",
            "service.dispatch.driver",
            study.id,
            str(attempt),
            version("actune"),
            *[GROWS] * self._cluster.can_grow,
        ]
        log.info("study %s: starting attempt %d as job %s", study.id, attempt, name)
        self._cluster.submit(name, shlex.join(command), {"name": study.name, "study": study.id})
        self._logs.follow(study.id, name)

    def _reap(self, active: dict[str, Study]) -> bool:
        """Forget jobs that have ended or been superseded. Says whether that changed any study."""
        changed = False
        for id, job in list(self._jobs.items()):
            study = active.get(id)
            if job.cluster != self._cluster.id:
                del self._jobs[id]
            elif study is None or study.attempt != job.attempt:
                del self._jobs[id]
                self._fruitless.pop(id, None)
                self._logs.follow(id, job.name)  # its last lines are copied at once
                with contextlib.suppress(NotFound):
                    if self._store.get(id).state == StudyState.COMPLETED:
                        continue  # it is ending by itself, and should show in the dashboard as a success
                self._cluster.stop_job(job.name)
                self._stopping[job.name] = id
            elif time.monotonic() - job.checked > 1:
                job.checked = time.monotonic()
                if (last_words := self._cluster.ended(job.name)) is not None:
                    del self._jobs[id]
                    self._after_crash(study, job, last_words)
                    changed = True
        for name, id in list(self._stopping.items()):
            if self._cluster.ended(name) is None:
                self._cluster.stop_job(name)
            else:
                del self._stopping[name]
                self._tidy(id)
        return changed

    def _after_crash(self, study: Study, job: _Job, last_words: str) -> None:
        self._fruitless[study.id] = 1 + (self._fruitless[study.id] if _done(study) == job.done_before else 0)
        lines = last_words.strip().splitlines()
        if refusals := [line.partition(REFUSAL)[2] for line in lines if REFUSAL in line]:
            reason = refusals[-1]
        elif self._fruitless[study.id] >= _MOST_FRUITLESS_ATTEMPTS:
            reason = f"its driver died {_MOST_FRUITLESS_ATTEMPTS} times in a row: {lines[-1][:500]}"
        else:
            log.warning("study %s: job %s ended: %s", study.id, job.name, "\n".join(lines[-12:]))
            return
        del self._fruitless[study.id]
        self._store.move(study.id, "fail", reason, study.attempt)

    def close(self) -> None:
        """Hand this server's studies back to the queue or, with `only_own`, cancel them."""
        self._closed.set()
        for thread in self._threads:
            thread.join()
        move, reason = ("cancel", "interrupted") if self._only_own else ("wait", None)
        with contextlib.suppress(Unavailable):  # their leases then run out
            for study in self._store.active():
                if study.owner == self.owner:
                    with contextlib.suppress(Superseded):
                        self._store.move(study.id, move, reason, study.attempt)
        self._logs.copy_now()

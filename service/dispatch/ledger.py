"""A driver's account of its study: kept in memory, and written to the store in batches."""

import contextlib
import itertools
import logging
import re
import time
from collections.abc import Callable
from typing import Any

from actune.errors import ActuneError, Unavailable
from search_spaces.design import Design
from search_spaces.duration import study_seconds
from search_spaces.plan import Plan
from search_spaces.trials import Trial, TrialState
from service.store.database import Database
from service.store.studies import StudyStore
from service.store.tables import Study
from service.store.trials import TrialStore
from workers.storage import Storage, checkpoint_name, model_name

_SYNC_SECONDS = 0.25
_HOPELESS_AFTER = 5  # trials that failed alike, with none that did otherwise
_TUNING_SHARE = 0.4  # of a study's time limit, at most

log = logging.getLogger(__name__)


class TimeUp(ActuneError):
    """The study is to end with the answer that it has."""


def patiently[T](work: Callable[[], T]) -> T:
    """Wait for as long as the database is away."""
    while True:
        try:
            return work()
        except Unavailable as error:
            log.warning("%s", error)
            time.sleep(2)


class Ledger:
    def __init__(self, database: Database, storage: str, study: Study, attempt: int) -> None:
        self._studies, self._trials = StudyStore(database), TrialStore(database)
        self._study, self._attempt, self.storage = study, attempt, storage
        self.plan = Plan(study.id, Design(**study.design), patiently(lambda: self._trials.of(study.id)))
        self._stored_design, self._stored_models = self.plan.design, len(self.plan.design.groups_by_model)
        self._first_new = study.extensions[-1].get("first_trial", 0) if study.extensions else 0
        self.slots, self.wanted = study.slots, study.wanted
        self.seconds_left: float | None = None
        self.phase: str | None = None
        self.running: dict[str, float] = {}  # each trial in hand, with the share of it that is done
        self._changed: dict[str, Trial] = {}
        self._learned: dict[str, Any] = {}
        self._fields: dict[str, Any] = {}
        self._seconds = study.progress.get("seconds", 0.0)
        self._synced = self._counted = time.monotonic()
        self._is_complete = False
        self._first_work: tuple[float, float] | None = None

    def note(self, trial: Trial, learned: Any = None) -> None:
        self._changed[trial.id] = trial
        if learned and (learned["sites"] or learned["picture"]):
            self._learned[trial.id] = learned

    def change(self, **fields: Any) -> None:
        """Of the study itself. They are written with the next news."""
        self._fields |= fields

    def finish(self, trial: Trial, state: TrialState) -> None:
        self.plan.finish(trial, state)
        self.note(trial)
        log.info(
            "study %s, trial %s (%r, seed %d): %s",
            self._study.id,
            trial.id,
            trial.arm,
            trial.seed,
            trial.error or state,
        )

    def _progress(self) -> dict[str, Any]:
        now, counts = time.monotonic(), self.plan.progress()
        self._seconds += (now - self._counted) * bool(self.slots)
        self._counted = now
        done = counts["finished"] + sum(self.running.values())
        to_do = max(0, counts["likely"] - done)
        run_seconds = None if self._study.resources["gpus"] else self.plan.design.run_seconds
        left = study_seconds(run_seconds, to_do, self.slots)
        if self._first_work is None and any(self.running.values()):
            self._first_work = now, done
        if self._first_work and now - self._first_work[0] > 2 and done > self._first_work[1]:
            left = round(to_do * (now - self._first_work[0]) / (done - self._first_work[1]), 1)
        if (limit := self._study.spec["limits"]["study_seconds"]) and left:
            left = min(left, round(max(0, limit - self._seconds), 1))
        if self._is_complete:  # a time limit may have left some undone
            counts["total"] = counts["likely"] = counts["finished"]
        self.seconds_left = left
        timing = {"seconds": round(self._seconds, 1), "seconds_left": left}
        return {**counts, "running": len(self.running), "phase": self.phase, **timing}

    def common_failure(self, at_least: int) -> str | None:
        """The error, if every trial that finished since the study was last extended failed, and in the same way."""
        if self.plan.ended[TrialState.FAILED] < at_least:
            return None
        errors = []
        for trial in itertools.islice(self.plan.trials.values(), self._first_new, None):
            if trial.state == TrialState.FAILED:
                errors.append(trial.error or "")
            elif trial.state.is_finished():
                return None
        alike = len({re.sub(r"\d+", "", error) for error in errors}) == 1
        if len(errors) < at_least or not (alike or at_least == 1):
            return None
        return f"every {'new ' if self._first_new else ''}trial failed: {errors[0]}"

    def sync(self, strict: bool = False, **fields: Any) -> None:
        """Write what is new, a few times a second. Unless `strict`, a database that is away only delays that.

        Raises Superseded if this driver has been replaced, and ActuneError if the study should stop.
        """
        if not strict and time.monotonic() - self._synced < _SYNC_SECONDS:
            return
        changed, self.wanted = list(self._changed.values()), len(self.running) + self.plan.startable()
        design = self.plan.design
        if design is not self._stored_design or len(design.groups_by_model) > self._stored_models:
            fields["design"] = design.model_dump()
        try:
            self.slots = self._trials.record(
                self._study.id,
                self._attempt,
                changed,
                self._learned,
                progress=self._progress(),
                wanted=self.wanted,
                **self._fields | fields,
            )
        except Unavailable as error:
            if strict:
                raise
            log.warning("study %s: %s", self._study.id, error)
            self._synced = time.monotonic() + 2
            return
        self._changed, self._learned, self._fields, self._synced = {}, {}, {}, time.monotonic()
        self._stored_design, self._stored_models = design, len(design.groups_by_model)
        with contextlib.suppress(OSError):
            for trial in changed:
                if trial.state.is_finished():
                    Storage(self.storage).remove(checkpoint_name(self._study.id, trial.id))
        limit = self._study.spec["limits"]["study_seconds"]
        if not strict and limit and self._seconds > limit:
            kind = TimeUp if self.plan.ended[TrialState.COMPLETED] else ActuneError
            raise kind(f"it reached its time limit of {limit:g} s")
        if limit and self._seconds > limit * _TUNING_SHARE:
            self.plan.hurry()
        if not strict and (failure := self.common_failure(_HOPELESS_AFTER)):
            raise ActuneError(failure)

    def keeps_model(self, trial: Trial) -> bool:
        return trial.stage == "confirm" and trial.seed == self.plan.design.confirm_seeds[0]

    def close(self, move: str, reason: str | None = None) -> None:
        self._is_complete = move == "complete"
        patiently(lambda: self.sync(strict=True))
        current = (trial for entrant in self.plan.entrants() for trial in self.plan.runs(entrant).values())
        kept = {model_name(self._study.id, trial.id) for trial in current}
        with contextlib.suppress(OSError):
            storage = Storage(self.storage)
            for name in set(storage.names(self._study.id)) - kept if move == "complete" else ():
                storage.remove(name)
        patiently(lambda: self._studies.move(self._study.id, move, reason, self._attempt))

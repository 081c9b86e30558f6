"""Everything that can be done with studies. The REST routes and `actune run` both go through here."""

import contextlib
import functools
import hashlib
import json
import logging
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from actune.errors import ActuneError, Conflict, NotFound, TooMany
from search_spaces.design import Design
from search_spaces.duration import study_seconds
from search_spaces.plan import Plan
from search_spaces.spec import Extension, Spec, validate
from service import documents, labels
from service.analysis.report import Report
from service.checked import Checked
from service.checkers import Checkers, Imported
from service.documents import Activations, Page, Preview, StudyDetail, StudySummary, TrialDetail, TrialPage
from service.settings import Settings
from service.states import StudyState
from service.store.database import Database
from service.store.studies import LEASE_SECONDS, StudyStore, Superseded
from service.store.tables import Study
from service.store.trials import TrialStore
from workers.messages import Sources
from workers.storage import Storage, model_name

_MOST_CHECKS_AT_ONCE = 32

log = logging.getLogger(__name__)


class Studies:
    def __init__(self, settings: Settings, database: Database, checkers: Checkers | None = None) -> None:
        self.settings = settings
        self.owner: str | None = None  # the queue that runs what is added or resumed here, if not just any
        self.store, self._trials = StudyStore(database), TrialStore(database)
        self.plugin_sources = settings.plugin_sources()
        self._storage = Storage(settings.storage_uri)
        self._checks = threading.Semaphore(_MOST_CHECKS_AT_ONCE)
        self._plugins_loaded = False
        self.checkers = checkers or Checkers()
        self._report = functools.lru_cache(maxsize=64)(self._analyse)

    def load_plugins(self) -> None:
        from service import submission

        if not self._plugins_loaded:
            submission.load_plugins(self.plugin_sources)
            self._plugins_loaded = True

    @functools.cached_property
    def catalog(self) -> dict[str, Any]:
        from service.catalog import catalog

        self.load_plugins()
        return catalog()

    @functools.cached_property
    def schema(self) -> dict[str, Any]:
        from service.catalog import study_schema

        self.load_plugins()
        return study_schema()

    def _checked[T](self, spec: Spec, plugins: dict[str, str], work: Callable[..., T], *arguments: Any) -> T:
        """Run a check: here, unless it could run a plug-in's code."""
        from service import submission

        if not self._checks.acquire(blocking=False):
            raise TooMany(f"{_MOST_CHECKS_AT_ONCE} studies are being checked already: try again shortly")
        try:
            self.load_plugins()
            foreign = not plugins.items() <= self.plugin_sources.items()
            if foreign or submission.needs_a_checker(spec):
                return self.checkers.run(plugins, work, *arguments)
            return work(*arguments)
        finally:
            self._checks.release()

    def check(self, document: Mapping[str, Any]) -> Checked:
        from service import submission

        plugins = self.plugin_sources
        return self._checked(validate(Spec, document), plugins, submission.check, document, plugins, None)

    def check_here(self, document: Mapping[str, Any], folders: Sequence[Path]) -> Checked:
        """For a process that serves nobody else. A relative path may lie in `folders`."""
        check: Any = Imported("service.submission:check")
        checked: Checked = self.checkers.run(self.plugin_sources, check, document, self.plugin_sources, folders)
        return checked

    def preview(self, document: Mapping[str, Any]) -> Preview:
        from service import submission

        plugins = self.plugin_sources
        return self._checked(validate(Spec, document), plugins, submission.preview, document, plugins, None)

    def close(self) -> None:
        self.checkers.close()

    def _room(self) -> None:
        if len(self.store.queue()) >= self.settings.max_queued:
            raise TooMany(f"the queue is full: {self.settings.max_queued} studies are waiting")

    def _claim(self) -> dict[str, Any]:
        return {"owner": self.owner, "lease_until": time.time() + LEASE_SECONDS if self.owner else 0}

    def _expected(self, plan: Plan, spec: Spec) -> dict[str, Any]:
        """The progress of a study that is about to be queued."""
        counts = plan.progress()
        run_seconds = None if spec.resources.gpus else plan.design.run_seconds
        left = study_seconds(run_seconds, counts["likely"] - counts["finished"], self.settings.cores)
        return {**counts, "seconds_left": left}

    def add(self, checked: Checked, caller: str, key: str | None = None, digest: str = "") -> Study | None:
        plan, spec = Plan("", checked.design), checked.spec
        return self.store.add(
            id=secrets.token_hex(6),
            name=spec.name or labels.name(checked),
            priority=spec.priority,
            submitted_by=caller,
            idempotency_key=key,
            request_digest=digest,
            progress=self._expected(plan, spec),
            wanted=plan.startable(),
            resources=spec.resources.model_dump(),
            spec=spec.model_dump(),
            design=checked.design.model_dump(),
            sources=asdict(checked.sources),
            dataset=labels.dataset(checked),
            model=labels.model(checked),
            paths=labels.paths(checked),
            **self._claim(),
        )

    def submit(self, document: Mapping[str, Any], caller: str, key: str | None = None) -> StudyDetail:
        """A repeat with the same `key` returns the study that the first call made."""
        digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
        study = self.store.with_key(caller, key) if key else None
        if study is None:
            self._room()
            study = self.add(self.check(document), caller, key, digest) or self.store.with_key(caller, key or "")
        if study is None or study.request_digest != digest:
            raise Conflict("this Idempotency-Key was used for a different study")
        return documents.study_detail(study, self.store.queue())

    def _concluded(self, study: Study) -> Study:
        """With its recommendation, if it has finished. That and its leaderboard are worked out once, and stored."""
        if study.recommendation or not StudyState(study.state).is_finished():
            return study
        try:
            board = self._report(study.id, study.version).leaderboard
            study.recommendation = board.recommendation.model_dump()
            self.store.keep_conclusions(study.id, study.version, study.recommendation, board.model_dump_json())
        except Exception as error:  # the study must still be listed, so that it can be deleted
            log.warning(
                "study %s has no recommendation: %s", study.id, error, exc_info=not isinstance(error, ActuneError)
            )
        return study

    def conclude(self, id: str) -> None:
        """Ahead of any request, so that a list need not wait for it."""
        with contextlib.suppress(NotFound):
            self._concluded(self.store.get(id))

    def get(self, id: str) -> StudyDetail:
        study = self._concluded(self.store.get(id, whole=True))
        return documents.study_detail(study, self.store.queue() if study.state == StudyState.QUEUED else [])

    def page(self, cursor: int | None, limit: int, state: str | None = None, search: str = "") -> Page[StudySummary]:
        found = self.store.page(cursor, limit + 1, state, search)
        queue = self.store.queue() if any(study.state == StudyState.QUEUED for study in found) else []
        items = [documents.study_summary(self._concluded(study), queue) for study in found[:limit]]
        return Page(items=items, next=str(found[limit - 1].sequence) if found[limit:] else None)

    def move(self, id: str, move: str) -> StudyDetail:
        """Cancel, pause or resume."""
        if move == "resume":
            self._room()
        self.store.move(id, move, **self._claim() if move == "resume" else {})
        self.tidy(id)
        return self.get(id)

    def rename(self, id: str, name: str) -> StudyDetail:
        self.store.rename(id, name)
        return self.get(id)

    def extend(self, id: str, document: Mapping[str, Any]) -> StudyDetail:
        from service import extension

        study = self.store.get(id, whole=True)
        if not StudyState(study.state).is_finished():
            raise Conflict(f"cannot extend a study that is {study.state}")
        self._room()
        old = Checked(Spec(**study.spec), Design(**study.design), Sources(**study.sources))
        additions, trials = validate(Extension, document), self._trials.of(id)
        plugins = extension.plugins_for(old, additions, self.plugin_sources)
        spec = extension.extended_spec(old, additions)
        checked = self._checked(spec, plugins, extension.extended, old, additions, plugins)
        new, plan = checked.study, Plan(id, checked.study.design, trials)
        extension.check_adds_trials(additions, checked.added, plan, study.state == StudyState.COMPLETED)
        record = {
            "at": datetime.now(UTC).isoformat(),
            "added": checked.added,
            "results_seen": any("examples" in trial.result for trial in trials),
            "first_trial": len(trials),
            "request": dict(document),
        }
        try:
            self.store.move(
                id,
                "extend",
                attempt=study.attempt,
                spec=new.spec.model_dump(),
                design=plan.design.model_dump(),
                extensions=[*study.extensions, record],
                sources=asdict(new.sources),
                paths=labels.paths(new),
                progress=self._expected(plan, new.spec),
                wanted=plan.startable(),
                **self._claim(),
            )
        except Superseded:
            raise Conflict("the study changed while it was being extended") from None
        return self.get(id)

    def delete(self, id: str) -> None:
        self.store.delete(id)
        self.tidy(id)

    def tidy(self, id: str) -> None:
        """Remove the files that a study no longer needs."""
        with contextlib.suppress(OSError):
            try:
                finished = StudyState(self.store.get(id).state).is_finished()
            except NotFound:
                self._storage.remove_folder(id)
                return
            for name in self._storage.names(id) if finished else ():
                if not name.endswith(".safetensors"):
                    self._storage.remove(name)

    def _analyse(self, id: str, version: int) -> Report:
        # Trials first: they are then never ahead of the design, and the test split's size is known.
        trials = self._trials.of(id)
        study = self.store.get(id, whole=True)
        return Report(study, trials if study.version == version or not study.finished_at else self._trials.of(id))

    def report(self, id: str) -> Report:
        return self._report(id, self.store.get(id).version)

    def leaderboard_json(self, id: str) -> str:
        study = self._concluded(self.store.get(id))
        kept = self.store.leaderboard(id) if study.recommendation else None
        return kept or self._report(id, study.version).leaderboard.model_dump_json()

    def trials(self, id: str, cursor: int | None, limit: int, **equal: str | None) -> TrialPage:
        metric = documents.metric_of(self.store.get(id, whole=True))
        found = self._trials.of(id, -1 if cursor is None else cursor, limit + 1, **equal)
        items = [documents.trial_summary(trial, metric) for trial in found[:limit]]
        following = str(found[limit - 1].number) if found[limit:] else None
        return TrialPage(items=items, next=following, metric=metric.name, units=metric.units)

    def trial(self, id: str) -> TrialDetail:
        study, trial = self._trials.get(id)
        report = self.report(study)
        network, training = report.plan.design.configure(report.plan.arm_of(trial), trial.params)
        kept = any(row.trial == id for row in report.leaderboard.rows)
        metric = report.plan.design.metric
        return TrialDetail(
            **documents.trial_summary(trial, metric).model_dump(),
            study=study,
            metric=metric.name,
            units=metric.units,
            curves=trial.curves,
            network=network,
            training=training,
            converters=trial.result.get("converters"),
            engine=trial.result.get("engine"),
            has_model=kept,
        )

    def activations(self, id: str) -> Activations:
        return Activations(**self._trials.learned(self._trials.get(id)[1].id) or {})

    def model(self, id: str) -> bytes:
        study, trial = self._trials.get(id)
        if (content := self._storage.read(model_name(study, trial.id))) is None:
            raise NotFound("this trial's model is not stored: only each arm's first confirm run keeps one")
        return content

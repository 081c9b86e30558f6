"""Serves a study's plan to Ray Tune, and takes its workers' reports."""

import logging
import os
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from actune.errors import ActuneError
from search_spaces.trials import Trial, TrialState
from service.dispatch import gpu_share, tune_internals
from service.dispatch.demand import Demand
from service.dispatch.ledger import Ledger
from service.dispatch.orders import Orders
from service.store.tables import Study
from workers import trainable
from workers.messages import Report

_MOST_CRASHES = 3
_GRACE_SECONDS = 5.0  # for a trial over the study's share to end by itself
_LATE_SECONDS = 3.0  # for a trial past its time limit to say so itself
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "100000000",  # the store is what a study resumes from
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "100000000",
}

log = logging.getLogger(__name__)


@dataclass
class _Flight:
    trial: Trial
    gpus: float
    heard: float = field(default_factory=time.monotonic)
    in_tune: Any = None
    trained: float | None = None  # seconds, as last reported; None while it waits for its worker or data


class Conductor(FIFOScheduler):
    """Everything that the driver decides. Tune sees it as its scheduler, and reaches it from the searcher."""

    def __init__(self, study: Study, orders: Orders, ledger: Ledger, demand: Demand | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.ledger, self.plan, self.limits = ledger, ledger.plan, study.spec["limits"]
        self.flights: dict[str, _Flight] = {}  # by Tune's id, oldest first
        self.stop: ActuneError | None = None
        self._controller: Any = None
        self._demand = demand
        self._over_since: float | None = None
        self._workers_kept: tuple[Any, int] = None, 0  # their resources, and how many
        self._orders, self._resources = orders, dict(study.resources)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its configuration, but a Tuner is never restored

    def suggest(self, tune_id: str) -> dict[str, Any] | str | None:
        if not self.flights:  # Tune is then waiting in a loop that runs no callback
            self.tend()
        if self.stop or not (self.flights or self.plan.startable()):
            return Searcher.FINISHED
        if len(self.flights) >= self.ledger.slots or (trial := self.plan.next()) is None:
            return None
        self.flights[tune_id] = _Flight(trial, self._resources["gpus"])
        trial.state, self.ledger.running[trial.id] = TrialState.RUNNING, 0
        self.ledger.note(trial)
        return {"order": self._orders(trial).to_json(), **self._resources}

    def _land(self, tune_id: str, state: TrialState | None) -> None:
        """End a flight: in a final `state`, or with its trial waiting to run again."""
        trial = self.flights.pop(tune_id).trial
        del self.ledger.running[trial.id]
        if state is None:
            self.plan.put_back(trial)
            self.ledger.note(trial)
        else:
            self.ledger.finish(trial, state)

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        if self._controller is None:
            self._controller = tune_controller
            tune_internals.start_workers_without_environment(tune_controller)
        self.flights[trial.trial_id].in_tune = trial
        self._keep_workers(trial.placement_group_factory, self.ledger.slots)

    def _keep_workers(self, resources: Any, count: int) -> None:
        earlier, kept = self._workers_kept
        if kept:
            tune_internals.keep_more_idle_workers(self._controller, earlier, -kept)
        tune_internals.keep_more_idle_workers(self._controller, resources, count)
        self._workers_kept = resources, count

    def _can_retry(self, flight: _Flight, report: Report) -> bool:
        """Changes how the whole study runs, if that may mend the failure in `report`."""
        if report.remedy == "plain":
            self._orders.give_up_fast_paths(flight.trial.arm, report.error)
        elif report.remedy == "unfused":
            self._orders.give_up_fused_layers(flight.trial.arm, report.error)
        elif report.remedy == "no_graphs":
            self._orders.give_up_graphs(report.error)
        elif report.remedy == "more_gpu" and 0 < flight.gpus < 1:
            self._resources["gpus"] = max(self._resources["gpus"], gpu_share.larger(flight.gpus))
            self.ledger.change(resources=dict(self._resources))
        else:
            return False
        log.warning("trial %s starts again, after: %s", flight.trial.id, report.error)
        return True

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune then starts trials in order. Choosing the oldest would hand it a free worker and kill its own, which
        is still starting: with short trials, a second worker would never get going."""

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if (flight := self.flights.get(trial.trial_id)) is None:
            return self.CONTINUE  # its worker is being retired
        report, ours = Report.from_json(result["report"]), flight.trial
        if self._can_retry(flight, report):
            self._land(trial.trial_id, None)
            tune_internals.kill_worker(trial)
            return self.CONTINUE
        flight.heard, flight.trained, state = time.monotonic(), report.train_seconds, report.state
        for name in ("curves", "train_seconds", "result", "failure", "error"):
            if (news := getattr(report, name)) is not None:
                setattr(ours, name, news)
        self.ledger.phase = report.waiting
        self.ledger.running[ours.id] = report.done
        self.ledger.note(ours, report.learned)
        if state == TrialState.RUNNING and not (report.pause and self.plan.should_prune(ours)):
            return self.CONTINUE
        self._land(trial.trial_id, TrialState.PRUNED if state == TrialState.RUNNING else state)
        if ours.failure in ("device_error", "out_of_memory"):
            tune_internals.kill_worker(trial)  # its next trial would inherit the damage
            return self.CONTINUE
        return self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if (flight := self.flights.get(trial.trial_id)) is None:
            return
        ours, error = flight.trial, trial.get_error()
        ours.crashes += 1
        if ours.crashes >= _MOST_CRASHES:
            starved = isinstance(error, ray.exceptions.OutOfMemoryError) or "running low on memory" in str(error)
            ours.failure = "out_of_memory" if starved else "crashed"
            ours.error = f"its worker died {_MOST_CRASHES} times" + (", out of memory" if starved else "")
        self._land(trial.trial_id, TrialState.FAILED if ours.failure else None)

    def _overdue(self, flight: _Flight) -> tuple[str, str] | None:
        """A worker that is stuck inside a batch cannot report that, so its silence is timed here."""
        silence, stall, limit = (
            time.monotonic() - flight.heard,
            self.limits["stall_seconds"],
            self.limits["trial_seconds"],
        )
        if limit and flight.trained is not None and flight.trained + silence > limit + _LATE_SECONDS:
            return "time_limit", f"it ran past its {limit:g} s limit"
        if silence > stall:
            return "hung", f"it finished no batch for {stall:g} s"
        return None

    def _end_hung(self) -> None:
        for tune_id, flight in list(self.flights.items()):
            if flight.in_tune.status != "RUNNING":
                flight.heard = time.monotonic()
            elif failure := self._overdue(flight):
                flight.trial.failure, flight.trial.error = failure
                self._land(tune_id, TrialState.FAILED)
                tune_internals.kill_worker(flight.in_tune)

    def _keep_to_share(self) -> None:
        if len(self.flights) <= self.ledger.slots:
            self._over_since = None
        elif time.monotonic() - (since := self._over_since or time.monotonic()) < _GRACE_SECONDS:
            self._over_since = since
        else:
            tune_id, youngest = list(self.flights.items())[-1]
            self._land(tune_id, None)
            self._controller.stop_trial(youngest.in_tune)
        awaited = any(flight.in_tune.status == "PENDING" for flight in self.flights.values())
        if self._controller is not None and len(self.flights) >= self.ledger.slots and not awaited:
            tune_internals.release_idle_workers(self._controller)  # they hold another study's share

    def tend(self) -> None:
        before = time.monotonic()
        try:
            self.ledger.sync()
        except ActuneError as error:
            self.stop = self.stop or error
        for flight in self.flights.values():  # a slow database is not a trial's fault
            flight.heard += time.monotonic() - before
        self._end_hung()
        self._keep_to_share()
        if self._demand:
            self._demand.show(self.ledger.wanted - self.ledger.slots, self._resources, self.ledger.seconds_left)


class _Searcher(Searcher):
    def __init__(self, conductor: Conductor) -> None:
        super().__init__()
        self.conductor = conductor

    def suggest(self, trial_id: str) -> Any:
        return self.conductor.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Tending(tune.Stopper):
    """Tune asks `stop_all` on every turn of its loop."""

    def __init__(self, conductor: Conductor) -> None:
        self.conductor = conductor

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        self.conductor.tend()
        return self.conductor.stop is not None


def run(study: Study, execution: dict[str, Any], data_key: str, ledger: Ledger, can_grow: bool) -> None:
    """Train all that the plan has left. Raises ActuneError if the study stops short of that."""
    os.environ.update(_TUNE_SETTINGS)
    # Or the study's log would end with an error for each trial, about the files that Tune was told not to write.
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)
    if ledger.plan.design.network_varies():  # the plan will build models
        from workers import plugins

        plugins.load(study.sources["plugins"], first_wins=True)
    conductor = Conductor(study, Orders(study, execution, data_key, ledger), ledger, Demand() if can_grow else None)
    context = ray.get_runtime_context()
    session = Path(context.get_temp_dir(), context.get_session_name())
    name = f"{study.id}-{study.attempt}"
    try:
        if ledger.plan.startable():
            tune.Tuner(
                trainable.Trial,
                param_space=dict(study.resources),
                tune_config=tune.TuneConfig(
                    search_alg=_Searcher(conductor),
                    scheduler=conductor,
                    num_samples=-1,
                    reuse_actors=True,
                    trial_name_creator=lambda trial: trial.trial_id,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    name=name,
                    storage_path=str(session / "tune"),
                    stop=_Tending(conductor),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    verbose=0,
                ),
            ).fit()
    finally:
        for folder in (session / "tune" / name, *tune_internals.staging_folders(session, name)):
            shutil.rmtree(folder, ignore_errors=True)
    if conductor.stop:
        raise conductor.stop
    if ledger.running or ledger.plan.startable():
        raise RuntimeError("Tune ended before the plan did")
    if failure := ledger.common_failure(1):
        raise ActuneError(failure)

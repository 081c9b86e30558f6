"""A study's Ray Job: `python -m service.dispatch.driver STUDY ATTEMPT VERSION [grows]`."""

import contextlib
import logging
import os
import sys
import threading
import time
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import ray

from actune.errors import ActuneError, NotFound, Unavailable
from service.dispatch import gpu_share
from service.dispatch.ledger import Ledger, TimeUp, patiently
from service.dispatch.numerics import numerics_for
from service.dispatch.study_queue import GROWS, REFUSAL
from service.settings import Settings
from service.store.database import Database
from service.store.studies import StudyStore, Superseded
from service.store.tables import Study
from workers import node
from workers.datasets.cache import READERS
from workers.messages import Findings, Inspection, News, Sources

_MEASURING_SECONDS = 180

log = logging.getLogger("service.dispatch.driver")


def _give_gpus(study: Study, ledger: Ledger, gpus: float) -> None:
    study.resources = study.resources | {"gpus": gpus}
    patiently(lambda: ledger.sync(strict=True, resources=study.resources))


def _pack(study: Study, ledger: Ledger, news: Any) -> None:
    """Give each trial the share of a GPU that its measured memory needs: all of it, if measuring fails."""
    ledger.phase, deadline, fit = "measuring GPU memory", time.monotonic() + _MEASURING_SECONDS, 1
    while not (ready := ray.wait([news], timeout=0.25)[0]) and time.monotonic() < deadline:
        ledger.sync()
    if ready:
        with contextlib.suppress(ray.exceptions.RayError):
            fit = ray.get(next(news)).per_gpu
    else:
        ray.cancel(news, force=True)
    with_gpus = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
    cores, cards = (sum(node.get(kind, 0) for node in with_gpus) for kind in ("CPU", "GPU"))
    at_once = min(ledger.plan.startable(), int(cores / study.resources["cpus"]))
    # An earlier attempt may have found that trials need more than was measured.
    _give_gpus(study, ledger, max(study.resources["gpus"], gpu_share.spread(fit, at_once, int(cards))))


def _read_by_an_earlier_release(study: Study) -> bool:
    return bool(study.execution) and study.execution["data"].get("readers") != READERS


def _misread(found: str) -> ActuneError:
    return ActuneError(
        "this release reads the data differently from the release that began the study, unless the data itself has "
        f"changed{found}. The results so far stand; to train more, submit a new study"
    )


def _unreadable(study: Study, error: str) -> ActuneError:
    return _misread(f" ({error})") if _read_by_an_earlier_release(study) else ActuneError(error)


def _changed(study: Study, data: dict[str, Any]) -> ActuneError:
    if not _read_by_an_earlier_release(study):
        return ActuneError("the data has changed since this study began: restore it and resume, or submit a new study")
    left_out = "; ".join(f"{name}: {reason}" for name, reason in list(data["left_out"].items())[:5])
    return _misread(f" (it leaves out {left_out})" if left_out else "")


def _inspect(study: Study, ledger: Ledger) -> Findings:
    """Prepare the data on a worker."""
    needs = {"num_cpus": study.resources["cpus"], "num_gpus": study.resources["gpus"]}
    packs = needs["num_gpus"] and study.spec["resources"]["gpus"] is None
    heaviest = gpu_share.to_measure(ledger.plan.design) if packs else []
    inspection = Inspection(sources=Sources(**study.sources), gpu=bool(needs["num_gpus"]), heaviest=heaviest)
    news: Any = ray.remote(**needs)(node.inspect).remote(inspection)
    latest = News(phase="waiting for a worker")
    threading.Thread(target=__import__, args=["service.dispatch.tuner"], daemon=True).start()
    while latest.findings is None:
        if latest.error is not None:
            raise _unreadable(study, latest.error)
        ledger.phase = latest.phase
        ledger.sync()
        if ray.wait([news], timeout=0.25)[0]:
            latest = ray.get(next(news))
    if packs and latest.findings.hardware["device"] == "cuda":
        _pack(study, ledger, news)
    elif packs:  # or each idle GPU would be a limit on the number of trials
        _give_gpus(study, ledger, 0)
    ledger.phase = None
    return latest.findings


def _execution(study: Study, ledger: Ledger, found: Findings) -> dict[str, Any]:
    """How the study runs, which is fixed when it first starts."""
    data, design = found.data, study.design
    as_designed = (data["shape"], data["outputs"]) == (design["shape"], design["outputs"])
    if not as_designed or study.execution.get("data", data)["fingerprint"] != data["fingerprint"]:
        raise _changed(study, data)
    if study.execution:
        return study.execution
    numerics = asdict(numerics_for(study, found))
    execution: dict[str, Any] = {"data": data, "hardware": found.hardware, "versions": found.versions}
    execution["numerics"] = numerics
    if obstacle := found.hardware.get("idle_gpu"):
        execution["notes"] = [f"The study runs on CPUs, though Ray counts a GPU: {obstacle}"]
        log.warning("study %s: %s", study.id, execution["notes"][0])
    patiently(lambda: ledger.sync(strict=True, execution=execution))
    return execution


def _drive(settings: Settings, database: Database, study: Study, attempt: int, can_grow: bool) -> None:
    ledger = Ledger(database, settings.storage_uri, study, attempt)
    try:
        ray.init(logging_level=logging.WARNING)
        found = _inspect(study, ledger)
        execution = _execution(study, ledger, found)
        from service.dispatch.tuner import run

        run(study, execution, found.data_key, ledger, can_grow)
        ledger.close("complete")
    except Superseded, Unavailable:
        raise
    except TimeUp as reason:
        ledger.close("complete", str(reason))
    except ActuneError as error:
        log.error("study %s failed: %s", study.id, error)
        ledger.close("fail", str(error))


def main(study_id: str, attempt: str, server_version: str, *flags: str) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("service").setLevel(logging.INFO)
    if server_version != version("actune"):
        sys.exit(f"{REFUSAL}the cluster has Actune {version('actune')}, but the server has {server_version}")
    try:
        settings = Settings.read()
        if settings.database_url is None:
            raise ActuneError("ACTUNE_DATABASE_URL is not set in the environment of the cluster's head")
        os.chdir(settings.home)  # workers import from the driver's folder first
        database = Database(settings.database)
        study = patiently(lambda: StudyStore(database).get(study_id, whole=True))
    except NotFound:
        sys.exit(f"{REFUSAL}the head's ACTUNE_DATABASE_URL names another database than the server's")
    except ActuneError as error:
        sys.exit(f"{REFUSAL}{error}")
    try:
        _drive(settings, database, study, int(attempt), GROWS in flags)
    except Superseded as error:
        log.info("%s", error)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A study's Ray Job: `python -m service.dispatch.driver STUDY ATTEMPT VERSION`."""

import contextlib
import logging
import math
import os
import sys
import threading
import time
from importlib.metadata import version
from typing import Any

import ray

from actune.errors import ActuneError, NotFound, Unavailable
from service.dispatch.ledger import Ledger, patiently
from service.dispatch.study_queue import REFUSAL
from service.settings import Settings
from service.store.database import Database
from service.store.studies import StudyStore, Superseded
from service.store.tables import Study
from workers import node
from workers.datasets.cache import READERS

# Below this many values in an example, casting costs as much as bfloat16 saves.
_BF16_FROM = 512
_MEASURING_SECONDS = 180

log = logging.getLogger("service.dispatch.driver")


def _numerics(study: Study, found: dict[str, Any]) -> dict[str, Any]:
    """Chosen from the spec and the hardware alone, so that the same study gives the same numbers again."""
    hardware, shape, precision = found["hardware"], found["data"]["shape"], study.spec["precision"]
    if precision == "auto":
        precision = "bf16" if hardware["bf16"] and len(shape) == 3 and math.prod(shape) >= _BF16_FROM else "fp32"
    training = study.design["training"]
    epochs, batch = (value if isinstance(value, int) else 100 for value in (training["epochs"], training["batch_size"]))
    brief = study.progress["total"] * epochs * found["data"]["sizes"]["train"] / batch < 20_000  # steps
    return {
        "device": hardware["device"],
        "threads": max(1, int(study.resources["cpus"])),
        "precision": precision,
        "kernels": "plain" if hardware["device"] == "cuda" and brief else "fused",
        # Matrix units do the direct sum in bfloat16 faster still.
        "winograd": hardware["device"] == "cpu" and hardware["avx2"] and not (hardware["amx"] and precision == "bf16"),
    }


def _pack(study: Study, ledger: Ledger, news: Any) -> None:
    """Give each trial the share of a GPU that its measured memory needs: all of it, if measuring fails."""
    ledger.phase, deadline, count = "measuring GPU memory", time.monotonic() + _MEASURING_SECONDS, 1
    while not (ready := ray.wait([news], timeout=0.25)[0]) and time.monotonic() < deadline:
        ledger.sync()
    if ready:
        with contextlib.suppress(ray.exceptions.RayError):
            count = dict(ray.get(next(news)))["per_gpu"]
    else:
        ray.cancel(news, force=True)
    study.resources = study.resources | {"gpus": 10_000 // count / 10_000}  # Ray keeps four decimals
    patiently(lambda: ledger.sync(strict=True, resources=study.resources))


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


def _execution(study: Study, ledger: Ledger) -> dict[str, Any]:
    """Prepare the data on a worker, and fix how the study runs."""
    needs = {"num_cpus": study.resources["cpus"], "num_gpus": study.resources["gpus"]}
    packs = needs["num_gpus"] and study.spec["resources"]["gpus"] is None
    order = {"gpu": bool(needs["num_gpus"]), "heaviest": ledger.plan.design.heaviest() if packs else []}
    news: Any = ray.remote(**needs)(node.inspect).remote(study.sources | order)
    found: dict[str, Any] = {"phase": "waiting for a worker"}
    threading.Thread(target=__import__, args=["service.dispatch.tuner"], daemon=True).start()
    while "data" not in found:
        ledger.phase = found["phase"]
        ledger.sync()
        if ray.wait([news], timeout=0.25)[0]:
            found = dict(ray.get(next(news)))
            if "error" in found:
                raise _unreadable(study, found["error"])
    if packs and found["hardware"]["device"] == "cuda":
        _pack(study, ledger, news)
    ledger.phase = None
    data = found["data"]
    earlier = study.execution.get("data", data)["fingerprint"]
    if earlier != data["fingerprint"] or (data["shape"], len(data["classes"])) != (
        study.design["shape"],
        study.design["classes"],
    ):
        raise _changed(study, data)
    if study.execution:
        return study.execution | {"numerics": _numerics(study, found) | study.execution["numerics"]}
    execution = {**found, "numerics": _numerics(study, found)}
    patiently(lambda: ledger.sync(strict=True, execution=execution))
    return execution


def _drive(settings: Settings, database: Database, study: Study, attempt: int) -> None:
    ledger = Ledger(database, settings.storage_uri, study, attempt)
    try:
        ray.init(logging_level=logging.WARNING)
        execution = _execution(study, ledger)
        from service.dispatch.tuner import run

        run(study, execution, ledger)
        ledger.close("complete")
    except (Superseded, Unavailable):
        raise
    except ActuneError as error:
        log.error("study %s failed: %s", study.id, error)
        ledger.close("fail", str(error))


def main(study_id: str, attempt: str, server_version: str) -> None:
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
        _drive(settings, database, study, int(attempt))
    except Superseded as error:
        log.info("%s", error)


if __name__ == "__main__":
    main(*sys.argv[1:])

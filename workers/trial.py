"""One trial as a worker runs it: in short turns, with checkpoints, ending in a named state."""

import contextlib
import functools
import logging
import math
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict
from typing import Any

import safetensors.torch
import torch

from actune import saved
from actune.errors import ActuneError, DataError
from workers import plugins
from workers.batches import Data
from workers.datasets import cache
from workers.loop import Diverged, Run
from workers.storage import Storage, checkpoint_name, model_name
from workers.task import Numerics, Task, Training

_TURN_SECONDS = 1.0
_CHECKPOINT_SECONDS = 10.0
_CHECKPOINT_SHARE = 0.02  # of the time, at most

log = logging.getLogger(__name__)
_data: dict[tuple[str, str], Data] = {}  # the last trial's, for a reused worker


@functools.cache  # looking for installed ones reads every package's metadata
def _load_plugins(*files: tuple[str, str]) -> None:
    plugins.load(dict(files), first_wins=True)


def _load(order: dict[str, Any]) -> Data:
    key = order["fingerprint"], order["numerics"]["device"]
    if key not in _data:
        _data.clear()
        prepared = cache.stored(key[0]) or cache.Request(order["dataset"], order["confined"]).prepare()
        if prepared.fingerprint != key[0]:
            raise DataError("this node's copy of the data differs from the data that the study began with")
        _data[key] = Data(prepared, torch.device(key[1]))
    return _data[key]


def _failure(error: BaseException) -> dict[str, Any]:
    text = str(error) if isinstance(error, ActuneError) else f"{type(error).__name__}: {error}"
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in text:
        kind = "out_of_memory"
    elif isinstance(error, torch.AcceleratorError) or "CUDA error" in text or "CUDNN_STATUS" in text:
        kind = "device_error"
    else:
        kind = "error"
    return {"state": "failed", "failure": kind, "error": text[:2000].replace("\0", "")}


def _report(run: Run, state: str, **fields: Any) -> dict[str, Any]:
    return {"state": state, "curves": run.curves, "train_seconds": run.seconds, "done": run.share_done, **fields}


def _train(run: Run, order: dict[str, Any], storage: Storage) -> Iterator[dict[str, Any]]:
    checkpoint = checkpoint_name(order["study"], order["trial"])
    if content := storage.read(checkpoint):
        try:
            state = safetensors.torch.load(content)
        except safetensors.SafetensorError:
            log.warning("trial %s starts again: its checkpoint is damaged", order["trial"])
        else:
            run.restore(state)
            log.warning("trial %s resumes in epoch %d", order["trial"], run.epoch + 1)
    reported, epoch = time.monotonic(), run.epoch
    due = reported + _CHECKPOINT_SECONDS
    for _ in run.advance():
        now = time.monotonic()
        if run.seconds > (order["time_limit"] or math.inf):
            yield _report(run, "failed", failure="time_limit", error=f"it ran past its {order['time_limit']:g} s limit")
            return
        if run.epoch != epoch and run.epoch in order["pauses"]:  # the pruner decides here
            yield _report(run, "running", pause=True, learned=run.learned())
            reported = time.monotonic()
        elif now > reported + _TURN_SECONDS:
            if now > due:
                with contextlib.suppress(OSError):  # a full disk costs only the chance to resume
                    storage.write(checkpoint, saved.to_bytes(run.save()))
                due = now + max(_CHECKPOINT_SECONDS, (time.monotonic() - now) / _CHECKPOINT_SHARE)
            yield _report(run, "running")
            reported = time.monotonic()
        epoch = run.epoch
    assert run.result is not None
    while order["keep_model"] is not None:
        description = {
            **order["keep_model"],
            "network": run.task.network,
            "training": asdict(run.task.training),
            "seed": run.task.seed,
            "test_accuracy": run.result["test_accuracy"],
            "data": asdict(run.data.prepared),
        }
        try:
            storage.write(
                model_name(order["study"], order["trial"]), saved.to_bytes(run.model.state_dict(), description)
            )
            break
        except OSError as error:
            time.sleep(_TURN_SECONDS)
            yield _report(run, "running", waiting=f"a model cannot be saved: {error.strerror or error}")
    yield _report(run, "completed", result=run.result, learned=run.learned())


def turns(order: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Reports on the trial in `order`, about one a second. The last has a state other than `running`."""
    run = None
    try:
        _load_plugins(*order["plugins"].items())
        with ThreadPoolExecutor(1) as pool:  # a new node may have to download and decode
            loading = pool.submit(_load, order)
            while not wait([loading], _TURN_SECONDS).done:
                yield {"state": "running"}
        task = Task(
            network=order["network"],
            training=Training(**order["training"]),
            seed=order["seed"],
            numerics=Numerics(**order["numerics"]),
            test=order["test"],
        )
        if order["time_limit"]:  # the driver times it from here
            yield {"state": "running", "train_seconds": 0.0}
        run = Run(task, loading.result())
        yield from _train(run, order, Storage(order["storage"]))
    except Diverged as error:
        assert run is not None
        yield _report(run, "diverged", error=str(error))
    except (Exception, SystemExit) as error:
        log.error("trial %s of study %s failed\n%s", order["trial"], order["study"], traceback.format_exc())
        yield _report(run, **_failure(error)) if run else _failure(error)

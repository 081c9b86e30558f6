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
from importlib.metadata import version
from typing import Any

import safetensors.torch
import torch

from actune import models, network, saved
from actune.errors import ActuneError, DataError
from actune.scaling import Scaling
from search_spaces.trials import TrialState
from workers import checkpoints, plugins, verification
from workers.assembly import assemble, scaling_for
from workers.batches import Data, Examples
from workers.datasets.cache import Request
from workers.datasets.prepared import stored
from workers.graphs import CaptureFailed
from workers.loop import Diverged, Run
from workers.messages import Order, Recipe, Report
from workers.storage import Storage, checkpoint_name, model_name

_TURN_SECONDS = 1.0
_CHECKPOINT_SECONDS = 10.0
_CHECKPOINT_SHARE = 0.02  # of the time, at most
_ENGINE = version("actune")

log = logging.getLogger(__name__)
# A reused worker keeps the last trial's data set, and each fold of it that it has met.
_examples: dict[tuple[str, str], Examples] = {}
_folds: dict[tuple[int, Scaling | None], Data] = {}
_verified: set[str] = set()  # kinds of network whose fast paths were right in this process


@functools.cache  # looking for installed ones reads every package's metadata
def _load_plugins(*files: tuple[str, str]) -> None:
    plugins.load(dict(files), first_wins=True)


def _load(order: Order) -> Data:
    recipe, sources = order.recipe, order.sources
    models.fetch_weights(recipe.network["model"])
    device, scaling = recipe.numerics.device, scaling_for(recipe)
    key, fold = (order.data_key, device), (recipe.fold, scaling)
    if key not in _examples:
        _examples.clear()
        _folds.clear()
        prepared = stored(order.data_key) or Request(sources.dataset, sources.confined, sources.reading).prepare()
        if prepared.key != order.data_key:
            raise DataError("this node's copy of the data differs from the data that the study began with")
        _examples[key] = Examples(prepared, torch.device(device))
    if fold not in _folds:
        examples = _examples[key]
        _folds[fold] = Data(examples.prepared, examples.device, recipe.fold, scaling, examples)
    return _folds[fold]


def _report(run: Run | None, **fields: Any) -> Report:
    if run is None:
        return Report(**fields)
    return Report(curves=run.progress.curves, train_seconds=run.progress.seconds, done=run.share_done, **fields)


def _failure(run: Run | None, error: BaseException) -> Report:
    text = str(error) if isinstance(error, ActuneError) else f"{type(error).__name__}: {error}"
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in text:
        kind = "out_of_memory"
    elif isinstance(error, torch.AcceleratorError) or "CUDA error" in text or "CUDNN_STATUS" in text:
        kind = "device_error"
    else:
        kind = "error"
    remedy = None
    if isinstance(error, torch.OutOfMemoryError) or "CUDA error: out of memory" in text:
        kind, remedy = "out_of_memory", "more_gpu"
    elif isinstance(error, CaptureFailed):
        kind, remedy = "device_error", "no_graphs"
    return _report(run, state=TrialState.FAILED, failure=kind, error=text[:2000].replace("\0", ""), remedy=remedy)


def _disagreement(recipe: Recipe, data: Data) -> str | None:
    """Looked for once for each model and activation, whatever their placement and the numbers that are tuned."""
    choices = [recipe.network["model"], *(change["activation"] for change in recipe.network["changes"])]
    kinds = [{name: value for name, value in choice.items() if type(value) not in (int, float)} for choice in choices]
    key = repr((sorted(set(map(repr, kinds))), recipe.numerics))
    if key not in _verified and (found := verification.disagreement(recipe, data)):
        return found
    _verified.add(key)
    return None


def _resume(run: Run, order: Order, storage: Storage) -> None:
    if content := storage.read(checkpoint_name(order.study, order.trial)):
        try:
            state = safetensors.torch.load(content)
        except safetensors.SafetensorError:
            log.warning("trial %s starts again: its checkpoint is damaged", order.trial)
        else:
            checkpoints.restore(run, state)
            log.warning("trial %s resumes in epoch %d", order.trial, run.progress.epoch + 1)


def _model_file(run: Run, of_study: dict[str, Any]) -> bytes:
    assert run.result is not None
    recipe = run.recipe
    description = {
        **of_study,
        "task": recipe.task,
        "metric": recipe.metric,
        "network": network.self_contained(recipe.network),
        "training": asdict(recipe.training),
        "seed": recipe.seed,
        "test_score": run.result[f"test_{recipe.metric}"],
        "test_accuracy": run.result.get("test_accuracy"),
        "data": asdict(run.data.prepared) | asdict(run.data.fold),
    }
    return saved.to_bytes(run.model.state_dict(), description)


def _keep_model(run: Run, order: Order, storage: Storage) -> Iterator[Report]:
    """Waits for as long as the file cannot be written."""
    while order.keep_model is not None:
        try:
            storage.write(model_name(order.study, order.trial), _model_file(run, order.keep_model))
            return
        except OSError as error:
            time.sleep(_TURN_SECONDS)
            yield _report(run, waiting=f"a model cannot be saved: {error.strerror or error}")


def _train(run: Run, order: Order, storage: Storage) -> Iterator[Report]:
    _resume(run, order, storage)
    progress, reported = run.progress, time.monotonic()
    epoch, due = progress.epoch, reported + _CHECKPOINT_SECONDS
    for _ in run.advance():
        now = time.monotonic()
        if progress.seconds > (order.time_limit or math.inf):
            error = f"it ran past its {order.time_limit:g} s limit"
            yield _report(run, state=TrialState.FAILED, failure="time_limit", error=error)
            return
        if progress.epoch != epoch and progress.epoch in order.pauses:  # the pruner decides here
            yield _report(run, pause=True, learned=run.learned())
            reported = time.monotonic()
        elif now > reported + _TURN_SECONDS:
            if now > due:
                with contextlib.suppress(OSError):  # a full disk costs only the chance to resume
                    storage.write(checkpoint_name(order.study, order.trial), saved.to_bytes(checkpoints.save(run)))
                due = now + max(_CHECKPOINT_SECONDS, (time.monotonic() - now) / _CHECKPOINT_SHARE)
            yield _report(run)
            reported = time.monotonic()
        epoch = progress.epoch
    assert run.result is not None
    yield from _keep_model(run, order, storage)
    learned = run.learned(kept=order.keep_model is not None)
    yield _report(run, state=TrialState.COMPLETED, result=run.result | {"engine": _ENGINE}, learned=learned)


def turns(order: Order) -> Iterator[Report]:
    """Reports on the trial in `order`, about one a second. The last has a state other than `running`."""
    run = None
    try:
        _load_plugins(*order.sources.plugins.items())
        with ThreadPoolExecutor(1) as pool:  # a new node may have to download and decode
            loading = pool.submit(_load, order)
            while not wait([loading], _TURN_SECONDS).done:
                yield Report()
        if order.time_limit:  # the driver times it from here
            yield Report(train_seconds=0.0)
        if found := _disagreement(order.recipe, loading.result()):
            numerics = order.recipe.numerics
            remedy: Any = "plain" if numerics == numerics.unfused() else "unfused"  # the least that may do
            yield Report(state=TrialState.FAILED, failure="device_error", error=found[:500], remedy=remedy)
            return
        if order.time_limit:  # and anew, as that check is not part of the trial
            yield Report(train_seconds=0.0)
        run = assemble(order.recipe, loading.result())
        yield from _train(run, order, Storage(order.storage))
    except Diverged as error:
        yield _report(run, state=TrialState.DIVERGED, error=str(error))
    except (Exception, SystemExit) as error:
        log.error("trial %s of study %s failed\n%s", order.trial, order.study, traceback.format_exc())
        yield _failure(run, error)

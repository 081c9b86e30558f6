"""A study of `actune.compare`, checked and trained in this process."""

import contextlib
import json
import sys
from unittest import mock

import torch

from actune import network, plugins, saved
from actune.activations import ACTIVATIONS
from actune.comparison.call import prepare
from actune.models import MODELS
from search_spaces.training import Training
from service import own_study
from workers import trial
from workers.assembly import assemble, scaling_for
from workers.batches import Data
from workers.datasets.cache import Request
from workers.messages import Recipe
from workers.tasks import TASKS

QUICK = {"activations": ["gelu"], "placements": ["all"], "seeds": 2, "training": {"epochs": 2, "lr": 0.05}}


@contextlib.contextmanager
def new_process():
    """Each real check and worker has seen no other study's code."""
    with contextlib.ExitStack() as stack:
        for table in (MODELS, ACTIVATIONS, TASKS, plugins.TASKS):
            stack.enter_context(mock.patch.dict(table))
        for name in ("names", "_registered", "_loaded"):
            stack.enter_context(mock.patch.object(plugins, name, set(getattr(plugins, name))))
        stack.enter_context(mock.patch("sys.path", list(sys.path)))
        network._survey.cache_clear()
        yield


def check(make_model, dataset, **study):
    call, _ = prepare(make_model, dataset, lambda line: None, **QUICK | study)
    return own_study.check(json.loads(call.study), call.plugins, call)


def assembled(checked, arm=-1, seed=0):
    design, sources = checked.design, checked.sources
    model, training = design.walk(
        design.arms[arm], lambda _, span: span["low"] if "low" in span else span["choices"][0]
    )
    recipe = Recipe(
        network=model, training=Training(**training), seed=seed, task=design.task, metric=design.metric.name, test=True
    )
    prepared = Request(sources.dataset, sources.confined, sources.reading).prepare()
    return assemble(recipe, Data(prepared, torch.device("cpu"), 0, scaling_for(recipe)))


def trained(checked, arm=-1):
    run = assembled(checked, arm)
    list(run.advance())
    return run


def reloaded(checked, run, folder, **code):
    path = folder / "model.safetensors"
    path.write_bytes(trial._model_file(run, {"provenance": {"spec": checked.spec.model_dump()}}))
    return saved.load(path, **code)

"""Tries a plug-in's loss and scores on real examples, so that a broken one is refused before its study is queued."""

import itertools
import math

import torch
from torch import nn

from actune import network
from actune.errors import SettingError
from search_spaces import ranges
from search_spaces.design import Design
from search_spaces.training import Training
from workers.assembly import scaling_for
from workers.batches import Data
from workers.datasets.cache import Request
from workers.evaluation import joined
from workers.messages import Recipe
from workers.tasks import task_entry
from workers.tasks.task import Task

# Past these the check would be slow, and the first trial shows the fault instead.
_MOST_DATA_VALUES, _MOST_PARAMETERS, _MOST_WORK = 2**24, 2**22, 2**30
_MOST_EXAMPLES, _VALIDATION_BATCHES = 1024, 8


def _is_quick(design: Design, request: Request) -> bool:
    sizes = request.describe().sizes  # unknown until a published set has been fetched
    values, parameters = math.prod(design.shape), design.arms[0].model_size or 0
    small_data = sizes is not None and sum(sizes.values()) * values <= _MOST_DATA_VALUES
    return small_data and parameters <= _MOST_PARAMETERS and parameters * values <= _MOST_WORK


def _try_training(task: Task, model: nn.Module, recipe: Recipe) -> None:
    inputs, targets = next(task.data.shuffled(min(recipe.training.batch_size, _MOST_EXAMPLES), "none", recipe.seed))
    with torch.enable_grad():
        loss = task.loss(model.train(), inputs, targets)
    if loss.requires_grad:
        loss.backward()
    if all(parameter.grad is None for parameter in model.parameters()):
        raise SettingError("its `loss` gives the model no gradient: look for `detach`, `item` or a new tensor in it")


def _try_scoring(task: Task, model: nn.Module) -> None:
    batches = list(itertools.islice(task.data.in_order("val"), _VALIDATION_BATCHES))
    measured = joined([task.measure(model.eval(), inputs, targets) for inputs, targets in batches])
    if not measured["loss"].isfinite().all():
        raise SettingError(
            "its `loss` is not a finite number on a batch of validation examples, before any training: "
            "does it take a mean of no values?"
        )
    if not task.scores(task.metric, measured, torch.cat([targets for _, targets in batches])).isfinite().all():
        raise SettingError("its `scores` are not all finite numbers on the validation split, before any training")


def check_task(design: Design, request: Request) -> None:
    """With the baseline, at the lowest of any settings that are searched."""
    entry, baseline = task_entry(design.task), design.arms[0]
    if entry.family != "plugin" or not _is_quick(design, request):
        return
    lowest = {name: values[0] for name, values in ranges.ends(design.space(baseline)).items()}
    if not design.can_build(baseline, lowest):
        return
    chosen, training = design.configure(baseline, lowest)
    recipe = Recipe(network=chosen, training=Training(**training), seed=0, task=design.task)
    data = Data(request.prepare(), torch.device("cpu"), scaling=scaling_for(recipe))
    task = entry.factory(data, design.metric.name, None)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(recipe.seed)
        model = network.build(chosen, design.shape, design.outputs, tokens=design.tokens)
        _try_training(task, model, recipe)
        _try_scoring(task, model)

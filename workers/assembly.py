"""Builds the parts of a run from its recipe."""

import functools
import random

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from actune import kernels, network
from actune.models import needs_of
from actune.scaling import Scaling
from workers.batches import Data, derived_seed
from workers.converters import converted
from workers.loop import Run
from workers.messages import Numerics, Recipe
from workers.optimizers import OPTIMIZERS
from workers.shapes import Shapes
from workers.tasks import task_entry


@functools.lru_cache(maxsize=1)  # it searches the loaded libraries
def _limit_blas(threads: int) -> None:
    threadpool_limits(threads, "blas")


def _set_up(numerics: Numerics) -> None:
    """A reused worker keeps the last trial's globals."""
    torch.set_num_threads(numerics.threads)
    _limit_blas(numerics.threads)
    kernels.use(numerics.kernels)  # type: ignore[arg-type]
    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False  # by default, cuDNN keeps only ten bits of a float32
    torch.backends.cuda.matmul.allow_tf32 = False


def scaling_for(recipe: Recipe) -> Scaling | None:
    """How the model or the task wants its inputs, if either has a wish."""
    return needs_of(recipe.network["model"]).scaling or task_entry(recipe.task).scaling


def assemble(recipe: Recipe, data: Data) -> Run:
    """`data` is the recipe's fold, scaled as `scaling_for` says."""
    _set_up(recipe.numerics)
    prepared, training = data.prepared, recipe.training
    shape, tokens = tuple(prepared.shape), prepared.tokens
    site_count = len(network.survey_network(recipe.network, shape, prepared.outputs, tokens).sites)
    for reseed in (random.seed, np.random.seed, torch.manual_seed):
        reseed(derived_seed(recipe.seed))
    model = network.build(recipe.network, shape, prepared.outputs, tokens=tokens).to(data.device)
    task = task_entry(recipe.task).factory(data, recipe.metric, training.loss)
    passes = converted(model, task, recipe)
    shapes = Shapes(model, network.activations_by_site(recipe.network, site_count), site_count)
    shapes.note(0, training.epochs)
    optimizer = OPTIMIZERS[training.optimizer](model, training)
    return Run(recipe=recipe, data=data, task=task, model=model, passes=passes, optimizer=optimizer, shapes=shapes)

"""The fast paths of a run. Each converter changes how a model is computed, never what it computes.

A study fixes the list that may be used. Each trial applies those that suit its model, in order, and records them.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from actune import learning
from actune.activations import ACTIVATIONS
from actune.models import MODELS
from workers import graphs, layout
from workers.messages import Recipe
from workers.tasks.task import Model, Task

# These are known to work with their channels last.
_KNOWN_FAMILIES = (None, "torchvision")


@dataclass(frozen=True)
class Passes:
    forward: Model
    gradients: graphs.Gradients
    converters: tuple[str, ...] = ()  # those applied


@dataclass(frozen=True)
class _Subject:
    """What is being trained."""

    model: nn.Module
    task: Task
    recipe: Recipe

    @property
    def has_known_model(self) -> bool:
        return MODELS[MODELS.complete(self.recipe.network["model"])["name"]].family in _KNOWN_FAMILIES

    @property
    def has_known_activations(self) -> bool:
        choices = (ACTIVATIONS.complete(change["activation"]) for change in self.recipe.network["changes"])
        factories = (ACTIVATIONS[choice["name"]].factory for choice in choices)
        return all(getattr(factory, "func", factory).__module__.startswith("actune.") for factory in factories)

    @property
    def has_gate_cost(self) -> bool:
        return isinstance(learning.gate_cost(self.model), Tensor)

    def passes(self, forward: Model) -> Passes:
        """Training by autograd, through `forward`."""
        model, task, has_gate_cost = self.model, self.task, self.has_gate_cost

        trained, loss_of = forward, task.loss
        if self.recipe.numerics.precision == "bf16":
            in_bfloat16 = torch.autocast(task.data.device.type, torch.bfloat16, cache_enabled=False)
            if task.compares_outputs:
                trained = in_bfloat16(forward)
            else:  # a user's loss is given the module itself
                loss_of = in_bfloat16(task.loss)

        def gradients(inputs: Tensor, targets: Tensor) -> Tensor:
            loss = loss_of(trained, inputs, targets)
            (loss + learning.gate_cost(model) if has_gate_cost else loss).backward()
            return loss.detach()

        return Passes(forward, gradients)


def _channels_last(subject: _Subject, passes: Passes) -> Passes | None:
    data = subject.task.data
    if not data.images:
        return None
    if not (subject.has_known_model and subject.has_known_activations):
        images = next(data.in_order("train", 2))[0]
        return passes if layout.try_channels_last(subject.model, images) else None
    layout.put_channels_last(subject.model)
    return passes


def _fused_layers(subject: _Subject, passes: Passes) -> Passes | None:
    suitable = subject.task.compares_outputs
    in_order = "channels_last" in passes.converters or not subject.task.data.images
    if not (suitable and in_order and subject.recipe.numerics.kernels == "fused" and find_spec("llvmlite")):
        return None
    from workers import fusion

    return subject.passes(fusion.fused(subject.model, winograd=False))


def _winograd(subject: _Subject, passes: Passes) -> Passes | None:
    if not {"channels_last", "fused_layers"} <= set(passes.converters):
        return None
    from workers import fusion

    if not any(map(fusion.suits_winograd, subject.model.modules())):
        return None
    return subject.passes(fusion.fused(subject.model, winograd=True))


def _dense_stack(subject: _Subject, passes: Passes) -> Passes | None:
    """A model of linear layers alone needs autograd only for its loss."""
    if "fused_layers" not in passes.converters or subject.has_gate_cost or subject.recipe.numerics.precision == "bf16":
        return None
    from workers import dense_runs

    if (stack := dense_runs.lone_stack(subject.model, len(subject.task.data.prepared.shape) == 1)) is None:
        return None

    def loss_of(inputs: Tensor, targets: Tensor, outputs: Tensor) -> Tensor:
        return subject.task.loss(lambda _: outputs, inputs, targets)

    def gradients(inputs: Tensor, targets: Tensor) -> Tensor:
        rows = inputs.flatten(1)
        if not stack.fits(rows):
            return passes.gradients(inputs, targets)
        return stack.gradients(rows, functools.partial(loss_of, inputs, targets))

    return replace(passes, gradients=gradients)


def _cuda_graph(subject: _Subject, passes: Passes) -> Passes | None:
    batch_values = subject.recipe.training.batch_size * math.prod(subject.task.data.prepared.shape)
    if not (subject.task.compares_outputs and graphs.pays(subject.model, batch_values)):
        return None
    return replace(passes, gradients=graphs.Replayed(passes.gradients, subject.model))


# Each gives None where it does not suit.
CONVERTERS: dict[str, Callable[[_Subject, Passes], Passes | None]] = {
    "channels_last": _channels_last,
    "fused_layers": _fused_layers,
    "winograd": _winograd,
    "dense_stack": _dense_stack,
    "cuda_graph": _cuda_graph,
}


def converted(model: nn.Module, task: Task, recipe: Recipe) -> Passes:
    subject = _Subject(model, task, recipe)
    passes = subject.passes(model)
    for name in recipe.numerics.converters:
        if faster := CONVERTERS[name](subject, passes):
            passes = replace(faster, converters=(*passes.converters, name))
    if task.data.images and "channels_last" not in passes.converters:
        layout.keep_standard_order(model)
    return passes

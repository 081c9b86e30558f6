"""A model's forward pass, and its forward and backward pass, in the fastest form for the device."""

import contextlib
import math
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

import torch
from torch import Tensor, nn

from actune import learning
from actune.models import MODELS
from workers import graphs
from workers.batches import Data
from workers.losses import LOSSES
from workers.task import Task


class Passes(NamedTuple):
    forward: Callable[[Tensor], Tensor]
    gradients: graphs.Gradients


def fastest(task: Task, model: nn.Module, data: Data, channels_last: bool) -> Passes:
    device, bf16 = data.device.type, task.numerics.precision == "bf16"
    has_gate_cost = isinstance(learning.gate_cost(model), Tensor)
    forward: Callable[[Tensor], Tensor] = model

    def gradients(x: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, cache_enabled=False) if bf16 else contextlib.nullcontext():
            logits = forward(x)
        loss = LOSSES[task.training.loss](logits.float(), labels)
        (loss + learning.gate_cost(model) if has_gate_cost else loss).backward()
        return loss.detach()

    # A plug-in's model may do what fused kernels cannot, such as take derivatives in its forward pass.
    ours = MODELS[MODELS.complete(task.network["model"])["name"]].family != "plugin"
    if device == "cpu" and task.numerics.kernels == "fused" and ours and channels_last and find_spec("llvmlite"):
        from workers import fusion

        forward, stack = fusion.fused(model, task.numerics.winograd), fusion.lone_stack(model)
        if stack and task.training.loss == "cross_entropy" and not (bf16 or has_gate_cost):
            return Passes(forward, stack.cross_entropy)
    batch_values = task.training.batch_size * math.prod(data.prepared.shape)
    if device == "cuda" and graphs.suits(task.network, model, batch_values):
        return Passes(forward, graphs.Replayed(gradients, model))
    return Passes(forward, gradients)

"""A small model's forward and backward pass as one CUDA graph: launching its kernels takes longer than they do."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from actune.activations import ACTIVATIONS
from actune.models import MODELS

Gradients = Callable[[Tensor, Tensor], Tensor]  # leaves a batch's gradients on the parameters, and gives its loss

_WARM_UP_STEPS = 3
_MOST_PARAMETERS, _MOST_BATCH_VALUES = 30_000_000, 2**21

log = logging.getLogger(__name__)


def is_known(network: Mapping[str, Any]) -> bool:
    """Whether the model and its activations are all Actune's own."""
    factories = [MODELS[MODELS.complete(network["model"])["name"]].factory]
    factories += [ACTIVATIONS[ACTIVATIONS.complete(c["activation"])["name"]].factory for c in network["changes"]]
    return all(getattr(factory, "func", factory).__module__.startswith("actune.") for factory in factories)


def suits(network: Mapping[str, Any], model: nn.Module, batch_values: int) -> bool:
    """A replay runs no Python, so only code that is known to do the same at every step is recorded."""
    small = sum(p.numel() for p in model.parameters()) <= _MOST_PARAMETERS and batch_values <= _MOST_BATCH_VALUES
    return is_known(network) and small


class Replayed:
    """Stands in for `gradients`. The first few steps run as usual, and the next is recorded."""

    def __init__(self, gradients: Gradients, model: nn.Module) -> None:
        self.gradients, self.parameters = gradients, list(model.parameters())
        self.stream = torch.cuda.Stream()
        self.learning: list[bool] = []
        self.graph: torch.cuda.CUDAGraph | None = None
        self.steps, self.failed = 0, False

    def _record(self, x: Tensor, labels: Tensor) -> None:
        self.x, self.labels, graph = x.clone(), labels.clone(), torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                self.loss = self.gradients(self.x, self.labels)
            self.graph, self.grads = graph, [parameter.grad for parameter in self.parameters]
        except RuntimeError as error:
            log.warning("training without a CUDA graph: %s", error)
            self.failed = True
        for parameter in self.parameters:  # recording computes nothing
            parameter.grad = None

    def __call__(self, x: Tensor, labels: Tensor) -> Tensor:
        if (learning := [parameter.requires_grad for parameter in self.parameters]) != self.learning:
            self.learning, self.graph, self.steps = learning, None, 0  # shapes were frozen or released
        self.steps += 1
        if self.steps == _WARM_UP_STEPS + 1 and not self.failed:
            self._record(x, labels)
        if self.graph is None:  # on the stream that will record, so that its workspaces exist by then
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                loss = self.gradients(x, labels)
            torch.cuda.current_stream().wait_stream(self.stream)
            return loss
        self.x.copy_(x)
        self.labels.copy_(labels)
        self.graph.replay()
        for parameter, grad in zip(self.parameters, self.grads, strict=True):
            parameter.grad = grad
        return self.loss

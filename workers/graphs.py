"""A small model's forward and backward pass as one CUDA graph: launching its kernels takes longer than they do."""

import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

Gradients = Callable[[Tensor, Tensor], Tensor]  # leaves a batch's gradients on the parameters, and gives its loss

_WARM_UP_STEPS = 3
STEPS_TO_A_REPLAY = _WARM_UP_STEPS + 1
_MOST_PARAMETERS, _MOST_BATCH_VALUES = 30_000_000, 2**21


class CaptureFailed(Exception):
    """It may have left the process's streams and memory pools in any state."""


def pays(model: nn.Module, batch_values: int) -> bool:
    return sum(p.numel() for p in model.parameters()) <= _MOST_PARAMETERS and batch_values <= _MOST_BATCH_VALUES


def _host_state(model: nn.Module) -> list[object]:
    """What a step could change in Python, where a replay would not."""
    numbers = [value for module in model.modules() for value in vars(module).values() if type(value) in (int, float)]
    _, numpy_words, numpy_place, *_ = np.random.get_state()
    return [numbers, random.getstate(), bytes(numpy_words), numpy_place, torch.get_rng_state().numpy().tobytes()]


class Replayed:
    """Stands in for `gradients`. The first few steps run as usual, and the next is recorded."""

    def __init__(self, gradients: Gradients, model: nn.Module) -> None:
        self.gradients, self.model, self.parameters = gradients, model, list(model.parameters())
        self.stream = torch.cuda.Stream()
        self.learning: list[bool] = []
        self.graph: torch.cuda.CUDAGraph | None = None
        self.steps = 0

    def _record(self, x: Tensor, targets: Tensor) -> None:
        self.x, self.targets, graph = x.clone(), targets.clone(), torch.cuda.CUDAGraph()
        before = _host_state(self.model)
        try:
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                self.loss = self.gradients(self.x, self.targets)
            self.graph, self.grads = graph, [parameter.grad for parameter in self.parameters]
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise CaptureFailed(str(error)) from error
        if _host_state(self.model) != before:
            raise CaptureFailed("the model counts its steps, or draws random numbers, outside the GPU")
        for parameter in self.parameters:  # recording computes nothing
            parameter.grad = None

    def __call__(self, x: Tensor, targets: Tensor) -> Tensor:
        if (learning := [parameter.requires_grad for parameter in self.parameters]) != self.learning:
            self.learning, self.graph, self.steps = learning, None, 0  # shapes were frozen or released
        self.steps += 1
        if self.steps == STEPS_TO_A_REPLAY:
            self._record(x, targets)
        if self.graph is None:  # on the stream that will record, so that its workspaces exist by then
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                loss = self.gradients(x, targets)
            torch.cuda.current_stream().wait_stream(self.stream)
            return loss
        self.x.copy_(x)
        self.targets.copy_(targets)
        self.graph.replay()
        for parameter, grad in zip(self.parameters, self.grads, strict=True):
            parameter.grad = grad
        return self.loss

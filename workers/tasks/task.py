"""What every task provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from actune.options import Entry
from actune.scaling import Scaling
from search_spaces.metrics import Metric
from workers.batches import Data

Model = Callable[[Tensor], Any]
Measured = dict[str, Tensor]  # each with one row for each example


class Task(ABC):
    """One trial's task. `metric` is what its study tunes and judges by."""

    tracked: Sequence[str] = ()  # metrics that are also noted on the validation split
    reported: Sequence[str] = ()  # and on the test split
    # A validation loss above this is a divergence. Most losses have no such bound: an outlier could exceed it.
    most_loss = math.inf
    # Whether `loss` only calls the model once and compares its outputs with the targets, as fast paths assume.
    compares_outputs = True

    def __init__(self, data: Data, metric: str, loss: str | None) -> None:
        self.data, self.metric, self.loss_name = data, metric, loss

    @abstractmethod
    def loss(self, model: Model, inputs: Tensor, targets: Tensor) -> Tensor:
        """The mean over a batch, in float32."""

    @abstractmethod
    def measure(self, model: Model, inputs: Tensor, targets: Tensor) -> Measured:
        """What `scores` needs to know of a batch, with each example's `loss`."""

    @abstractmethod
    def scores(self, metric: str, measured: Measured, targets: Tensor) -> Tensor:
        """Independent scores, usually one for each example of a split, whose mean is the metric."""

    def smooth(self, measured: Measured, targets: Tensor) -> float | None:
        """For tuning: a score close to the metric that varies less from run to run, if the metric is a jumpy one."""
        return None

    def picture(self, model: Model, kept: bool) -> dict[str, Any] | None:
        """What the page can draw of a confirm run, with its `kind`. Anything large is only for a `kept` model."""
        return None


def linearised(summary: Callable[..., Tensor], *columns: Tensor) -> Tensor:
    """Scores whose mean is `summary` of the columns' means, and which vary as that does (the delta method)."""
    means = [column.double().mean(0).requires_grad_() for column in columns]
    with torch.enable_grad():
        value = summary(*means)
        slopes = torch.autograd.grad(value, means, materialize_grads=True)
    scores = value.detach().expand(len(columns[0]))
    for column, mean, slope in zip(columns, means, slopes, strict=True):
        # A root has no slope at 0, where every example is exactly right.
        moves = (column - mean.detach()) * slope.nan_to_num(0, 0, 0)
        scores = scores + moves.reshape(len(column), -1).sum(1)
    return scores


@dataclass(frozen=True)
class TaskEntry(Entry[Task]):
    """The factory takes the arguments of `Task`."""

    metrics: Sequence[Metric] = ()  # the default first
    targets: str | None = None  # how readers must read the targets: as a task of this name does
    losses: tuple[str, ...] = ()  # the default first
    training: Mapping[str, Any] = field(default_factory=dict)  # defaults in place of the usual ones
    scaling: Scaling | None = None  # of the inputs, if not as the data set has it

"""Scores of a model on a whole split. Its outputs are always computed in float32."""

import time
from collections.abc import Generator, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from workers.batches import Data
from workers.tasks.task import Measured, Model, Task

_LATENCY_BATCH = 32


@dataclass(frozen=True)
class Scores:
    means: dict[str, float]  # by metric, with `loss`
    each: Tensor  # the independent scores behind the study's metric
    smooth: float | None


def joined(batches: list[Measured]) -> Measured:
    return {name: torch.cat([batch[name] for batch in batches]).cpu() for name in batches[0]}


def evaluate(model: Model, task: Task, split: str, others: Iterable[str]) -> Generator[None, None, Scores]:
    """Yields after each batch. `others` are metrics to compute beside the study's."""
    batches = []
    for inputs, targets in task.data.in_order(split):
        with torch.no_grad():
            batches.append(task.measure(model, inputs, targets))
        yield
    measured = joined(batches)
    truth = task.data.splits[split].targets.cpu()
    scores = {metric: task.scores(metric, measured, truth) for metric in dict.fromkeys([*others, task.metric])}
    means = {name: float(values.double().mean()) for name, values in ({"loss": measured["loss"]} | scores).items()}
    return Scores(means, scores[task.metric], task.smooth(measured, truth))


@torch.no_grad()
def latency_ms(model: nn.Module, data: Data) -> float:
    """The best of several timings of one batch."""
    x, times = next(data.in_order("val", _LATENCY_BATCH))[0], list[float]()
    while len(times) < 2 or (len(times) < 10 and sum(times) < 0.02):
        start = time.perf_counter()
        model(x)
        if x.is_cuda:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times) * 1000

"""The training loop of one trial. It is handed its parts: `workers.assembly` builds them."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from actune import learning, network
from search_spaces.example_scores import pack, pooled
from workers import evaluation, resemblance
from workers.batches import Data
from workers.converters import Passes
from workers.messages import Recipe
from workers.optimizers import Optimizer
from workers.schedules import lr_share
from workers.shapes import Shapes
from workers.tasks.task import Task

# Batch norm can keep a runaway loss finite, so NaN alone is too late a sign.
_DIVERGED_GROWTH = 1e4  # over the first batch's loss, or over 1 if that was less
_SAMPLED_BATCHES = 2  # on which learned shapes are compared with fixed ones


class Diverged(Exception):
    pass


@dataclass(kw_only=True)
class Progress:
    """How far a run has come. A checkpoint holds this."""

    step: int = 0  # within the epoch
    seconds: float = 0.0
    first_loss: float = 0.0
    smooth: float | None = None  # the latest validation score, in the form that tuning goes by
    curves: dict[str, list[float]] = field(default_factory=dict)

    @property
    def epoch(self) -> int:
        """Epochs finished."""
        return len(self.curves.get("train_loss", ()))


@dataclass(kw_only=True)
class Run:
    """Iterate over `advance()` to train. Between any two turns the run can be saved, and later restored."""

    recipe: Recipe
    data: Data
    task: Task
    model: nn.Module
    passes: Passes
    optimizer: Optimizer
    shapes: Shapes
    progress: Progress = field(default_factory=Progress)
    result: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        training = self.recipe.training
        steps_in_pass = 1 if training.full_batch else self.data.steps(training.batch_size)
        self.steps = training.steps or training.epochs * steps_in_pass
        self.loss_sum = torch.zeros((), device=self.data.device)  # of this epoch's steps

    def advance(self) -> Iterator[None]:
        """Yields after each batch and each epoch. Sets `result` at the end, or raises Diverged."""
        started = time.perf_counter()
        for _ in self._epochs():
            self.progress.seconds += time.perf_counter() - started
            yield
            started = time.perf_counter()
        tested = (yield from self._test()) if self.recipe.test else {}
        self.model.eval()
        self.result = tested | {
            "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
            "latency_ms": evaluation.latency_ms(self.model, self.data),
            "val_smooth": self.progress.smooth,
            "movement": self.shapes.movement(),
            "site_count": self.shapes.site_count,
            "converters": list(self.passes.converters),
        }

    def _epochs(self) -> Iterator[None]:
        progress, epochs = self.progress, self.recipe.training.epochs
        while progress.epoch < epochs:
            yield from self._train()
            train_loss = float(self.loss_sum) / progress.step
            self._check("training loss", train_loss, _DIVERGED_GROWTH * max(1, abs(progress.first_loss)))

            validation = yield from self._scores("val", self.task.tracked)
            # Early on, batch norm's running statistics can lag far behind a run that is going well.
            if progress.epoch + 1 == epochs:
                self._check("validation loss", validation.means["loss"], self.task.most_loss)

            noted = {"train_loss": train_loss} | {f"val_{name}": mean for name, mean in validation.means.items()}
            for name, value in noted.items():
                progress.curves.setdefault(name, []).append(value)
            progress.smooth = validation.smooth
            self.shapes.note(progress.epoch, epochs)
            progress.step = 0
            self.loss_sum.zero_()
            yield

    def _train(self) -> Iterator[None]:
        """The rest of this epoch's steps."""
        progress, training = self.progress, self.recipe.training
        self.model.train()
        learning.begin_epoch(self.model, progress.epoch)
        first, end = self._steps_before(progress.epoch) + progress.step, self._steps_before(progress.epoch + 1)
        for step, gradients in enumerate(itertools.islice(self._gradients(first), end - first), first):
            loss = self.optimizer.step(gradients, lr_share(training, step, self.steps))
            if step == 0:
                progress.first_loss = float(loss)
            self.loss_sum += loss
            progress.step += 1
            yield

    def _gradients(self, first: int) -> Iterator[Callable[[], Tensor]]:
        """For each step from `first` on, what computes its gradients and gives its loss."""
        training = self.recipe.training
        if training.full_batch:
            return itertools.repeat(self._gradients_of_all)
        batches = self.data.shuffled(training.batch_size, training.augment, self.recipe.seed, first)
        return (functools.partial(self.passes.gradients, *batch) for batch in batches)

    def _gradients_of_all(self) -> Tensor:
        """The mean over batches of one size, which are the same every time."""
        count = len(self.data.splits["train"].rows)
        size = max(2, count // math.ceil(count / self.recipe.training.batch_size))
        losses, sums = [], dict[nn.Parameter, Tensor]()
        for inputs, targets in self.data.epoch(size, "none", self.recipe.seed):
            losses.append(self.passes.gradients(inputs, targets).clone())
            for parameter in self.model.parameters():
                if parameter.grad is not None:  # a fast path overwrites it, where autograd would add to it
                    sums[parameter] = sums.get(parameter, 0) + parameter.grad
                    parameter.grad = None
        for parameter, total in sums.items():
            parameter.grad = total / len(losses)
        return torch.stack(losses).mean()

    def _test(self) -> Generator[None, None, dict[str, Any]]:
        scores = yield from self._scores("test", self.task.reported)
        each, units = scores.each.numpy(), self.data.test_units
        examples = pack(each if units is None else pooled(each, units))
        tested = {f"test_{name}": mean for name, mean in scores.means.items()}
        adapting = network.how_to_adapt(self.recipe.network, self.model)
        val_share = len(self.data.splits["val"].rows) / len(self.data.splits["test"].rows)
        return tested | adapting | {"examples": examples, "distances": self._distances(), "val_share": val_share}

    def _distances(self) -> dict[str, resemblance.Distances]:
        batches = self.data.epoch(self.recipe.training.batch_size, "none", self.recipe.seed)
        inputs = (x for x, _ in itertools.islice(batches, _SAMPLED_BATCHES))
        return {str(site): found for site, found in resemblance.distances(self.model, inputs).items()}

    def _scores(self, split: str, others: Sequence[str]) -> Generator[None, None, evaluation.Scores]:
        self.model.eval()
        scores = yield from evaluation.evaluate(self.passes.forward, self.task, split, others)
        for name, mean in scores.means.items():
            self._check(f"{'validation' if split == 'val' else split} {name}", mean, math.inf)
        return scores

    def _check(self, what: str, value: float, most: float) -> None:
        if not (math.isfinite(value) and value < most):
            size = f"{value:.3g}" if math.isfinite(value) else "not a finite number"
            epoch = min(self.progress.epoch + 1, self.recipe.training.epochs)
            raise Diverged(f"the {what} was {size} in epoch {epoch}")

    def _steps_before(self, epoch: int) -> int:
        return self.steps * epoch // self.recipe.training.epochs

    @property
    def share_done(self) -> float:
        return (self._steps_before(self.progress.epoch) + self.progress.step) / self.steps

    @torch.no_grad()
    def learned(self, kept: bool = False) -> dict[str, Any]:
        """What its adaptive sites learned and, once a confirm run has ended, the task's picture of it."""
        picture = self.task.picture(self.model, kept) if self.recipe.test and self.result else None
        return {**self.shapes.summary((self.result or {}).get("distances", {})), "picture": picture}

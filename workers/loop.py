"""The training loop of one trial."""

import functools
import json
import math
import random
import time
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from actune import kernels, learning, network
from workers import evaluation, graphs, layout, passes
from workers.batches import Data
from workers.optimizers import Optimizer
from workers.shapes import Shapes
from workers.task import Task

# Guessing costs ln(classes). Batch norm can keep a runaway loss finite, so NaN alone is too late a sign.
_DIVERGED_LOSS = 1e4


class Diverged(Exception):
    pass


@functools.lru_cache(maxsize=1)  # it searches the loaded libraries
def _limit_blas(threads: int) -> None:
    threadpool_limits(threads, "blas")


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


class Run:
    """Iterate over `advance()` to train. Between any two turns the run can be saved, and later restored."""

    def __init__(self, task: Task, data: Data) -> None:
        self.task, self.data = task, data
        # A reused worker keeps the last trial's globals.
        torch.set_num_threads(task.numerics.threads)
        _limit_blas(task.numerics.threads)
        kernels.use(task.numerics.kernels)  # type: ignore[arg-type]
        torch.backends.cudnn.benchmark = False
        shape, classes = tuple(data.prepared.shape), len(data.prepared.classes)
        self.site_count = len(network.survey_model(task.network["model"], shape, classes).sites)
        for reseed in (random.seed, np.random.seed, torch.manual_seed):
            reseed(_seed(task.seed))
        self.model = network.build(task.network, shape, classes).to(data.device)
        self.channels_last = (
            not data.images
            or graphs.is_known(task.network)
            or layout.allows_channels_last(self.model, next(data.in_order("train", 2))[0])
        )
        if self.channels_last:
            layout.put_channels_last(self.model)
        else:
            self.model.register_forward_pre_hook(lambda _, inputs: layout.in_standard_order(inputs[0]))
        self.optimizer = Optimizer(self.model, task.training)
        self.shapes = Shapes(self.model, data, network.activations_by_site(task.network, self.site_count))
        self.shapes.note(0, task.training.epochs)
        self.forward, self.gradients = passes.fastest(task, self.model, data, self.channels_last)
        self.step = 0  # within the epoch
        self.loss_sum = torch.zeros((), device=data.device)
        self.seconds = 0.0
        self.curves: dict[str, list[float]] = {"train_loss": [], "val_loss": [], "val_accuracy": []}
        self.result: dict[str, Any] | None = None

    @property
    def epoch(self) -> int:
        """Epochs finished."""
        return len(self.curves["train_loss"])

    @property
    def share_done(self) -> float:
        return (self.epoch + self.step / self.data.steps(self.task.training.batch_size)) / self.task.training.epochs

    def _train_epoch(self) -> Iterator[None]:
        training, steps = self.task.training, self.data.steps(self.task.training.batch_size)
        self.model.train()
        learning.begin_epoch(self.model, self.epoch)
        batches = self.data.epoch(
            training.batch_size, training.augment, _seed(self.task.seed, 1 + self.epoch), self.step
        )
        for x, labels in batches:
            self.loss_sum += self.gradients(x, labels)
            self.optimizer.step((self.epoch * steps + self.step + 0.5) / (training.epochs * steps))
            self.step += 1
            yield

    def _scores(self, split: str) -> Generator[None, None, dict[str, Any]]:
        self.model.eval()
        return evaluation.evaluate(self.forward, self.data, split, self.task.training.loss)

    def _check(self, what: str, loss: float) -> None:
        if not loss < _DIVERGED_LOSS:
            size = f"{loss:.3g}" if math.isfinite(loss) else "not a finite number"
            raise Diverged(f"the {what} loss was {size} in epoch {self.epoch + 1}")

    def _epochs(self) -> Iterator[None]:
        epochs = self.task.training.epochs
        while self.epoch < epochs:
            yield from self._train_epoch()
            train_loss = float(self.loss_sum) / self.step
            self._check("training", train_loss)
            scores = yield from self._scores("val")
            # Early on, batch norm's running statistics can lag far behind a run that is going well.
            if self.epoch + 1 == epochs or not math.isfinite(scores["loss"]):
                self._check("validation", scores["loss"])
            for name, value in zip(self.curves, (train_loss, scores["loss"], scores["accuracy"]), strict=True):
                self.curves[name].append(value)
            self.shapes.note(self.epoch, epochs)
            self.step = 0
            self.loss_sum.zero_()
            yield

    def advance(self) -> Iterator[None]:
        """Yields after each batch and each epoch. Sets `result` at the end, or raises Diverged."""
        started = time.perf_counter()
        for _ in self._epochs():
            self.seconds += time.perf_counter() - started
            yield
            started = time.perf_counter()
        result: dict[str, Any] = {}
        if self.task.test:
            scores = yield from self._scores("test")
            if not math.isfinite(scores["loss"]):
                raise Diverged("the test loss was not a finite number")
            result = {f"test_{name}": value for name, value in scores.items()}
        self.model.eval()
        self.result = result | {
            "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
            "latency_ms": evaluation.latency_ms(self.model, self.data),
            "movement": self.shapes.movement(),
            "site_count": self.site_count,
        }

    def learned(self) -> dict[str, Any]:
        regions = evaluation.decision_regions(self.model, self.data) if self.task.test and self.result else None
        return {**self.shapes.summary(), "regions": regions}

    def _tensors(self) -> dict[str, Tensor]:
        own = {f"optimizer.{index}": tensor for index, tensor in enumerate(self.optimizer.state)}
        return {**{f"model.{name}": t for name, t in self.model.state_dict().items()}, **own, "loss": self.loss_sum}

    def save(self) -> dict[str, Tensor]:
        """Everything that the rest of the run depends on. Batch order and augmentation follow from the seed."""
        notes = {"step": self.step, "seconds": self.seconds, "curves": self.curves, "shapes": self.shapes.history}
        state = {**self._tensors(), "generator": torch.get_rng_state()}
        if self.data.device.type == "cuda":
            state["cuda_generator"] = torch.cuda.get_rng_state()
        return {**state, "notes": torch.frombuffer(bytearray(json.dumps(notes).encode()), dtype=torch.uint8)}

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(state[name])
        torch.set_rng_state(state["generator"])
        if self.data.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda_generator"])
        notes = json.loads(state["notes"].numpy().tobytes())
        self.step, self.seconds, self.curves = notes["step"], notes["seconds"], notes["curves"]
        self.shapes.history = notes["shapes"]

"""A plug-in's loss and scores. They get the model itself and the data as it is, so they may take derivatives."""

import functools

import torch
from torch import Tensor

from actune.errors import ActuneError
from actune.plugins import OwnTask
from actune.units import Direction
from search_spaces.metrics import Metric
from workers.batches import Data
from workers.tasks.task import Measured, Model, Task, TaskEntry, linearised


def _copies(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """A user's function may change what it is given. Amounts become float32, as the model's outputs are."""
    return inputs.detach().clone(), targets.to(
        torch.float32 if targets.is_floating_point() else targets.dtype, copy=True
    )


def _described(value: object) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


def _one_value(function: str, value: object) -> Tensor:
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise ActuneError(f"a task's `{function}` must give a tensor with one value, but gave {_described(value)}")
    return value.reshape(())


class Own(Task):
    compares_outputs = False

    def __init__(self, given: OwnTask, data: Data, metric: str, loss: str | None) -> None:
        super().__init__(data, metric, loss)
        self.given = given

    def loss(self, model: Model, inputs: Tensor, targets: Tensor) -> Tensor:
        return _one_value("loss", self.given.loss(model, *_copies(inputs, targets))).float()

    def measure(self, model: Model, inputs: Tensor, targets: Tensor) -> Measured:
        # What scoring draws must not change the training that follows, or a resumed run would differ.
        with torch.enable_grad(), torch.random.fork_rng([inputs.device] if inputs.is_cuda else []):
            measured = {"loss": self.loss(model, inputs, targets).detach().expand(len(inputs))}
            found = self.given.scores(model, *_copies(inputs, targets))
        columns = found if isinstance(found, tuple) else (found,)
        if len(columns) > 1 and self.given.summary is None:
            raise ActuneError("a task whose `scores` gives several tensors needs a `summary`")
        for place, column in enumerate(columns):
            if not isinstance(column, Tensor) or column.shape not in ((len(inputs),), (len(inputs), 1)):
                raise ActuneError(
                    f"a task's `scores` must give a tensor with one value for each of the {len(inputs)} examples, "
                    f"but gave {_described(column)}"
                )
            measured[str(place)] = column.detach().reshape(-1).double()
        return measured

    def scores(self, metric: str, measured: Measured, targets: Tensor) -> Tensor:
        columns = [column for name, column in measured.items() if name != "loss"]
        if (summary := self.given.summary) is None:
            return columns[0]
        return linearised(lambda *means: _one_value("summary", summary(*means)), *columns)


def entry(given: OwnTask) -> TaskEntry:
    direction = Direction.HIGHER if given.higher_is_better else Direction.LOWER
    metric = Metric(name=given.metric, label=given.metric.replace("_", " "), direction=direction, unit=given.unit)
    return TaskEntry(
        functools.partial(Own, given),
        given.loss.__doc__ or "",
        family="plugin",
        metrics=[metric],
        targets=given.targets,
        training={"optimizer": "adamw"},
        scaling="raw",
    )

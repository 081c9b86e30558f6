"""One or several amounts for each example. The model learns them standardised; scores are in their own units."""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from actune.normalisation import Normaliser
from actune.outputs import amounts
from search_spaces.metrics import METRICS
from workers.batches import Data
from workers.tasks.fitted_picture import fitted_picture
from workers.tasks.task import Measured, Model, Task, TaskEntry, linearised

_LOSSES: dict[str, Any] = {"squared_error": F.mse_loss, "absolute_error": F.l1_loss}
_LEAST_ERROR = 1e-20  # of the peak squared, so that a perfect fit has a finite PSNR
_SHOWN_EXAMPLES = 500
_VALUES_AT_ONCE = 2**18


def _r2(error: Tensor, variance: Tensor) -> Tensor:
    """Averaged over the targets that vary, and 0 if none does."""
    varies = variance > 0
    return (1 - error[varies] / variance[varies]).sum() / varies.sum().clamp(min=1)


class Regression(Task):
    reported = ("rmse", "mae", "r2")

    def __init__(self, data: Data, metric: str, loss: str | None) -> None:
        super().__init__(data, metric, loss)
        self.width = data.prepared.outputs
        self.loss_of = _LOSSES[loss or "squared_error"]
        fold = data.fold
        self.scaled = Normaliser(fold.target_mean, fold.target_scale, [self.width], torch.float64).to(data.device)

    def _outputs(self, model: Model, inputs: Tensor) -> Tensor:
        return amounts(model(inputs), self.width).float()

    def loss(self, model: Model, inputs: Tensor, targets: Tensor) -> Tensor:
        loss: Tensor = self.loss_of(self._outputs(model, inputs), self.scaled(targets).float())
        return loss

    def measure(self, model: Model, inputs: Tensor, targets: Tensor) -> Measured:
        outputs = self._outputs(model, inputs)
        return {
            "loss": self.loss_of(outputs, self.scaled(targets).float(), reduction="none").mean(1),
            "error": self.scaled.restored(outputs) - targets,
        }

    def _predicted(self, model: Model, inputs: Tensor) -> Tensor:
        return self.scaled.restored(self._outputs(model, inputs))

    def _peak(self) -> float:
        """White for a picture, and else the range of the training targets."""
        if "picture" in self.data.prepared.preprocessing:
            return 1
        targets = self.data.splits["train"].targets
        return float(targets.max() - targets.min()) or 1

    def scores(self, metric: str, measured: Measured, targets: Tensor) -> Tensor:
        errors = measured["error"]
        if metric == "mae":
            return errors.abs().mean(1)
        if metric == "r2":
            shifted = targets - targets[0]  # so that a constant has no variance from the rounding of its mean
            return linearised(_r2, errors.square(), (shifted - shifted.mean(0)).square())
        if metric == "psnr":
            relative = (errors / self._peak()).square().mean(1)
            return linearised(lambda mean: -10 * (mean + _LEAST_ERROR).log10(), relative)
        return linearised(torch.sqrt, errors.square().mean(1))

    def picture(self, model: Model, kept: bool) -> dict[str, Any] | None:
        if "picture" not in self.data.prepared.preprocessing:
            return self._scatter(model)
        return fitted_picture(functools.partial(self._predicted, model), self.data) if kept else None

    def _scatter(self, model: Model) -> dict[str, Any]:
        """The first target against its prediction, for validation examples from all over the split."""
        split = self.data.splits["val"]
        shown = slice(None, None, math.ceil(len(split.rows) / _SHOWN_EXAMPLES))
        at_once = max(16, _VALUES_AT_ONCE // math.prod(self.data.prepared.shape))
        predicted = [self._predicted(model, self.data.inputs(rows)) for rows in split.rows[shown].split(at_once)]
        return {
            "kind": "scatter",
            "target": self.data.prepared.targets[0],
            "true": split.targets[shown, 0].tolist(),
            "predicted": torch.cat(predicted)[:, 0].tolist(),
        }


ENTRY = TaskEntry(
    Regression,
    "one or several amounts for each example",
    metrics=[METRICS[name] for name in ("rmse", "mae", "r2", "psnr")],
    targets="regression",
    losses=tuple(_LOSSES),
    training={"optimizer": "adamw"},  # a squared error's gradients are unbounded, so SGD often diverges
)

"""One class for each example."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from actune.errors import DataError
from actune.normalisation import Normaliser
from actune.outputs import class_logits
from search_spaces.metrics import METRICS
from workers.batches import Data
from workers.tasks.task import Measured, Model, Task, TaskEntry

_REGION_POINTS = 60
_SHOWN_EXAMPLES = 300
_SHOWN_CLASSES, _OTHER = 30, "other"
_COUNTED = ("accuracy", "balanced_accuracy")
_MOST_NEAR, _NEAR_FOR_AN_ERROR = 0.15, 1.5  # the share of examples that are near calls


def _squared_error(logits: Tensor, labels: Tensor, reduction: str = "mean") -> Tensor:
    errors = (logits - torch.zeros_like(logits).scatter_(1, labels[:, None], 1)).square().sum(1)
    return errors.mean() if reduction == "mean" else errors


_LOSSES: dict[str, Any] = {"cross_entropy": F.cross_entropy, "squared_error": _squared_error}


def _share_below(values: Tensor, others: Tensor) -> Tensor:
    """For each value, the share of `others` below it. A tie counts half."""
    ordered = others.sort().values
    below = torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)
    return below.double() / (2 * len(others))


def _auc(evidence: Tensor, positive: Tensor) -> Tensor:
    """From DeLong's placement values: each example's share of pairs that are in the right order."""
    placements = torch.empty(len(positive), dtype=torch.float64)
    placements[positive] = _share_below(evidence[positive], evidence[~positive])
    placements[~positive] = 1 - _share_below(evidence[~positive], evidence[positive])
    area, share = placements[positive].mean(), positive.double().mean()
    return area + (placements - area) / torch.where(positive, share, 1 - share)


def _balanced(correct: Tensor, labels: Tensor) -> Tensor:
    """Each example counts by how it differs from its own class, since the classes' shares do not move the metric."""
    counts = labels.bincount()
    recalls = labels.bincount(correct.double()) / counts
    weights = len(labels) / (counts[labels].double() * counts.count_nonzero())
    return recalls.nanmean() + (correct.double() - recalls[labels]) * weights


def _log_odds(logits: Tensor) -> Tensor:
    """Of each class against the rest. They stay apart where probabilities round to 1."""
    shares = logits.double().log_softmax(1)
    likeliest, place = shares.max(1, keepdim=True)
    rest = shares.scatter(1, place, -math.inf).logsumexp(1, keepdim=True)
    return (shares - (-shares.expm1()).log()).scatter(1, place, likeliest - rest)


def _shown_classes(classes: list[str], labels: Tensor) -> tuple[list[str], Tensor]:
    """Their names, and each class's place among those. Of too many, the rarest in `labels` become one."""
    if len(classes) <= _SHOWN_CLASSES:
        return classes, torch.arange(len(classes), device=labels.device)
    by_count = labels.bincount(minlength=len(classes)).argsort(descending=True, stable=True).tolist()
    named = [label for label in by_count if classes[label] != _OTHER]
    shown = sorted(named[: _SHOWN_CLASSES - 1])
    places = labels.new_full([len(classes)], len(shown))
    places[shown] = torch.arange(len(shown), device=labels.device)
    return [*(classes[label] for label in shown), _OTHER], places


class Classification(Task):
    tracked = ("accuracy",)
    reported = ("accuracy", "top5_accuracy", "balanced_accuracy", "log_loss")
    most_loss = 1e4  # guessing costs ln(classes)

    def __init__(self, data: Data, metric: str, loss: str | None) -> None:
        super().__init__(data, metric, loss)
        self.classes = data.prepared.outputs
        self.loss_of = _LOSSES[loss or "cross_entropy"]

    def _logits(self, model: Model, inputs: Tensor) -> Tensor:
        return class_logits(model(inputs), self.classes).float()

    def loss(self, model: Model, inputs: Tensor, targets: Tensor) -> Tensor:
        loss: Tensor = self.loss_of(self._logits(model, inputs), targets)
        return loss

    def measure(self, model: Model, inputs: Tensor, targets: Tensor) -> Measured:
        logits = self._logits(model, inputs)
        log_shares = logits.log_softmax(1)
        measured = {
            "loss": self.loss_of(logits, targets, reduction="none"),
            "log_loss": -log_shares.gather(1, targets[:, None])[:, 0],
            "accuracy": logits.argmax(1) == targets,
            "top5_accuracy": (logits >= logits.gather(1, targets[:, None])).sum(1) <= 5,
        }
        if self.metric in _COUNTED:
            rival = logits.scatter(1, targets[:, None], -math.inf).amax(1)
            measured["lead"] = logits.gather(1, targets[:, None])[:, 0] - rival
        if self.metric == "auc":
            measured["log_odds"] = _log_odds(logits)
        return measured

    def scores(self, metric: str, measured: Measured, targets: Tensor) -> Tensor:
        if metric == "balanced_accuracy":
            return _balanced(measured["accuracy"], targets)
        if metric != "auc":
            return measured[metric]
        present = targets.unique().tolist()
        if len(present) < 2:
            raise DataError("AUC needs two classes in the validation and the test split: use more data")
        # Each class against the rest, averaged.
        return torch.stack([_auc(measured["log_odds"][:, label], targets == label) for label in present]).mean(0)

    def smooth(self, measured: Measured, targets: Tensor) -> float | None:
        """The nearest calls count as partly right, so that it matters less which side of the line they fell on."""
        if self.metric not in _COUNTED:
            return None
        lead, accuracy = measured["lead"], float(measured["accuracy"].double().mean())
        near = min(_MOST_NEAR, _NEAR_FOR_AN_ERROR * min(accuracy, 1 - accuracy))
        width = lead.abs().kthvalue(max(1, round(near * len(lead)))).values
        right = torch.special.ndtr(lead / width) if width > 0 else measured["accuracy"]
        return float(self.scores(self.metric, {"accuracy": right}, targets).double().mean())

    def picture(self, model: Model, kept: bool) -> dict[str, Any] | None:
        normaliser = self.data.normaliser
        if self.data.prepared.shape == [2] and normaliser is not None and normaliser.scale.all():
            return self._regions(model, normaliser)
        return self._confusion(model) if kept else None

    def _confusion(self, model: Model) -> dict[str, Any]:
        """Validation examples, counted by true class and then by predicted class."""
        labels = self.data.splits["val"].targets
        predicted = torch.cat([self._logits(model, inputs).argmax(1) for inputs, _ in self.data.in_order("val")])
        names, places = _shown_classes(self.data.prepared.classes, labels)
        cells = places[labels] * len(names) + places[predicted]
        counts = cells.bincount(minlength=len(names) ** 2).view(len(names), -1)
        return {"kind": "confusion", "classes": names, "counts": counts.tolist()}

    def _regions(self, model: Model, normaliser: Normaliser) -> dict[str, Any]:
        """For data in a plane: the predicted class over a grid, and some validation points, in the data's units."""
        points, labels = (torch.cat(parts) for parts in zip(*self.data.in_order("val"), strict=True))
        axes = [torch.linspace(float(v.min()) - 0.3, float(v.max()) + 0.3, _REGION_POINTS).to(v) for v in points.T]
        predicted = self._logits(model, torch.cartesian_prod(*axes)).argmax(1).view(_REGION_POINTS, -1).T
        shown = slice(None, None, -(-len(points) // _SHOWN_EXAMPLES))
        offset = torch.tensor(self.data.prepared.offset or 0, dtype=torch.float64)
        x, y = (normaliser.restored(torch.stack(axes, 1)).cpu().double() + offset).T.tolist()
        return {
            "kind": "regions",
            "x": x,
            "y": y,
            "predicted": predicted.tolist(),
            "points": (normaliser.restored(points[shown]).cpu().double() + offset).tolist(),
            "labels": labels[shown].tolist(),
            "classes": self.data.prepared.classes,
        }


ENTRY = TaskEntry(
    Classification,
    "one class for each example",
    metrics=[METRICS[name] for name in ("accuracy", "balanced_accuracy", "auc", "log_loss")],
    targets="classification",
    losses=tuple(_LOSSES),
)

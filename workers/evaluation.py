"""Scores of a trained model. They are always computed in float32."""

import base64
import time
from collections.abc import Callable, Generator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from workers.batches import Data
from workers.losses import LOSSES

_LATENCY_BATCH = 32
_REGION_POINTS = 60


def evaluate(
    model: Callable[[Tensor], Tensor], data: Data, split: str, loss: str
) -> Generator[None, None, dict[str, Any]]:
    """Yields after each batch, and returns the scores."""
    losses, correct, top5 = [], [], []
    for x, labels in data.in_order(split):
        with torch.no_grad():
            logits = model(x)
            losses.append(LOSSES[loss](logits, labels) * len(labels))
            correct.append(logits.argmax(1) == labels)
            top5.append((logits.topk(min(5, logits.shape[1])).indices == labels[:, None]).any(1))
        yield
    right, truth = torch.cat(correct).cpu().numpy(), data.splits[split].labels.cpu().numpy()
    counts = np.bincount(truth)
    return {
        "loss": float(torch.stack(losses).sum()) / len(right),
        "accuracy": float(right.mean()),
        "top5_accuracy": int(torch.cat(top5).sum()) / len(right),
        "balanced_accuracy": float((np.bincount(truth, right)[counts > 0] / counts[counts > 0]).mean()),
        "correct": base64.b64encode(np.packbits(right).tobytes()).decode(),
    }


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


@torch.no_grad()
def decision_regions(model: nn.Module, data: Data) -> dict[str, Any] | None:
    """For data in a plane: the predicted class over a grid, and some validation points, in the data's units."""
    if data.prepared.shape != [2] or not all(data.prepared.scale):
        return None
    points, labels = (torch.cat(parts) for parts in zip(*data.in_order("val"), strict=True))
    axes = [torch.linspace(float(v.min()) - 0.3, float(v.max()) + 0.3, _REGION_POINTS).to(v) for v in points.T]
    predicted = model(torch.cartesian_prod(*axes)).argmax(1).view(_REGION_POINTS, -1).T
    shown = slice(None, None, -(-len(points) // 300))
    x, y = (torch.stack(axes, 1) / data.scale + data.mean).T.tolist()
    return {
        "x": x,
        "y": y,
        "predicted": predicted.tolist(),
        "points": (points[shown] / data.scale + data.mean).tolist(),
        "labels": labels[shown].tolist(),
        "classes": data.prepared.classes,
    }

"""Losses, as the mean over a batch."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


def _squared_error(outputs: Tensor, labels: Tensor) -> Tensor:
    return (outputs - torch.zeros_like(outputs).scatter_(1, labels[:, None], 1)).square().sum(1).mean()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross_entropy": F.cross_entropy,
    "squared_error": _squared_error,
}

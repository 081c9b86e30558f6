"""Windows of running text. It is stored as rows that follow one another, and a training window may start anywhere."""

import numpy as np
import torch
from torch import Tensor

from workers.datasets.source import Array


def starting_rows(train: Array) -> Array:
    """The training rows in which a window may start, so that it has no token of another split.

    It runs on into the next row. And a row's first token is the last target of the row before.
    """
    in_train = np.zeros(train.max() + 2, bool)
    in_train[train] = True
    return np.asarray(train[in_train[train + 1] & (in_train[train - 1] | (train == 0))])


def shifted(rows: Tensor, next_rows: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """The window that starts at each offset into a row, and its targets."""
    places = offsets[:, None] + torch.arange(rows.shape[1] + 1, device=rows.device)
    tokens = torch.cat([rows, next_rows], 1).gather(1, places)
    return tokens[:, :-1].clone(), tokens[:, 1:].clone()


def targets_of(rows: Tensor, following: Tensor) -> Tensor:
    return torch.cat([rows[:, 1:], following[:, None]], 1)

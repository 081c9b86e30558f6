"""The formulas' elementary functions on tensors. `lanes` has the same names for compiled CPU code."""

import torch
from torch import Tensor

from actune.kernels.tables import Polynomials

clamp_max, clamp_min, where, relu = torch.clamp_max, torch.clamp_min, torch.where, torch.relu
exp, log, erf, sin, cos = torch.exp, torch.log, torch.erf, torch.sin, torch.cos
sigmoid, tanh = torch.sigmoid, torch.tanh


def softplus(x: Tensor) -> Tensor:
    return torch.nn.functional.softplus(x, threshold=40)


def step(x: Tensor) -> Tensor:
    return (x > 0).to(x.dtype)


def polynomials(table: Polynomials, order: Tensor) -> list[Tensor]:
    # Not a matrix product, which autocast and TF32 would round.
    by_power = table.copies.get(order.device, table.tensor).to(order.dtype).to(order.device).T
    columns = by_power.reshape(*by_power.shape, *[1] * order.dim()).unbind()
    values = columns[-1]
    for column in columns[-2::-1]:
        values = torch.addcmul(column, values, order)
    return list(values.unbind())

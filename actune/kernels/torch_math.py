"""The operations of an expression, on tensors. `lanes` has the same names for compiled CPU code."""

import operator

import torch
from torch import Tensor

from actune.formulas import expression
from actune.formulas.tables import TABLES

add, sub, mul, truediv, neg = operator.add, operator.sub, operator.mul, operator.truediv, operator.neg
lt, le, eq, and_, or_, invert = operator.lt, operator.le, operator.eq, operator.and_, operator.or_, operator.invert
exp, expm1, log, log1p, sqrt, power = torch.exp, torch.expm1, torch.log, torch.log1p, torch.sqrt, torch.pow
sin, cos, arctan, tanh, sigmoid, erf = torch.sin, torch.cos, torch.atan, torch.tanh, torch.sigmoid, torch.erf
quick_exp, quick_log, quick_tanh, quick_erf = exp, log, tanh, erf
abs, where, maximum, minimum = torch.abs, torch.where, torch.clamp_min, torch.clamp_max


def like(model: Tensor, value: Tensor | float) -> Tensor:
    return value if isinstance(value, Tensor) else model.new_full((), value)


def shield(counts: Tensor, value: Tensor) -> Tensor:
    return torch.where(counts, value, value.detach())


def softplus(x: Tensor) -> Tensor:
    return torch.nn.functional.softplus(x, threshold=40)


def taylor(highest: int, t: Tensor, *coefficients: Tensor | float) -> list[Tensor]:
    return expression.taylor(coefficients, t, highest)


def rows(which: tuple[str, int], order: Tensor) -> tuple[Tensor, ...]:
    # Not a matrix product, which autocast and TF32 would round.
    table = TABLES[which[0]]
    by_power = table.copies.get(order.device, table.tensor)[which[1]].to(order.dtype).to(order.device).T
    columns = by_power.reshape(*by_power.shape, *[1] * order.dim()).unbind()
    values = columns[-1]
    for column in columns[-2::-1]:
        values = torch.addcmul(column, values, order)
    return values.unbind()


def row(place: int, rows: tuple[Tensor, ...]) -> Tensor:
    return rows[place]

"""The functions with nothing to learn: those of mathematics, and the fixed activations."""

import functools
import math
from collections.abc import Callable

from actune.formulas.expression import Expression, Operand, call, where

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def clamp(x: Expression, low: Operand, high: Operand) -> Expression:
    return call("minimum", call("maximum", x, low), high)


def relu(x: Expression) -> Expression:
    return call("maximum", x, 0)


def leaky_relu(x: Expression, slope: Operand = 0.01) -> Expression:
    return x * where(x > 0, 1, slope)


def elu(x: Expression, alpha: Operand = 1.0) -> Expression:
    below = where(x > 0, 0, x)  # `minimum` would leave no slope at 0
    return where(x > 0, x, call("quick_exp", below) * alpha - alpha)


def selu(x: Expression) -> Expression:
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


def gelu(x: Expression) -> Expression:
    return x * (0.5 + 0.5 * call("quick_erf", x * math.sqrt(0.5)))


def gelu_tanh(x: Expression) -> Expression:
    return x * sigmoid(x * (1 + 0.044715 * x * x) * math.sqrt(8 / math.pi))


def sigmoid(x: Expression) -> Expression:
    return call("sigmoid", x)


def softplus(x: Expression) -> Expression:
    return call("softplus", x)


def silu(x: Expression) -> Expression:
    return x * sigmoid(x)


def mish(x: Expression) -> Expression:
    # tanh(softplus(x)) from one exponential. It is 1 in float64 too, long before the square would overflow.
    e = call("quick_exp", call("minimum", x, 20))
    n = e * (e + 2)
    return x * (n * (1 / (n + 2)))


def hardsigmoid(x: Expression) -> Expression:
    return clamp(x / 6 + 0.5, 0, 1)


# What `gated` mixes, and what `blend` and `rational` start as.
BRANCHES: dict[str, Callable[..., Expression]] = {
    "relu": relu,
    "leaky_relu": leaky_relu,
    "elu": elu,
    "selu": selu,
    "gelu": gelu,
    "silu": silu,
    "mish": mish,
    "softplus": softplus,
    "sigmoid": sigmoid,
    "tanh": lambda x: call("quick_tanh", x),
    "sine": lambda x: call("sin", x),
    "gaussian": lambda x: call("quick_exp", -(x * x)),
}


def _primitive(op: str) -> Callable[..., Expression]:
    return lambda x: call(op, x)


def _extreme(op: str) -> Callable[..., Expression]:
    return lambda a, b, *others: functools.reduce(functools.partial(call, op), (a, b, *others))


FUNCTIONS: dict[str, Callable[..., Expression]] = {
    **{name: branch for name, branch in BRANCHES.items() if name != "sine"},
    **{op: _primitive(op) for op in ("abs", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf")},
    "atan": _primitive("arctan"),
    "tan": lambda x: call("sin", x) / call("cos", x),
    "sinh": lambda x: (call("expm1", x) - call("expm1", -x)) / 2,
    "cosh": lambda x: (call("exp", x) + call("exp", -x)) / 2,
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, 0)),
    "step": lambda x: where(x > 0, 1, 0),
    "square": lambda x: x**2,
    "pow": lambda x, exponent: x**exponent,
    "min": _extreme("minimum"),
    "max": _extreme("maximum"),
    "clamp": clamp,
    "gelu_tanh": gelu_tanh,
    "relu6": lambda x: clamp(x, 0, 6),
    "hardsigmoid": hardsigmoid,
    "hardswish": lambda x: x * hardsigmoid(x),
    "softsign": lambda x: x / (1 + call("abs", x)),
    "logsigmoid": lambda x: -softplus(-x),
}

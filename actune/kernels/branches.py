"""The fixed activations as branches of a mixture: each gives its value and, on request, its slope.

`m` supplies the elementary functions: `torch_math` for tensors, `lanes` for compiled CPU code.
"""

import math
from collections.abc import Callable
from typing import Any

Branch = tuple[Any, Callable[[], Any]]

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def relu(m: Any, x: Any) -> Branch:
    return m.relu(x), lambda: m.step(x)


def leaky_relu(m: Any, x: Any) -> Branch:
    slope = 0.01 + 0.99 * m.step(x)
    return x * slope, lambda: slope


def elu(m: Any, x: Any, alpha: float = 1.0) -> Branch:
    tail = alpha * m.exp(m.clamp_max(x, 0.0))
    return m.where(x > 0, x, tail - alpha), lambda: m.where(x > 0, 1.0, tail)


def selu(m: Any, x: Any) -> Branch:
    value, slope = elu(m, x, _SELU_ALPHA)
    return _SELU_SCALE * value, lambda: _SELU_SCALE * slope()


def gelu(m: Any, x: Any) -> Branch:
    mass = 0.5 + 0.5 * m.erf(x * math.sqrt(0.5))
    return x * mass, lambda: mass + x * m.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


def silu(m: Any, x: Any) -> Branch:
    s = m.sigmoid(x)
    return x * s, lambda: s + x * s * (1 - s)


def mish(m: Any, x: Any) -> Branch:
    t = m.tanh(m.softplus(x))
    return x * t, lambda: t + x * (1 - t * t) * m.sigmoid(x)


def softplus(m: Any, x: Any) -> Branch:
    return m.softplus(x), lambda: m.sigmoid(x)


def sigmoid(m: Any, x: Any) -> Branch:
    s = m.sigmoid(x)
    return s, lambda: s - s * s


def tanh(m: Any, x: Any) -> Branch:
    t = m.tanh(x)
    return t, lambda: 1 - t * t


def sine(m: Any, x: Any) -> Branch:
    return m.sin(x), lambda: m.cos(x)


def gaussian(m: Any, x: Any) -> Branch:
    bell = m.exp(-x * x)
    return bell, lambda: -2 * x * bell


BRANCHES: dict[str, Callable[[Any, Any], Branch]] = {
    branch.__name__: branch
    for branch in (relu, leaky_relu, elu, selu, gelu, silu, mish, softplus, sigmoid, tanh, sine, gaussian)
}

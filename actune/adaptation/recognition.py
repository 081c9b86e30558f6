"""Which modules and functions are activations."""

import copy
import re
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from actune.nn import Adaptive

_MODULES: dict[type[nn.Module], str] = {
    nn.ReLU: "relu", nn.ReLU6: "relu6", nn.LeakyReLU: "leaky_relu", nn.PReLU: "prelu", nn.RReLU: "rrelu",
    nn.ELU: "elu", nn.SELU: "selu", nn.CELU: "celu", nn.GELU: "gelu", nn.SiLU: "silu", nn.Mish: "mish",
    nn.Softplus: "softplus", nn.Sigmoid: "sigmoid", nn.Tanh: "tanh", nn.LogSigmoid: "logsigmoid",
    nn.Hardswish: "hardswish", nn.Hardsigmoid: "hardsigmoid", nn.Hardtanh: "hardtanh",
    nn.Softsign: "softsign", nn.Tanhshrink: "tanhshrink", nn.Softshrink: "softshrink",
    nn.Hardshrink: "hardshrink", nn.Threshold: "threshold",
}  # fmt: skip

# F.sigmoid and F.tanh only call the tensor's method, and are seen as that.
FUNCTIONS: dict[Callable[..., Any], str] = {
    getattr(space, name + suffix): name
    for name in _MODULES.values()
    for space in (F, torch, Tensor)
    for suffix in ("", "_")
    if hasattr(space, name + suffix)
} | {torch.special.expit: "sigmoid"}


def input_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    """An activation's input, however it was passed."""
    first: Tensor = args[0] if args else kwargs.get("input", next(iter(kwargs.values())))
    return first


def activation_name(module: nn.Module) -> str | None:
    """What `module` is called as an activation, or None if it is something else."""
    if type(module) in _MODULES:
        return _MODULES[type(module)]
    if isinstance(module, (Adaptive, *_MODULES)) or _is_nonlinear_and_elementwise(module):
        name = type(module).__name__.replace("PReLU", "Prelu").replace("ReLU", "Relu")
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return None


def _is_nonlinear_and_elementwise(module: nn.Module) -> bool:
    """Recognises hand-written activations, such as a Swish class, by trying them."""
    if type(module).__module__.startswith("torch.") or [*module.parameters(), *module.buffers()]:
        return False
    if any(module.children()):
        return False
    probe = copy.deepcopy(module).eval()
    x = torch.linspace(-3, 5, 24)
    try:
        whole, part = probe(x.view(2, 3, 2, 2).clone()), probe(x[7:11].flip(0).view(1, 4, 1, 1))
        values = whole.flatten()
        elementwise = whole.shape == (2, 3, 2, 2) and torch.allclose(part.flatten().flip(0), values[7:11])
        return elementwise and bool(values.diff(n=2).abs().max() > 1e-3 * values.diff().abs().max())
    except Exception:  # it wants other inputs, so it is no activation
        return False

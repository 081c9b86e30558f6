"""Which modules and functions are activations."""

import copy
import functools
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
# No activation by itself, but the gate of a GELU that is written out.
ERFS: dict[Callable[..., Any], str] = dict.fromkeys([torch.erf, torch.special.erf, Tensor.erf], "erf")

GATES = {"sigmoid", "hardsigmoid", "relu6", "hardtanh"}
# On a model's output these set its range, and so its meaning.
SQUASHES = {"sigmoid", "hardsigmoid", "logsigmoid", "tanh", "hardtanh", "softsign", "softplus"}

# Operators, by name.
PRODUCTS = {"mul", "mul_", "multiply", "__mul__", "__rmul__", "__imul__"}
SCALINGS = {"div", "div_", "divide", "true_divide", "__truediv__", "__itruediv__", "clone", "float"}
ELEMENTWISE = {
    *PRODUCTS, *SCALINGS, "add", "add_", "__add__", "__radd__", "__iadd__", "sub", "sub_", "__sub__", "__rsub__",
    "__isub__", "neg", "pow", "__pow__", "square", "exp", "log", "log1p",
}  # fmt: skip
CHANNELS_FIRST = ("conv", "batch_norm", "group_norm", "instance_norm")
FEATURES_LAST = ("linear", "layer_norm", "rms_norm", "embedding", "matmul", "__matmul__", "addmm")

_SELF_GATED: list[tuple[str, Callable[[Tensor], Tensor]]] = [
    ("silu", F.silu),
    ("mish", F.mish),
    ("hardswish", F.hardswish),
    ("gelu", F.gelu),
    ("gelu", functools.partial(F.gelu, approximate="tanh")),
]
_DECLARED = "_actune_site"


def as_site[Module: nn.Module](module: Module) -> Module:
    """Declare `module` an activation site wherever it stands, even on the model's output, and return it."""
    vars(module)[_DECLARED] = True
    return module


def is_declared(module: nn.Module) -> bool:
    return _DECLARED in vars(module)


def is_known_activation(module: nn.Module) -> bool:
    """Whether it is torch's, Actune's or declared. These are the only activations that can have parameters."""
    return isinstance(module, (Adaptive, *_MODULES)) or is_declared(module)


def probe_points() -> Tensor:
    return torch.linspace(-3, 5, 24, device="cpu")


def self_gated_name(values: Tensor) -> str | None:
    """The activation of the form x times a gate that has these `values` at the probe points."""
    points = probe_points().to(values.dtype)
    return next((name for name, known in _SELF_GATED if torch.allclose(values, known(points), atol=1e-4)), None)


def input_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    """An activation's input, however it was passed."""
    first: Tensor = args[0] if args else kwargs.get("input", next(iter(kwargs.values())))
    return first


def activation_name(module: nn.Module, wrappers: bool = True) -> str | None:
    """What `module` is called as an activation, or None if it is something else.

    With `wrappers`, that includes a module that builds one from others, such as a Swish that holds an nn.Sigmoid.
    """
    if type(module) in _MODULES:
        return _MODULES[type(module)]
    if is_known_activation(module) or _is_hand_written(module, wrappers):
        name = re.sub(r"(?<=.)Activation$", "", type(module).__name__)  # as transformers names its classes
        name = re.sub(r"P?ReLU|GELU|SiLU", lambda found: found[0].capitalize(), name)
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return None


def _values(module: nn.Module, x: Tensor) -> Tensor | None:
    """What a user's stateless, elementwise `module` gives at the 24 points `x`. None for any other module."""
    if type(module).__module__.startswith("torch.") or [*module.parameters(), *module.buffers()]:
        return None
    try:
        with torch.device("cpu"):
            probe = copy.deepcopy(module).eval()
            whole, part = probe(x.view(2, 3, 2, 2).clone()), probe(x[7:11].flip(0).view(1, 4, 1, 1))
        values: Tensor = whole.flatten()
        elementwise = whole.shape == (2, 3, 2, 2) and torch.allclose(part.flatten().flip(0), values[7:11])
    except Exception:  # it wants other inputs, so it is no activation
        return None
    return values if elementwise and values.is_floating_point() else None


def _is_hand_written(module: nn.Module, wrappers: bool) -> bool:
    """Recognises hand-written activations, such as a Swish class, by trying them."""
    inner = {_MODULES.get(type(child)) for child in module.modules() if child is not module}
    if inner and not (wrappers and inner & {*GATES, "tanh"}):
        return False
    if (values := _values(module, probe_points())) is None:
        return False
    if inner:
        return self_gated_name(values) is not None
    return bool(values.diff(n=2).abs().max() > 1e-3 * values.diff().abs().max())


def saturates(module: nn.Module) -> bool:
    """Whether `module` is a hand-written activation that levels off at both ends, such as a scaled sigmoid."""
    values = _values(module, 100 * probe_points())
    return values is not None and torch.allclose(values[[0, -1]], values[[1, -2]], atol=1e-3)

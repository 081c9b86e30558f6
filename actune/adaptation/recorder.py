"""Watches one forward pass and notes every activation call in it."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from actune.adaptation.recognition import FUNCTIONS, activation_name, input_of

_GATES = {"sigmoid", "hardsigmoid", "relu6", "hardtanh"}
_PRODUCTS = {"mul", "mul_", "multiply", "__mul__", "__rmul__", "__imul__"}
_SHIFTS = {"add", "add_", "__add__", "__radd__", "__iadd__"}
_BRANCHES = {"__bool__", "item", "__int__", "__float__", "tolist"}
_CHANNELS_FIRST = ("conv", "batch_norm", "group_norm", "instance_norm")
_FEATURES_LAST = ("linear", "layer_norm", "rms_norm", "embedding", "matmul", "__matmul__", "addmm")


@dataclass
class Call:
    activation: str
    module: str
    functional: bool
    callers: tuple[str, ...]  # the modules running at the time, outermost first
    shape: tuple[int, ...]
    feature_dim: int
    dtype: torch.dtype
    device: torch.device
    in_place: bool = False
    gate: bool = False  # its result multiplies other features, as in squeeze-excite
    overwritten: bool = False  # the model later changes its input or result in place


def _tensors(*values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class Recorder(TorchFunctionMode):
    """Hooks `model` for good, so give it a copy. `run` fills the public attributes."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.activations = {path: name for path, m in model.named_modules() if (name := activation_name(m))}
        for path, module in model.named_modules():
            module.register_forward_pre_hook(functools.partial(self._enter, path), with_kwargs=True)
            module.register_forward_hook(functools.partial(self._leave, path))

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any], poison: bool = False) -> list[Tensor]:
        """With `poison`, what an in-place activation overwrote becomes NaN, to show whether it is read."""
        self.calls: list[Call] = []
        self.runs: Counter[str] = Counter()
        self.callees: defaultdict[str, set[str]] = defaultdict(set)
        self.branching: set[str] = set()  # modules that turned data into a Python value
        self.parameters_used: set[int] = set()
        self._poison = poison
        self._stack: list[str] = []
        self._open: tuple[str, Tensor] | None = None  # the activation module now running, and its input
        self._versions: list[tuple[Call, Tensor, int]] = []
        self._feature_dims = WeakIdKeyDictionary()  # has every tensor that depends on the example
        self._sources = WeakIdKeyDictionary()  # possible gates: (call, whether it counts as one yet)
        for tensor in _tensors(args, kwargs):
            self._feature_dims[tensor] = min(1, tensor.dim() - 1)
        with self:
            output = self.model(*args, **kwargs)
        for call, tensor, version in self._versions:
            call.overwritten |= tensor._version != version
        return _tensors(output)

    def _enter(self, path: str, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self._open:
            return
        self.runs[path] += 1
        if self._stack:
            self.callees[self._stack[-1]].add(path)
        if path in self.activations:
            self._open = path, input_of(args, kwargs)
        else:
            self._stack.append(path)

    def _leave(self, path: str, module: nn.Module, args: tuple[Any, ...], output: Any) -> Any:
        if not self._open:
            self._stack.pop()
        elif self._open[0] == path:
            output = self._note(self.activations[path], path, False, self._open[1], output)
            self._open = None
        return output

    def _note(self, name: str, module: str, functional: bool, x: Tensor, y: Tensor) -> Tensor:
        dim = self._feature_dims.get(x, min(1, x.dim() - 1))
        last = dim == x.dim() - 1 != 1
        call = Call(
            name, module, functional, tuple(self._stack), tuple(x.shape), -1 if last else dim, x.dtype, x.device
        )
        self.calls.append(call)
        call.in_place = y is x
        if call.in_place and self._poison:
            y = x.clone()
            x.fill_(torch.nan)
        self._versions += [(call, x, x._version), (call, y, y._version)]
        self._feature_dims[y] = dim
        if name in _GATES or name == "tanh":
            self._sources[y] = call, name in _GATES
        return y

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if self._open or not self._stack:
            return result
        if func in FUNCTIONS:
            return self._note(FUNCTIONS[func], self._stack[-1], True, input_of(args, kwargs), result)
        name, inputs = getattr(func, "__name__", ""), _tensors(args, kwargs)
        self.parameters_used.update(id(tensor) for tensor in inputs if isinstance(tensor, nn.Parameter))
        if data := [tensor for tensor in inputs if tensor in self._feature_dims]:
            if name in _BRANCHES:
                self.branching.add(self._stack[-1])
            for output in _tensors(result):
                self._follow_gates(name, inputs, data, output)
                self._feature_dims[output] = self._feature_dim(name, data[0], output)
        return result

    def _follow_gates(self, name: str, inputs: list[Tensor], data: list[Tensor], output: Tensor) -> None:
        sources = [self._sources[tensor] for tensor in data if tensor in self._sources]
        if name in _PRODUCTS and len(data) == 2 and data[0] is not data[1]:
            for call, counts in sources:
                call.gate |= counts
        if data[0] in self._sources and (len(inputs) == 1 or name.endswith("_as")):
            # Reshaping or rescaling leaves a gate a gate, and 1 + tanh is a sigmoid by another name.
            call, counts = self._sources[data[0]]
            self._sources[output] = call, counts or name in _SHIFTS
        else:
            self._sources.pop(output, None)

    def _feature_dim(self, name: str, source: Tensor, output: Tensor) -> int:
        if name.startswith(_FEATURES_LAST) or output.dim() < 2:
            return output.dim() - 1
        if name.startswith(_CHANNELS_FIRST):
            return 1
        dim: int = self._feature_dims[source]
        if dim < 0:
            return 1
        if output is not source and output._base is not None:  # a view: find where the features went
            for candidate in range(output.dim()):
                if (output.size(candidate), output.stride(candidate)) == (source.size(dim), source.stride(dim)):
                    return candidate
        if dim == source.dim() - 1 and output.size(-1) == source.size(-1):
            return output.dim() - 1
        return dim if output.dim() == source.dim() else 1

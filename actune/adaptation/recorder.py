"""Watches one forward pass and notes every activation call in it."""

import dataclasses
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from actune.adaptation import recognition, roles
from actune.adaptation.call import Call, Invocation
from actune.adaptation.inline import Expressions
from actune.adaptation.methods import method_names
from actune.adaptation.neighbours import Neighbours
from actune.adaptation.recognition import FUNCTIONS, input_of
from actune.formulas.origins import probe_points

_BRANCHES = {"__bool__", "item", "__int__", "__float__", "tolist"}
_CONVOLUTION = re.compile(r"conv(?:_transpose)?(\d)d")


def _tensors(*values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def tensors_within(value: Any) -> Iterator[Tensor]:
    """Also looks in the other containers that models take and return."""
    for leaf in tree_leaves(value):
        if isinstance(leaf, Tensor):
            yield leaf
        elif isinstance(leaf, Mapping):
            yield from tensors_within(list(leaf.values()))
        elif dataclasses.is_dataclass(leaf):
            yield from tensors_within([getattr(leaf, field.name, None) for field in dataclasses.fields(leaf)])
        elif isinstance(leaf, SimpleNamespace | torch.distributions.Distribution):
            yield from tensors_within(vars(leaf))


def _owner(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


class Recorder(TorchFunctionMode):
    """Hooks `model` for good, so give it a copy. `run` fills the public attributes."""

    def __init__(self, model: nn.Module, first_rules: bool) -> None:
        super().__init__()
        self.model = model
        self._first_rules = first_rules
        self._modules = dict(model.named_modules())
        self.activations = {
            path: name
            for path, module in self._modules.items()
            if (name := recognition.activation_name(module, wrappers=not first_rules))
        }
        self._squashing = {path for path in self.activations if recognition.saturates(self._modules[path])}
        for path, module in self._modules.items():
            module.register_forward_pre_hook(functools.partial(self._enter, path), with_kwargs=True)
            module.register_forward_hook(functools.partial(self._leave, path))
            for name in () if path in self.activations else method_names(module):
                if callable(method := getattr(module, name)):
                    # With the method's signature, which some models inspect.
                    vars(module)[name] = functools.wraps(method)(functools.partial(self._invoke, path, name, method))

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any], poison: bool = False) -> list[Tensor]:
        """With `poison`, what an in-place activation overwrote becomes NaN, to show whether it is read."""
        self.calls: list[Call] = []
        self.invocations: list[Invocation] = []  # those that made calls
        self.runs: Counter[str] = Counter()
        self.callees: defaultdict[str, set[str]] = defaultdict(set)
        self.branching: set[str] = set()  # modules that turned data into a Python value
        self.parameters_used: set[int] = set()
        self.poison_touched = False  # all that can be known of tensors that have no values
        self._poison = poison
        self._poisoned = WeakIdKeyDictionary()
        self._stack: list[str] = []
        self._open: tuple[str, Tensor] | None = None  # the activation module now running, and its input
        self._versions: list[tuple[Call, Tensor, int]] = []
        self._feature_dims = WeakIdKeyDictionary()  # has every tensor that depends on the example
        self._gates, self._outputs, self._expressions = roles.Gates(self._first_rules), roles.Outputs(), Expressions()
        self._neighbours = Neighbours(self._modules)
        for tensor in tensors_within((args, kwargs)):
            self._feature_dims[tensor] = min(1, tensor.dim() - 1)
        with self:
            returned = self.model(*args, **kwargs)
        outputs = list(tensors_within(returned))
        self._note_reading(outputs)
        self._neighbours.note_returned(outputs, self.runs)
        if not self._first_rules:
            self._outputs.note_returned(outputs)
        for call, tensor, version in self._versions:
            call.overwritten |= tensor._version != version
        # erf is counted only in the modules that build an activation from it.
        with_erf = {call.module for call in self.calls if call.activation == "erf" and call.inline}
        self.calls = [call for call in self.calls if call.activation != "erf" or call.module in with_erf]
        return outputs

    def _invoke(self, path: str, name: str, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        callers, first = tuple(self._stack), len(self.calls)
        result = method(*args, **kwargs)
        if calls := tuple(self.calls[first:]):
            self.invocations.append(Invocation(path, name, callers, calls))
        return result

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
            x = self._open[1]
            output = self._note(self.activations[path], path, False, x, output)
            if not module.state_dict():
                self._expressions.note_call(self.calls[-1], module.forward, (x,), {}, output)
            self._open = None
        return output

    def _note_reading(self, tensors: list[Tensor]) -> None:
        self.poison_touched |= self._poison and any(_owner(tensor) in self._poisoned for tensor in tensors)

    def _note(self, name: str, module: str, functional: bool, x: Tensor, y: Tensor) -> Tensor:
        dim = self._feature_dims.get(x, min(1, x.dim() - 1))
        last = dim == x.dim() - 1 != 1
        call = Call(
            name, module, functional, tuple(self._stack), tuple(x.shape), -1 if last else dim, x.dtype, x.device
        )
        self.calls.append(call)
        call.declared = not functional and recognition.is_declared(self._modules[module])
        call.in_place = y is x
        self._note_reading([x])
        if call.in_place and self._poison:
            y = x.clone()
            x.fill_(torch.nan)
            self._poisoned[_owner(x)] = True
        self._versions += [(call, x, x._version), (call, y, y._version)]
        self._feature_dims[y] = dim
        self._gates.note_call(call, x, y)
        self._neighbours.note_call(call, x, y)
        squashes = name in recognition.SQUASHES or (not functional and module in self._squashing)
        self._outputs.note_call(call, x, y, squashes)
        return y

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if self._open or not self._stack:
            return result
        name, inputs = getattr(func, "__name__", ""), _tensors(args, kwargs)
        self._expressions.note_result(inputs, result)
        if activation := FUNCTIONS.get(func) or recognition.ERFS.get(func):
            result = self._note(activation, self._stack[-1], True, input_of(args, kwargs), result)
            if len(inputs) == 1 and args:
                self.calls[-1].values = func(probe_points(), *args[1:], **kwargs)
            self._expressions.note_call(self.calls[-1], func, args, kwargs, result)
            return result
        self.parameters_used.update(id(tensor) for tensor in inputs if isinstance(tensor, nn.Parameter))
        if data := [tensor for tensor in inputs if tensor in self._feature_dims]:
            if name in _BRANCHES:
                self.branching.add(self._stack[-1])
            for output in _tensors(result):
                self._note_reading(data)
                self._gates.note_operator(name, inputs, data, output)
                self._outputs.note_operator(name, data, output)
                self._neighbours.note_operator(name, self._stack[-1], data, output)
                if not self._first_rules:
                    self._follow_expressions(func, args, kwargs, output)
                self._feature_dims[output] = self._feature_dim(name, data[0], output)
        return result

    def _follow_expressions(self, func: Callable[..., Any], args: Any, kwargs: Any, output: Tensor) -> None:
        if call := self._expressions.note_operator(func, args, kwargs, output, tuple(self._stack)):
            call.in_place = False
            self._versions += [(call, tensor, tensor._version) for tensor in _tensors(args, output)]

    def _feature_dim(self, name: str, source: Tensor, output: Tensor) -> int:
        if name.startswith(recognition.FEATURES_LAST) or output.dim() < 2:
            return output.dim() - 1
        if convolution := _CONVOLUTION.fullmatch(name):
            return output.dim() - 1 - int(convolution[1])  # it may have no batch dimension
        if name.startswith(recognition.CHANNELS_FIRST):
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

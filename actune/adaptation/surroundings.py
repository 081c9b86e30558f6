"""Finds the layers next to a site, so that an activation can have them initialised as its paper does."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from actune.adaptation.recognition import FUNCTIONS, input_of, is_known_activation
from actune.adaptation.recorder import tensors_within
from actune.adaptation.survey import Example, arguments, rehearsal

_NORMS = ("batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm")


@dataclass(frozen=True, eq=False)
class Layer:
    """A linear layer, a convolution or a normalisation whose result goes to a site, or from a site to the output."""

    weight: Tensor
    inputs: float | None  # how many values make one of its results; None for a normalisation
    first: bool  # it reads the model's input
    after: frozenset[nn.Module]  # the sites whose results it reads


Rule = Callable[[Layer], None]


class _Origin(NamedTuple):
    """What a tensor was last computed by."""

    layers: frozenset[Layer] = frozenset()  # with no activation since
    sites: frozenset[nn.Module] = frozenset()  # with no layer since, other than normalisations
    raw: bool = False  # it has been through neither
    last: frozenset[Layer] = frozenset()  # with no layer since


def _inputs(name: str, weight: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any], x: Tensor) -> float | None:
    if name in _NORMS:
        return None
    if name.startswith("conv_transpose"):
        stride = torch.tensor(args[3] if len(args) > 3 else kwargs.get("stride", 1), device="cpu")
        groups = args[6] if len(args) > 6 else kwargs.get("groups", 1)
        overlap = math.prod(weight.shape[2:]) / int(stride.expand(weight.dim() - 2).prod())
        return float(len(weight) / groups * max(overlap, 1))
    return math.prod(weight.shape[1:]) if name.startswith("conv") else x.shape[-1]


class _Follower(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.origins = WeakIdKeyDictionary()  # has every tensor that depends on the example
        self.before: dict[nn.Module, frozenset[Layer]] = {}
        self.layers: list[Layer] = []  # in execution order

    def enter(self, site: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.before[site] = self.origins.get(input_of(args, kwargs), _Origin()).layers

    def leave(self, site: nn.Module, args: tuple[Any, ...], output: Tensor) -> None:
        self.origins[output] = _Origin(sites=frozenset([site]), last=self.origins.get(output, _Origin()).last)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if data := [tensor for tensor in tensors if tensor in self.origins]:
            origin = self._origin(func, args, kwargs or {}, tensors, data)
            for output in tensors_within(result):
                self.origins[output] = origin
        return result

    def _origin(self, func: Any, args: Any, kwargs: Any, tensors: list[Tensor], data: list[Tensor]) -> _Origin:
        name = getattr(func, "__name__", "")
        if name == "embedding":
            return _Origin()
        if name == "copy_":
            data = data[-1:]
        origins = [self.origins[tensor] for tensor in data]
        sites = frozenset().union(*(origin.sites for origin in origins))
        raw = all(origin.raw for origin in origins)
        last = frozenset().union(*(origin.last for origin in origins))
        if func in FUNCTIONS:
            return _Origin(last=last)
        parameters = [tensor for tensor in tensors if isinstance(tensor, nn.Parameter)]
        if name in _NORMS and not parameters:
            return _Origin(sites=sites, raw=raw)
        if name in _NORMS or name.startswith(("linear", "conv", "addmm")):
            weights = [parameter for parameter in parameters if name in _NORMS or parameter.dim() > 1]
            if not weights:  # they are computed from others, as under weight normalisation
                return _Origin()
            self.layers.append(Layer(weights[0], _inputs(name, weights[0], args, kwargs, data[0]), raw, sites))
            layer = frozenset(self.layers[-1:])
            return _Origin(layer, sites, raw, layer) if name in _NORMS else _Origin(layer, last=layer)
        return _Origin(frozenset().union(*(origin.layers for origin in origins)), sites, raw, last)


def initialise_layers(model: nn.Module, example: Example, rules: Mapping[nn.Module, Rule]) -> None:
    """Give each site's rule the layers that feed the site, and any that makes the model's output from it.

    A layer between such a site and another activation is left to that activation.
    """
    follower = _Follower()
    activations = [module for module in model.modules() if is_known_activation(module)]
    hooks = [module.register_forward_pre_hook(follower.enter, with_kwargs=True) for module in rules]
    hooks += [module.register_forward_hook(follower.leave) for module in activations]
    args, kwargs = arguments(example)
    for tensor in tensors_within((args, kwargs)):
        follower.origins[tensor] = _Origin(raw=True)
    try:
        with rehearsal(model), follower:
            outputs = model(*args, **kwargs)
    finally:
        for hook in hooks:
            hook.remove()
    last = {layer for y in tensors_within(outputs) for layer in follower.origins.get(y, _Origin()).last}
    # The generators are put back, so that arms which share a seed still draw the same numbers afterwards.
    with rehearsal(model):
        for layer in follower.layers:
            feeds = [site for site in rules if layer in follower.before[site]]
            reads = [site for site in rules if site in layer.after and layer in last and layer.inputs]
            if sites := feeds or reads:
                rules[sites[0]](layer)

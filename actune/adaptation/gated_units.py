"""Gated linear units, f(x W) * (x V) (Shazeer, 2020), in place of an activation between two linear layers."""

import bisect
import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from actune.adaptation.site import Site
from actune.errors import SettingError

_Widths = Mapping[Site, int]


class GatedUnit(nn.Module):
    """The activation of the first half of its input's features, times the second half."""

    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        gate, value = x.chunk(2, -1)
        result: Tensor = self.activation(gate) * value
        return result


def check_site(site: Site, pretrained: bool) -> None:
    if site.between is None:
        raise SettingError(
            f"a gated unit needs a site that stands alone between two linear layers, as in `mlp`, `vit` and `gpt`, "
            f"but site {site.number} ({site.activation} in `{site.module or 'the model'}`) does not. "
            "In a model that already has gated units, name the activation inside them, such as `gelu` for GEGLU"
        )
    if pretrained:
        raise SettingError(
            "a gated unit changes the width of the layers beside it, so it cannot preserve a trained model: "
            "start from random weights"
        )


class _Layer:
    """A linear layer, with the units that it reads and that it feeds."""

    def __init__(self, linear: nn.Linear) -> None:
        self.linear = linear
        self.reads: Site | None = None
        self.feeds: Site | None = None

    def _inputs(self, widths: _Widths) -> int:
        return widths[self.reads] if self.reads else self.linear.in_features

    def parameters(self, widths: _Widths) -> int:
        outputs = 2 * widths[self.feeds] if self.feeds else self.linear.out_features
        return outputs * (self._inputs(widths) + (self.linear.bias is not None))

    def resize(self, widths: _Widths, stacked: bool) -> None:
        """It keeps its first units' weights, at the gain that it had. V is drawn at random from those that it has.

        Where units are `stacked`, each would square the spread of the one before, so x V starts as 1 instead.
        """
        linear, inputs = self.linear, self._inputs(widths)
        weight = linear.weight[:, :inputs] * math.sqrt(linear.in_features / inputs)
        bias: Tensor | None = linear.bias
        if self.feeds and stacked and bias is not None:
            weight, bias = weight[: widths[self.feeds]], bias[: widths[self.feeds]]
            weight, bias = torch.cat([weight, torch.zeros_like(weight)]), torch.cat([bias, torch.ones_like(bias)])
        elif self.feeds:
            weight = _with_values(weight, widths[self.feeds])
            bias = None if bias is None else _with_values(bias, widths[self.feeds])
        linear.out_features, linear.in_features = weight.shape
        linear.weight = nn.Parameter(weight.contiguous(), linear.weight.requires_grad)
        if bias is not None:
            linear.bias = nn.Parameter(bias, linear.bias.requires_grad)


def _with_values(rows: Tensor, width: int) -> Tensor:
    gates = rows[:width]
    places = torch.randint(rows.numel(), gates.shape, device="cpu")
    return torch.cat([gates, rows.flatten()[places.to(rows.device)]])


def _layers(modules: Mapping[str, nn.Module], sites: Sequence[Site]) -> list[_Layer]:
    layers: dict[str, _Layer] = {}
    for site in sites:
        assert site.between is not None
        for path in site.between:
            linear = modules[path]
            assert isinstance(linear, nn.Linear)
            layers.setdefault(path, _Layer(linear))
        before, after = site.between
        layers[before].feeds = layers[after].reads = site
    return list(layers.values())


def _widths(layers: Sequence[_Layer], sites: Sequence[Site]) -> _Widths:
    """Every site keeps the same share of its width, to within one unit: the one that changes the count least."""
    wanted = sum(parameter.numel() for layer in layers for parameter in layer.linear.parameters())
    units = sorted((unit / site.shape[-1], site.number) for site in sites for unit in range(1, site.shape[-1]))

    def with_first(count: int) -> _Widths:
        numbers = [number for _, number in units[:count]]
        return {site: 1 + numbers.count(site.number) for site in sites}

    def excess(count: int) -> int:
        widths = with_first(count)
        return sum(layer.parameters(widths) for layer in layers) - wanted

    enough = bisect.bisect_left(range(len(units)), 0, key=excess)
    return with_first(min(max(0, enough - 1), enough, key=lambda count: abs(excess(count))))


def make_room(modules: Mapping[str, nn.Module], sites: Sequence[Site]) -> None:
    """Resize the layers beside these sites for gated units, so that the model keeps its number of parameters."""
    layers = _layers(modules, sites)
    widths = _widths(layers, sites)
    stacked = any(layer.reads and layer.feeds for layer in layers)
    # The generator is put back, so that arms which share a seed still draw the same numbers afterwards.
    with torch.no_grad(), torch.random.fork_rng([]):
        for layer in layers:
            layer.resize(widths, stacked)

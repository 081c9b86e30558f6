"""How far each learned activation lies from the fixed ones, on the inputs that its site really gets."""

import functools
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from actune.activations import TORCHS_OWN
from actune.adaptation.recognition import input_of
from actune.adaptation.swap import placed
from actune.nn import MODULES, Adaptive

_SAMPLED = 4096  # of a site's values in each batch

Distances = dict[str, float]  # by a fixed activation's name


@functools.cache
def _fixed() -> dict[str, nn.Module]:
    return {**{name: module() for name, (module, _) in TORCHS_OWN.items()}, "squared_relu": MODULES["squared_relu"]()}


def _has_shape(module: nn.Module) -> bool:
    return bool(module.defined if isinstance(module, Adaptive) else list(module.parameters()))


class _Sample:
    """Some of a site's inputs, each with what its own unit made of it."""

    def __init__(self) -> None:
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []

    def _some(self, values: Tensor) -> Tensor:
        places = torch.randint(values.numel(), (_SAMPLED,), generator=torch.Generator().manual_seed(len(self.outputs)))
        return values.take(places.to(values.device)).cpu().double()

    def note_input(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.inputs.append(self._some(input_of(args, kwargs)))  # now, since the module may overwrite it

    def note_output(self, module: nn.Module, args: tuple[Any, ...], output: Tensor) -> None:
        self.outputs.append(self._some(output))

    def distances(self) -> Distances:
        """The root mean square of the difference, over the standard deviation of the learned outputs."""
        x, y = torch.cat(self.inputs), torch.cat(self.outputs)
        found = {name: (fixed(x) - y).square().mean().sqrt() / y.std() for name, fixed in _fixed().items()}
        return {name: round(float(value), 4) for name, value in found.items() if value.isfinite()}


@torch.no_grad()
def distances(model: nn.Module, batches: Iterable[Tensor]) -> dict[int, Distances]:
    """By site number. A site whose outputs are all the same has none."""
    sites = {number: module for number, module in placed(model).items() if _has_shape(module)}
    samples = {number: _Sample() for number in sites}
    hooks = [sites[n].register_forward_pre_hook(sample.note_input, with_kwargs=True) for n, sample in samples.items()]
    hooks += [sites[n].register_forward_hook(sample.note_output) for n, sample in samples.items()]
    try:
        for inputs in batches if sites else ():
            model(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    measured = {number: sample.distances() for number, sample in samples.items() if sample.inputs}
    return {number: found for number, found in measured.items() if found}

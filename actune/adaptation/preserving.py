"""Makes a learned activation start as the function that its site had."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from actune.adaptation.call import Call
from actune.adaptation.site import Site
from actune.formulas.origins import probe_points, recognised
from actune.nn import MODULES, Adaptive

_SCHEDULE = ("learn", "frozen_epochs", "learning_epochs")


class Departure(nn.Module):
    """original + share (new - original), from share 0, for two functions that no one kernel can compute.

    Where the model calls a function, there is no `original`, and that call's result is passed in.
    """

    def __init__(self, new: nn.Module, original: nn.Module | None, share: nn.Module) -> None:
        super().__init__()
        self.new, self.original, self.share = new, original, share

    def forward(self, x: Tensor, *called: Tensor) -> Tensor:
        before = called[0] if self.original is None else self.original(x.clone(), *called)  # it may work in place
        result: Tensor = before + self.share(self.new(x) - before)
        return result


def _values(module: nn.Module) -> Tensor | None:
    """What an activation module gives at the probe points, unless it has parameters."""
    if module.state_dict():
        return None
    try:
        with torch.no_grad():
            values: Tensor = copy.deepcopy(module).eval().forward(probe_points().view(1, -1, 1, 1))
    except Exception:  # a user's module may take only its own site's shape or type
        return None
    return values.flatten().double()


def preserving(new: nn.Module, site: Site, call: Call, old: nn.Module) -> nn.Module:
    """`new`, or what stands for it. One that has nothing to learn cannot start as anything but itself."""
    if not (new.defined if isinstance(new, Adaptive) else list(new.parameters())):
        return new
    values = call.values if site.functional else _values(old)
    origin = None if values is None or call.activation == "rrelu" else recognised(values)
    if isinstance(new, Adaptive) and origin and type(new) in MODULES.values():
        return type(new)(new.features or None, dim=new.dim, origin=origin, **new.settings)
    alike: dict[str, Any] = {}
    if isinstance(new, Adaptive):
        alike = {"features": new.features or None, "dim": new.dim, **{name: new.settings[name] for name in _SCHEDULE}}
    share = MODULES["formula"](f="share * x", parameters={"share": 0}, bounds={"share": [-1, 1]}, **alike)
    return Departure(new, None if site.functional else old, share)

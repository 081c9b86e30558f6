"""What a forward pass did, as the recorder notes it."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Inline:
    """An activation written out as x times a gate of x, such as `x * tanh(softplus(x))`."""

    name: str
    input_scale: float  # the gate's partner in the product, over x
    output_scale: float  # the product's slope for large x, which the model usually divides by next
    replaceable: bool


@dataclass(eq=False)
class Call:
    """One call of an activation module or function."""

    activation: str
    module: str
    functional: bool
    callers: tuple[str, ...]  # the modules running at the time, outermost first
    shape: tuple[int, ...]
    feature_dim: int
    dtype: torch.dtype
    device: torch.device
    declared: bool = False  # a site wherever it stands
    in_place: bool = False
    overwritten: bool = False  # the model later changes its input or result in place
    gate: bool = False  # its result multiplies other features, as in squeeze-excite
    output: bool = False  # it squashes the model's output into a range
    inline: Inline | None = None  # the larger activation in which this is the last call
    part_of: "Call | None" = None  # that last call, for the earlier ones
    between: tuple[str, str] | None = None  # see `neighbours`
    values: torch.Tensor | None = None  # of a function or an expression, at the points of `origins.probe_points`

    @property
    def is_site(self) -> bool:
        if self.declared or self.inline:
            return True
        return not (self.gate or self.output or self.part_of or self.activation == "erf")


@dataclass(frozen=True)
class Invocation:
    """One run of a module's method."""

    module: str
    method: str
    callers: tuple[str, ...]
    calls: tuple[Call, ...]  # made during it

"""One place where a forward pass applies an activation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Site:
    number: int  # from 1, in execution order
    activation: str  # what the model applies there
    module: str  # the activation module's path or, for a functional call, its caller's
    functional: bool
    call: int  # which of that module's calls this is, from 0
    shape: tuple[int, ...]  # of the example at this point
    feature_dim: int  # -1 where features come last
    between: tuple[str, str] | None = None  # the linear layers on either side, if nothing else reads these features

"""The sweeps over memory that make up batch norm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from actune.kernels.passes import Activate, Counts, Element, Pass


@dataclass(frozen=True)
class Moments(Pass):
    """Sums the first two powers of x about a centre, which keeps the variance from cancelling."""

    @property
    def counts(self) -> Counts:
        return Counts(1, 1, 2)

    def element(self, m: Any, inputs: Sequence[Any], c: Sequence[Any]) -> Element:
        centred = inputs[0] - c[0]
        return None, [centred, centred * centred]


@dataclass(frozen=True)
class Normalise(Pass):
    """`inner` on (x - mean) * scale + bias, plus perhaps a shortcut, which is the last input.

    Backward it writes the gradient g of that sum, and first sums g and g (x - mean).
    """

    inner: Activate
    shortcut: bool

    @property
    def counts(self) -> Counts:
        inputs, parameters, sums = self.inner.counts
        return Counts(inputs + self.shortcut, 3 + parameters, sums + 2 * self.inner.backward)

    def coefficients(self, m: Any, parameters: Sequence[Any]) -> list[Any]:
        return [*parameters[:3], *self.inner.coefficients(m, parameters[3:])]

    def element(self, m: Any, inputs: Sequence[Any], c: Sequence[Any]) -> Element:
        centred = inputs[0] - c[0]
        z = centred * c[1] + c[2]
        value, terms = self.inner.element(m, [z + inputs[-1] if self.shortcut else z, *inputs[1:]], c[3:])
        return value, [value, value * centred, *terms] if self.inner.backward else []


@dataclass(frozen=True)
class Combine(Pass):
    """c0 g + c1 (x - c3) + c2: the gradient of batch norm's input."""

    @property
    def counts(self) -> Counts:
        return Counts(2, 4, 0)

    def element(self, m: Any, inputs: Sequence[Any], c: Sequence[Any]) -> Element:
        return inputs[0] * c[0] + ((inputs[1] - c[3]) * c[1] + c[2]), []

"""What designing a study needs to know of its data and its task."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from search_spaces.metrics import Metric

if TYPE_CHECKING:
    from actune.adaptation.site import Site


class Frame(NamedTuple):
    """What a study's models are built for."""

    shape: tuple[int, ...]  # of one example
    outputs: int  # classes, targets or tokens to choose from
    tokens: bool = False  # the inputs are integers
    first_rules: bool = False  # see actune.adaptation.survey

    def sites(self, model: Mapping[str, Any]) -> list["Site"]:
        """This imports torch."""
        from actune.network import survey_model

        return survey_model(model, self.shape, self.outputs, tokens=self.tokens, first_rules=self.first_rules).sites


@dataclass(frozen=True, kw_only=True)
class Outline:
    task: str
    metric: Metric
    frame: Frame
    folds: int = 1
    examples: int | None = None  # in the training split, roughly
    losses: tuple[str, ...] = ()  # that `training.loss` may name, the default first
    model: Mapping[str, Any] | None = None  # the default, where the shape does not settle it
    training: Mapping[str, Any] = field(default_factory=dict)  # defaults in place of the usual ones

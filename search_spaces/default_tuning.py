"""What a study tunes although its author did not ask: the learning rate, and each learned shape's update scale."""

from collections.abc import Mapping
from typing import Any

from search_spaces import ladder, ranges
from search_spaces.design import Design
from search_spaces.spec import Spec
from search_spaces.training import USUAL_LR


def _listed(spec: Spec) -> bool:
    """Whether the author gave any range or choices."""
    sections = [spec.training, spec.model, spec.baseline, *spec.activations, *spec.references]
    return spec.mode == "search" or any(ranges.ends(section) for section in sections if section)


def lr_range(spec: Spec, training: Mapping[str, Any]) -> ranges.Range | None:
    """Around the usual value. A grid stays what its author listed, and a line search finds its own steps."""
    optimizers = ranges.ends(training).get("optimizer", [training["optimizer"]])
    is_grid = spec.search.sampler == "grid" and _listed(spec)
    if spec.training.get("lr") is not None or is_grid or "lbfgs" in optimizers:
        return None
    usual = [training["lr"] or USUAL_LR[optimizer] for optimizer in optimizers]
    return ladder.span(min(usual), max(usual), rung=2, reach=4)


def with_scale_range(choice: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """An activation's `choice`, with a range for the update scale if its shape learns and that was not `given`."""
    if choice.get("learn") is not True or "update_scale" in given:
        return choice
    return choice | {"update_scale": ladder.span(choice["update_scale"], choice["update_scale"], rung=10, reach=1)}


def is_tuned_by_default(training: Mapping[str, Any]) -> bool:
    return ranges.varies(training["lr"]) and "rung" in training["lr"]


def on_the_ladder(design: Design) -> Design:
    """With nothing but its default ranges to tune, a study climbs them in place of sampling them."""
    spans = [span for arm in design.arms for span in design.space(arm).values()]
    only_defaults = spans and all("rung" in span for span in spans) and not ranges.varies(design.training["optimizer"])
    if not only_defaults or design.sampler not in ("tpe", "grid"):
        return design
    return design.model_copy(update={"sampler": "ladder", "pruner": "none"})

"""The configurations of a study that between them need the most memory."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from actune.errors import ActuneError
from search_spaces import ranges
from search_spaces.design import Arm, Design

Configuration = tuple[dict[str, Any], dict[str, Any]]  # a network, and its training settings
_MOST_MODELS = 256


def _largest_models(design: Design, model: dict[str, Any]) -> list[dict[str, Any]]:
    """With the most values in its layers, and with the most work. A larger number, such as `patch`, can mean less."""
    if not (ends := ranges.ends(model)):
        return [model]
    from actune.network import measure_model
    from search_spaces.problems import users_code

    built = []
    for values in itertools.islice(itertools.product(*(each[::-1] for each in ends.values())), _MOST_MODELS):
        corner = model | dict(zip(ends, values, strict=True))
        with contextlib.suppress(ActuneError), users_code():
            built.append((corner, measure_model(corner, *design.frame)[1]))
    if not built:
        return [model]
    return [max(built, key=lambda each: each[1].values)[0], max(built, key=lambda each: each[1].multiplications)[0]]


def _at_every_choice(design: Design, arm: Arm) -> Iterator[Configuration]:
    """With every number at its highest."""
    turn, turns = 0, [1]

    def pick(name: str, span: ranges.Range) -> Any:
        choices = span.get("choices") or [span["high"]]
        if all(type(choice) in (int, float) for choice in choices):
            return max(choices)
        turns.append(len(choices))
        return choices[turn % len(choices)]

    while turn < max(turns):
        yield design.walk(arm, pick)
        turn += 1


def heaviest(design: Design) -> list[Configuration]:
    found = {}
    for arm in design.arms:
        for model in _largest_models(design, arm.model):
            for network, settings in _at_every_choice(design, arm.model_copy(update={"model": model})):
                # Its steps are only to be measured, so they must not diverge.
                found[repr((network, settings["optimizer"]))] = network, settings | {"lr": 1e-9}
    return list(found.values())

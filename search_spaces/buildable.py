"""Which combinations of searched settings can be built. Width 12 and 8 heads may each be fine, and not together."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from actune.activations import ACTIVATIONS
from actune.errors import ActuneError
from actune.network import activations_by_site, weightless
from search_spaces import ranges
from search_spaces.outline import Frame
from search_spaces.problems import users_code

_MOST_COMBINATIONS = 64  # tried with one value, before that value is refused


def can_build(network: Mapping[str, Any], frame: Frame) -> bool:
    try:
        with users_code():
            sites = frame.sites(network["model"])
            with weightless():
                for number, choice in activations_by_site(network, len(sites)).items():
                    ACTIVATIONS.build(choice, sites[number - 1])
    except ActuneError:
        return False
    return True


def _combinations(settings: Mapping[str, Any], name: str, value: Any) -> Iterator[dict[str, Any]]:
    ends = ranges.ends(settings) | {name: [value]}
    for values in itertools.islice(itertools.product(*ends.values()), _MOST_COMBINATIONS):
        yield {**settings, **dict(zip(ends, values, strict=True))}


def built_corners[T](settings: Mapping[str, Any], build: Callable[[dict[str, Any]], T]) -> list[T]:
    """`build` of each corner that allows it. A choice, or an end of a range, that suits nothing else is an error."""
    built: list[tuple[dict[str, Any], T]] = []
    errors: list[ActuneError] = []

    def attempt(corner: dict[str, Any]) -> bool:
        try:
            with users_code():
                built.append((corner, build(corner)))
        except ActuneError as error:
            errors.append(error)
            return False
        return True

    for corner in ranges.corners(settings):
        attempt(corner)
    for name, values in ranges.ends(settings).items():
        for value in values:
            reached = any(corner[name] == value for corner, _ in built)
            if not reached and not any(map(attempt, _combinations(settings, name, value))):
                raise errors[-1]
    if not built:
        raise errors[0]
    return [result for _, result in built]

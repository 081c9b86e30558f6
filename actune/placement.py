"""Placements: named sets of activation sites, which are numbered from 1 in execution order."""

import re

from actune.errors import SettingError
from actune.options import show, unknown

PLACEMENTS = {
    "all": "every site",
    "early": "the first half of the sites, rounded down",
    "late": "the sites after `early`",
    "middle": "the central third",
    "first:K": "the first K sites",
    "last:K": "the last K sites",
    "sites:2+5+7": "the listed sites",
}
_NUMBER = r"[0-9]{1,6}"


def select(placement: str, count: int) -> list[int]:
    """The site numbers that `placement` means in a model with `count` sites."""
    numbers = list(range(1, count + 1))
    model = f"the model has {count} site{'' if count == 1 else 's'}"
    margin = (count + 1) // 3
    named = {
        "all": numbers,
        "early": numbers[: count // 2],
        "late": numbers[count // 2 :],
        "middle": numbers[margin : count - margin],
    }
    if placement in named:
        chosen = named[placement]
    elif match := re.fullmatch(rf"(first|last):({_NUMBER})", placement):
        size = int(match[2])
        if size > count:
            raise SettingError(f"{show(placement)} asks for {size} sites, but {model}")
        chosen = numbers[:size] if match[1] == "first" else numbers[count - size :]
    elif match := re.fullmatch(rf"sites:({_NUMBER}(?:\+{_NUMBER})*)", placement):
        chosen = sorted({int(number) for number in match[1].split("+")})
        if outside := [number for number in chosen if not 1 <= number <= count]:
            raise SettingError(f"{show(placement)} names site {outside[0]}, but {model}, numbered from 1")
    else:
        raise SettingError(unknown("placement", placement, PLACEMENTS))
    if not chosen:
        raise SettingError(f"{show(placement)} selects no site: {model}")
    return chosen

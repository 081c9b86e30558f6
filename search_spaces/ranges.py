"""Settings that vary: a range `{low, high, log, step}`, or `{choices: [...]}`."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from actune.errors import SettingError
from actune.options import Option, at, complete, find_option, flattened, show

Range = dict[str, Any]
_MOST_CHOICES = 1000


def varies(value: Any) -> bool:
    return isinstance(value, dict)


def _checked(option: Option, value: Any) -> Any:
    if not varies(value):
        if isinstance(value, list) and option.length is None:
            raise SettingError(f"must be one value, got {show(value)}: to search them, write {{choices: [...]}}")
        return option.check(value)
    if "choices" in value:
        choices = value["choices"]
        if len(value) > 1 or not isinstance(choices, list) or not 1 <= len(choices) <= _MOST_CHOICES:
            raise SettingError(f"must be `choices` alone, with 1 to {_MOST_CHOICES} values, got {show(value)}")
        with at("choices"):
            distinct = list({repr(checked): checked for checked in map(option.check, choices)}.values())
        return {"choices": distinct} if len(distinct) > 1 else distinct[0]
    if option.kind not in (int, float) or option.length:
        raise SettingError(f"cannot be a range, got {show(value)}: use {{choices: [...]}}")
    end = dataclasses.replace(option, required=True, help="a range has `low` and `high`")
    step = Option(option.kind, None, "", above=0)
    span = complete({"low": end, "high": end, "log": Option(bool, False, ""), "step": step, "choices": step}, value)
    del span["choices"]  # listed only so that a misspelling of it is recognised
    if span["low"] > span["high"]:
        raise SettingError(f"`low` must not be above `high`, got {show(value)}")
    if span["log"] and (span["low"] <= 0 or span["step"]):
        raise SettingError(f"a log range needs `low` above 0 and no `step`, got {show(value)}")
    if option.kind is int:
        span["step"] = span["step"] or 1
    if not math.isfinite((span["high"] - span["low"]) / (span["step"] or 1)):
        raise SettingError(f"the range is too wide, got {show(value)}")
    if span["step"]:
        span["high"] = nth(span, int(size(span)) - 1)
    return span["low"] if math.isclose(span["low"], span["high"], rel_tol=1e-6) else span


def checked(options: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that were given, each a checked value or range."""
    settings = {}
    for name, value in flattened(options, given).items():
        option = find_option(options, name)
        with at(name):
            settings[name] = _checked(option, value)
    return settings


def size(span: Range) -> float:
    """How many values there are."""
    if "choices" in span:
        return len(span["choices"])
    return math.floor((span["high"] - span["low"]) / span["step"] + 1e-9) + 1 if span["step"] else math.inf


def nth(span: Range, index: int) -> Any:
    if "choices" in span:
        return span["choices"][index]
    value = span["low"] + index * span["step"]
    return value if isinstance(value, int) else float(f"{value:.12g}")


def values(span: Range) -> list[Any]:
    """Every value of a finite range."""
    return [nth(span, index) for index in range(int(size(span)))]


def ends(settings: Mapping[str, Any]) -> dict[str, list[Any]]:
    """For each setting that varies: its choices, or the two ends of its range."""
    return {name: span.get("choices") or [span["low"], span["high"]] for name, span in settings.items() if varies(span)}


def corners(settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Fixed settings that between them reach every choice and both ends of every range."""
    reached = ends(settings).items()
    lowest = {**settings, **{name: options[0] for name, options in reached}}
    highest = {**settings, **{name: options[-1] for name, options in reached}}
    found = [lowest, highest, *({**lowest, name: value} for name, options in reached for value in options)]
    return list({repr(corner): corner for corner in found}.values())


def at_edge(span: Range, value: Any) -> bool:
    """Whether `value` is in the outer 5% of a numeric range, so that a better one may lie beyond it."""
    if "choices" in span:
        numbers = [choice for choice in span["choices"] if type(choice) in (int, float)]
        return len(numbers) > 2 and value in (min(numbers), max(numbers))
    low, high, point = (math.log(v) if span["log"] else v for v in (span["low"], span["high"], value))
    return not 0.05 < (point - low) / (high - low) < 0.95

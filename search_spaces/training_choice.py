"""A study's training settings: the user's, over the model's defaults, over the task's."""

from collections.abc import Mapping
from typing import Any

from actune.errors import SettingError
from search_spaces import ranges
from search_spaces.outline import Outline
from search_spaces.problems import Problems
from search_spaces.training import TRAINING


def _values(settings: Mapping[str, Any], name: str) -> list[Any]:
    return ranges.ends(settings).get(name, [settings[name]])


def _defaults(outline: Outline, of_model: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: option.default for name, option in TRAINING.items()}
    defaults |= {"loss": next(iter(outline.losses), None), **outline.training, **of_model}
    if "epochs" in given:
        defaults["steps"] = None
    if given.get("optimizer", defaults["optimizer"]) != defaults["optimizer"]:
        defaults["lr"] = None  # it was meant for another optimizer
    return defaults


def chosen_training(
    document: Mapping[str, Any], outline: Outline, of_model: Mapping[str, Any], problems: Problems
) -> dict[str, Any]:
    """Every setting, each a value or a range."""
    given: dict[str, Any] = {}
    for name, value in document.items():
        with problems.at("training"):
            given |= ranges.checked(TRAINING, {name: value})
    defaults = _defaults(outline, of_model, given)
    settings = defaults | given | {"loss": given.get("loss") or defaults["loss"]}

    if "epochs" in given and given.get("steps"):
        problems.append(SettingError("stands in place of `epochs`: give one of the two", "training.steps"))
    if len(shape := outline.frame.shape) != 3 and _values(settings, "augment") != ["none"]:
        rule = f"needs images, but the data's examples have shape {list(shape)}"
        problems.append(SettingError(rule, "training.augment"))
    if unsuited := [loss for loss in _values(settings, "loss") if loss and loss not in outline.losses]:
        offered = f"use {' or '.join(outline.losses)}" if outline.losses else "it has a loss of its own"
        rule = f"{unsuited[0]} does not suit the task `{outline.task}`: {offered}"
        problems.append(SettingError(rule, "training.loss"))
    return settings

"""A study's training settings: the user's, over the model's defaults, over the task's."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from actune.errors import SettingError
from search_spaces import ranges
from search_spaces.outline import Outline
from search_spaces.problems import Problems
from search_spaces.training import MOST_BATCH, TRAINING

_LBFGS_STEPS = 500
_LBFGS_BATCH_VALUES = 2**20
_NOT_FOR_LBFGS = ("momentum", "beta2", "schedule", "warmup_steps", "final_lr_share", "gradient_clip", "augment")


def _values(settings: Mapping[str, Any], name: str) -> list[Any]:
    return ranges.ends(settings).get(name, [settings[name]])


def _lbfgs_defaults(outline: Outline) -> dict[str, Any]:
    """They replace those that a task or a model chose for small steps."""
    at_once = _LBFGS_BATCH_VALUES // math.prod(outline.frame.shape)
    return {name: TRAINING[name].default for name in _NOT_FOR_LBFGS} | {
        "steps": _LBFGS_STEPS,
        "batch_size": max(2, min(at_once, MOST_BATCH)),
        "lr": 1.0,  # the line search finds each step's length, so there is nothing to tune
        "weight_decay": 0.0,
    }


def _lbfgs_problems(settings: Mapping[str, Any]) -> Iterator[SettingError]:
    if ranges.varies(settings["optimizer"]):
        rule = "cannot search lbfgs beside others, since its steps are of another kind: give it a study of its own"
        yield SettingError(rule, "training.optimizer")
        return
    for name in _NOT_FOR_LBFGS:
        if settings[name] not in (TRAINING[name].default, "constant"):
            rule = "does not apply to lbfgs, which searches along a line on one fixed loss: leave it out"
            yield SettingError(rule, f"training.{name}")


def _defaults(outline: Outline, of_model: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: option.default for name, option in TRAINING.items()}
    defaults |= {"loss": next(iter(outline.losses), None), **outline.training, **of_model}
    if given.get("optimizer", defaults["optimizer"]) != defaults["optimizer"]:
        defaults["lr"] = None  # it was meant for another optimizer
    if given.get("optimizer", defaults["optimizer"]) == "lbfgs":
        defaults |= _lbfgs_defaults(outline)
    if "epochs" in given:
        defaults["steps"] = None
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
    if "lbfgs" in _values(settings, "optimizer"):
        problems.extend(_lbfgs_problems(settings))
    return settings

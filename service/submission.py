"""Checks a study before it is queued. This imports torch, to build the model and count its sites."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actune.errors import InvalidStudy, SettingError
from search_spaces.arms import Problems, design_study
from search_spaces.design import Design
from search_spaces.plan import Plan
from search_spaces.spec import MOST_TRIALS, Extension, Spec, validate
from workers import plugins
from workers.datasets import DATASETS
from workers.datasets.cache import Request

_BUILDING = threading.Lock()  # building a model draws on torch's one global generator


@dataclass(frozen=True)
class Checked:
    spec: Spec
    design: Design
    sources: dict[str, Any]  # what a worker needs to find the data and the plug-ins


def load_plugins(sources: Mapping[str, str]) -> None:
    with _BUILDING:
        plugins.load(sources)


def _designed(spec: Spec, shape: tuple[int, ...], classes: int) -> Design:
    with _BUILDING:
        design = design_study(spec, shape, classes)
    if (total := Plan("", design).progress()["total"]) > MOST_TRIALS:
        rule = f"the study has {total:,} trials, but the limit is {MOST_TRIALS:,}: lower `seeds` or `trials_per_arm`"
        raise InvalidStudy([SettingError(rule, "search.trials_per_arm")])
    return design


def check(document: Mapping[str, Any], plugin_sources: dict[str, str], folders: Sequence[Path] | None) -> Checked:
    """`folders` are where a local user's relative path may lie. Without them it must be in ACTUNE_DATA_DIR."""
    spec, problems = validate(Spec, document), Problems()
    load_plugins(plugin_sources)
    with problems.at("dataset"):
        dataset = DATASETS.complete(spec.dataset)
        places = (folder / Path(dataset["path"]).expanduser() for folder in folders or () if "path" in dataset)
        if place := next(filter(Path.exists, places), None):
            dataset["path"] = str(place.resolve())
        outline = Request(dataset, confined=folders is None).outline()
    problems.refuse()
    sources = {"dataset": dataset, "confined": folders is None, "plugins": plugin_sources}
    return Checked(spec, _designed(spec, *outline), sources)


def extended(old: Checked, document: Mapping[str, Any]) -> tuple[Checked, list[str]]:
    """The study with `document`'s additions, and what kinds of thing were added."""
    extension, problems, spec = validate(Extension, document), Problems(), old.spec.model_dump()
    if spec["mode"] == "search" and (extension.activations or extension.placements):
        problems.append(SettingError("a search cannot gain activations or placements: submit a new one"))
    for name, holder in (("seeds", spec), ("trials_per_arm", spec["search"])):
        total, before = getattr(extension, name), getattr(old.design, name)
        if total is not None and total <= before:
            problems.append(SettingError(f"is the new total, so it must be above {before}, got {total}", name))
        holder[name] = total or holder[name]
    if extension.placements:
        earlier = spec["placements"] or [arm.placement for arm in old.design.arms if arm.role == "activation"]
        spec["placements"] = list(dict.fromkeys(earlier + extension.placements))
    spec["activations"] += extension.activations
    spec["references"] += extension.references
    problems.refuse()
    new = validate(Spec, spec)
    fresh = _designed(new, old.design.shape, old.design.classes)
    # What has been trained keeps its stored definition, whatever the defaults have since become.
    known = {arm.name for arm in old.design.arms}
    arms = old.design.arms + [arm for arm in fresh.arms if arm.name not in known]
    totals = {"seeds": fresh.seeds, "trials_per_arm": fresh.trials_per_arm}
    design = old.design.model_copy(update={"arms": arms, "defaults": fresh.defaults | old.design.defaults, **totals})
    grown = {
        "seeds": design.seeds > old.design.seeds,
        "arms": len(arms) > len(known),
        "trials_per_arm": any(design.budget(arm) > old.design.budget(arm) for arm in old.design.arms),
    }
    if not any(grown.values()):
        raise InvalidStudy([SettingError("this adds no trial: give more `seeds`, `trials_per_arm` or new arms")])
    return Checked(new, design, old.sources), [name for name, added in grown.items() if added]

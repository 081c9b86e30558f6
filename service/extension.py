"""Checks what is to be added to a finished study. What has been trained keeps its stored definition."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from actune.errors import InvalidStudy, SettingError
from search_spaces.arms import with_more_arms
from search_spaces.design import Design
from search_spaces.problems import Problems
from search_spaces.spec import Extension, Spec, validate
from service import submission
from service.checked import Checked
from service.model_access import pinned_references


@dataclass(frozen=True)
class Extended:
    study: Checked
    added: list[str]  # of `seeds`, `arms` and `trials_per_arm`


def plugins_for(old: Checked, extension: Extension, current: Mapping[str, str]) -> dict[str, str]:
    """The study's own plug-ins, which keep their names. New arms may also use names that only the `current` have."""
    files = dict(old.sources.plugins)
    for name, text in current.items() if extension.activations or extension.references else ():
        if text not in files.values():
            files[f"{name} ({len(files) + 1})" if name in files else name] = text
    return files


def _check_totals(design: Design, extension: Extension, problems: Problems) -> None:
    for name in ("seeds", "trials_per_arm"):
        total, before = getattr(extension, name), getattr(design, name)
        if total is None:
            continue
        if name == "trials_per_arm" and design.sampler == "grid":
            problems.append(SettingError("the grid is complete: every cell of it is in the study already", name))
        elif total <= before:
            problems.append(SettingError(f"is the new total, so it must be above {before}, got {total}", name))


def extended_spec(old: Checked, extension: Extension) -> Spec:
    spec = old.spec.model_dump()
    spec["seeds"] = extension.seeds or spec["seeds"]
    spec["search"]["trials_per_arm"] = extension.trials_per_arm or spec["search"]["trials_per_arm"]
    if extension.placements:
        earlier = spec["placements"] or [arm.placement for arm in old.design.arms if arm.role == "activation"]
        spec["placements"] = list(dict.fromkeys(earlier + extension.placements))
    spec["activations"] += extension.activations
    spec["references"] += extension.references
    return validate(Spec, spec)


def extended(old: Checked, extension: Extension, plugins: dict[str, str]) -> Extended:
    problems = Problems()
    if old.spec.mode == "search" and (extension.activations or extension.placements):
        problems.append(SettingError("a search cannot gain activations or placements: submit a new one"))
    _check_totals(old.design, extension, problems)
    problems.refuse()
    extension = extension.model_copy(update={"references": pinned_references(extension.references, None)})
    spec = extended_spec(old, extension)
    totals = {"seeds": spec.seeds, "trials_per_arm": extension.trials_per_arm or old.design.trials_per_arm}
    with submission.building(plugins):
        design = with_more_arms(old.design.model_copy(update=totals), spec, extension)
    submission.check_size(design)
    grown = {
        "seeds": design.seeds > old.design.seeds,
        "arms": len(design.arms) > len(old.design.arms),
        "trials_per_arm": any(design.budget(arm) > old.design.budget(arm) for arm in old.design.arms),
    }
    if not any(grown.values()):
        rule = "this adds no trial: give more `seeds`, `trials_per_arm` or new arms"
        if extension.trials_per_arm:
            rule = "this adds no trial: no arm has a combination of settings left to try"
        raise InvalidStudy([SettingError(rule)])
    study = Checked(spec, design, replace(old.sources, plugins=plugins))
    return Extended(study, [name for name, added in grown.items() if added])

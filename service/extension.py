"""Checks what is to be added to a finished study. What has been trained keeps its stored definition."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from actune.errors import InvalidStudy, SettingError
from search_spaces.arms import with_more_arms
from search_spaces.design import Design
from search_spaces.plan import Plan
from search_spaces.problems import Problems
from search_spaces.spec import Extension, Spec, seed_counts, validate
from search_spaces.spending import with_more_rounds
from service import submission
from service.checked import Checked
from service.model_access import pinned_references


@dataclass(frozen=True)
class Extended:
    study: Checked
    added: list[str]  # of `seeds`, `arms`, `trials_per_arm` and `frozen_control`


def plugins_for(old: Checked, extension: Extension, current: Mapping[str, str]) -> dict[str, str]:
    """The study's own plug-ins, which keep their names. New arms may also use names that only the `current` have."""
    files = dict(old.sources.plugins)
    for name, text in current.items() if extension.activations or extension.references else ():
        if text not in files.values():
            files[f"{name} ({len(files) + 1})" if name in files else name] = text
    return files


def _seed_totals(design: Design, extension: Extension) -> tuple[int, int]:
    """The fewest and the most runs of an arm. What the extension leaves out stays as it was."""
    seeds = extension.seeds
    given = {"min": seeds} if isinstance(seeds, int) else seeds.model_dump(exclude_unset=True) if seeds else {}
    least = given.get("min", design.least_seeds)
    return least, given.get("max", max(least, design.seeds))


def _check_seeds(design: Design, extension: Extension) -> None:
    least, most = _seed_totals(design, extension)
    if isinstance(extension.seeds, int) and least <= design.least_seeds:
        raise SettingError(f"is the new total, so it must be above {design.least_seeds}, got {least}")
    if least < design.least_seeds or most < design.seeds:
        raise SettingError(
            f"are the new totals, so `min` must be at least {design.least_seeds} and `max` {design.seeds}"
        )
    if design.first_rules and least != most:
        raise SettingError("must be one number, since this study was stored before there were rounds")


def _check_trials(design: Design, total: int | None) -> None:
    if total is not None and design.sampler == "grid":
        raise SettingError("the grid is complete: every cell of it is in the study already")
    if total is not None and total <= design.trials_per_arm:
        raise SettingError(f"is the new total, so it must be above {design.trials_per_arm}, got {total}")


def extended_spec(old: Checked, extension: Extension) -> Spec:
    spec = old.spec.model_dump()
    least, most = _seed_totals(old.design, extension)
    spec["seeds"] = least if least >= most else {"min": least, "max": most}
    spec["frozen_control"] |= extension.frozen_control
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
    with problems.at("seeds"):
        _check_seeds(old.design, extension)
    with problems.at("trials_per_arm"):
        _check_trials(old.design, extension.trials_per_arm)
    if old.design.first_rules and extension.frozen_control:
        problems.append(SettingError("this study was stored before there were any: submit it anew", "frozen_control"))
    problems.refuse()
    extension = extension.model_copy(update={"references": pinned_references(extension.references, None)})
    spec = extended_spec(old, extension)
    least, most = seed_counts(spec.seeds)
    changes: dict[str, Any] = {"least_seeds": least, "seeds": most, "frozen_control": spec.frozen_control}
    changes |= {"trials_per_arm": extension.trials_per_arm, "hurried": False} if extension.trials_per_arm else {}
    with submission.building(plugins):
        design = with_more_rounds(with_more_arms(old.design.model_copy(update=changes), spec, extension), old.design)
    submission.check_size(design)
    grown = {
        "seeds": (least, most) != (old.design.least_seeds, old.design.seeds),
        "arms": len(design.arms) > len(old.design.arms),
        "trials_per_arm": any(design.budget(arm) > old.design.budget(arm) for arm in old.design.arms),
        "frozen_control": design.frozen_control > old.design.frozen_control,
    }
    study = Checked(spec, design, replace(old.sources, plugins=plugins))
    return Extended(study, [name for name, added in grown.items() if added])


def check_adds_trials(extension: Extension, added: list[str], plan: Plan, was_cut_short: bool) -> None:
    """`plan` is the extended study's. One that its time limit cut short may simply carry on."""
    if plan.startable() and (added or was_cut_short):
        return
    rule = "give more `seeds`, `trials_per_arm` or new arms"
    if extension.trials_per_arm:
        is_tuned = any(plan.budgets.values())
        rule = "no arm has a combination of settings left to try" if is_tuned else "nothing in this study is tuned"
    elif extension.seeds:
        rule = "every arm is settled, or cannot be: to train them all the same, give `seeds` as one number"
    elif extension.frozen_control:
        rule = "no learned activation is recommended that has yet to be trained frozen"
    raise InvalidStudy([SettingError(f"this adds no trial: {rule}")])

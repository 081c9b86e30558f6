"""Turns a spec into a design, refusing any name, setting or placement that could not be trained."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from actune.activations import ACTIVATIONS
from actune.adaptation.site import Site
from actune.errors import ActuneError, InvalidStudy, SettingError
from actune.models import MODELS, default_model
from actune.network import MOST_PARAMETERS, survey_model, weightless
from actune.options import Option, Table, at, show, unknown
from actune.placement import PLACEMENTS, select
from search_spaces import ranges
from search_spaces.design import Arm, Candidate, Design, groups_of
from search_spaces.spec import MOST_ARMS, MOST_TRIALS, Spec
from search_spaces.training import TRAINING

EACH = "each"  # the per-site sweep
_LABEL = Option(str, None, "what to call it on the leaderboard")
_MOST_CORNERS = 64


class Problems(list[SettingError]):
    """Collects an error for each field, so that one refusal names them all."""

    @contextlib.contextmanager
    def at(self, field: str) -> Iterator[None]:
        try:
            with at(field):
                yield
        except SettingError as error:
            self.append(error)
        except ActuneError as error:
            self.append(SettingError(str(error), field))

    def refuse(self) -> None:
        if self:
            raise InvalidStudy(self[:20])


def _brief(value: Any) -> str:
    if ranges.varies(value):
        return "|".join(map(_brief, value["choices"])) if "choices" in value else f"{value['low']}..{value['high']}"
    if isinstance(value, list):
        return "+".join(map(_brief, value))
    return value if isinstance(value, str) else f"{value:g}" if isinstance(value, float) else json.dumps(value)


def _choice(table: Table[Any], given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """A label, and the name with every setting, so that a later change of default alters no stored study."""
    given = dict(given)
    name = given.pop("name")
    entry = table.find(name)
    settings = ranges.checked({**entry.options, "label": _LABEL}, given)
    label = settings.pop("label", None)
    if label is not None and not (isinstance(label, str) and 0 < len(label) <= 100):
        raise SettingError(f"must be text of 1 to 100 characters, got {show(label)}", "label")
    changed = ", ".join(f"{k}={_brief(v)}" for k, v in sorted(settings.items()) if v != entry.options[k].default)
    defaults = {key: option.default for key, option in entry.options.items()}
    return label or (f"{name}({changed})" if changed else name), {"name": name, **defaults, **settings}


def _activation(given: Mapping[str, Any], sites: list[Site]) -> Candidate:
    label, choice = _choice(ACTIVATIONS, given)
    for corner in ranges.corners(choice):
        with weightless():
            # Only a shape for every node can be large.
            built = [
                ACTIVATIONS.build(corner, s) for s in (sites if corner.get("granularity") == "node" else sites[:1])
            ]
        if (count := sum(p.numel() for module in built for p in module.parameters())) > MOST_PARAMETERS:
            raise SettingError(f"would add {count:,} parameters, but the limit is {MOST_PARAMETERS:,}")
    return Candidate(label=label, family=ACTIVATIONS[choice["name"]].family or "fixed", choice=choice)


class _Model:
    """A model choice, with the sites of each size that its settings can reach."""

    def __init__(self, given: Mapping[str, Any], shape: tuple[int, ...], classes: int) -> None:
        self.label, self.choice = _choice(MODELS, given)
        corners = ranges.corners(self.choice)
        if len(corners) > _MOST_CORNERS:
            raise SettingError(f"may list at most {_MOST_CORNERS} choices in all: use a range")
        self.variants = sorted((survey_model(corner, shape, classes).sites for corner in corners), key=len)
        self.own = "+".join(sorted({site.activation for site in self.variants[0]})) or "none"

    def sites(self, placement: str) -> list[int] | None:
        chosen = [select(placement, len(sites)) for sites in self.variants if sites or placement != "all"]
        return chosen[0] if chosen and chosen[0] == chosen[-1] else None

    def expand(self, placement: str) -> list[str]:
        if placement != EACH:
            if placement not in PLACEMENTS and ":" not in placement:
                raise SettingError(unknown("placement", placement, [*PLACEMENTS, EACH]))
            self.sites(placement)
            return [placement]
        if (numbers := self.sites("all")) is None:
            raise SettingError(f"`{EACH}` needs a model with a fixed number of sites")
        return [f"sites:{number}" for number in numbers]

    def arm(self, placement: str = "all", **fields: Any) -> Arm:
        return Arm(placement=placement, sites=self.sites(placement), model=self.choice, **fields)


def _check_search(spec: Spec, design: Design, problems: Problems) -> None:
    with problems.at("search.objectives"):
        if "accuracy" not in design.objectives:
            raise SettingError(f"must include accuracy, got {design.objectives}")
        if spec.mode == "compare" and len(design.objectives) > 1:
            raise SettingError("more than accuracy needs `mode: search`")
    with problems.at("search.sampler"):
        for arm in design.arms if design.sampler == "grid" else ():
            if endless := [name for name, span in design.space(arm).items() if ranges.size(span) == float("inf")]:
                raise SettingError(f"a grid needs `choices` or a `step` for `{endless[0]}`")
            if design.budget(arm) == design.trials_per_arm and design.cells(arm, design.trials_per_arm) is None:
                limit = "`trials_per_arm`" if spec.search.trials_per_arm else "the limit"
                raise SettingError(f"the grid of `{arm.name}` has more cells than {limit}, {design.trials_per_arm}")


def _compared(spec: Spec, model: _Model, candidates: list[Candidate], problems: Problems) -> list[Arm]:
    placements: list[str] = []
    default = ["early", "late"] if len(model.variants[0]) > 1 else ["all"]
    for index, placement in enumerate(spec.placements or default):
        with problems.at(f"placements.{index}"):
            placements += model.expand(placement)
    placements = list(dict.fromkeys(placements))
    if len(candidates) * len(placements) > MOST_ARMS:
        problems.append(
            SettingError(
                f"these make {len(candidates) * len(placements)} arms, but the limit is {MOST_ARMS}", "activations"
            )
        )
        return []
    return [
        model.arm(
            p,
            name=f"{c.label}@{p}",
            role="activation",
            activation=c.choice["name"],
            family=c.family,
            label=c.label,
            choice=c.choice,
        )
        for c in candidates
        for p in placements
    ]


def design_study(spec: Spec, shape: tuple[int, ...], classes: int) -> Design:
    """Raises InvalidStudy. `shape` and `classes` describe the data."""
    problems, searching = Problems(), spec.mode == "search"
    training: dict[str, Any] = {}
    for name, value in spec.training.items():
        with problems.at("training"):
            training |= ranges.checked(TRAINING, {name: value})
    if len(shape) != 3 and any(c.get("augment", "none") != "none" for c in ranges.corners(training)):
        problems.append(
            SettingError(f"needs images, but the data's examples have shape {list(shape)}", "training.augment")
        )
    model = None
    with problems.at("model"):
        model = _Model(spec.model or default_model(shape), shape, classes)
        if not model.variants[0]:
            raise SettingError("applies no activation, so there is nothing to compare")
    sites = model.variants[-1] if model else []
    baseline, candidates, references = None, list[Candidate](), list[_Model]()
    if spec.baseline:
        with problems.at("baseline"):
            baseline = _activation(spec.baseline, sites)
    for index, given in enumerate(spec.activations):
        with problems.at(f"activations.{index}"):
            candidate = _activation(given, sites)
            if candidate.label in [other.label for other in candidates]:
                raise SettingError(
                    f"{show(candidate.label)} is listed twice: change its settings, or give it a `label`"
                )
            candidates.append(candidate)
    for index, given in enumerate(spec.references):
        with problems.at(f"references.{index}"):
            reference = _Model(given, shape, classes)
            if reference.label in [other.label for other in references]:
                raise SettingError(f"{show(reference.label)} is listed twice")
            references.append(reference)
    if searching and spec.placements:
        problems.append(SettingError("`mode: search` chooses each site's activation, so it takes none", "placements"))
    if searching and not spec.activations:
        problems.append(SettingError("`mode: search` needs some to choose from", "activations"))
    compared = _compared(spec, model, candidates, problems) if model and sites and not searching else []
    problems.refuse()
    assert model is not None

    own, family = (baseline.choice["name"], baseline.family) if baseline else (model.own, "fixed")
    arms = [model.arm(name="baseline", role="baseline", activation=own, family=family), *compared]
    if searching:
        arms.append(model.arm(name="search", role="search", activation="searched", family="fixed"))
        if not baseline and own in ACTIVATIONS:
            baseline = _activation({"name": own}, sites)
        if baseline and baseline.label not in [candidate.label for candidate in candidates]:
            candidates.insert(0, baseline)  # a site may also stay as it is
    arms += [r.arm(name=f"reference:{r.label}", role="reference", activation=r.own, family="fixed") for r in references]
    fixed_model = not any(map(ranges.varies, model.choice.values()))
    design = Design(
        arms=arms,
        baseline=baseline.choice if baseline and spec.baseline else None,
        training={name: option.default for name, option in TRAINING.items()} | training,
        sampler=spec.search.sampler,
        pruner=spec.search.pruner,
        trials_per_arm=spec.search.trials_per_arm
        or (MOST_TRIALS if spec.search.sampler == "grid" else 40 if searching else 8),
        seeds=spec.seeds,
        seed=spec.seed,
        shape=shape,
        classes=classes,
        site_names=[site.activation for site in model.variants[0]],
        defaults={
            name: {key: option.default for key, option in ACTIVATIONS[name].options.items()}
            for name in (candidate.choice["name"] for candidate in [*candidates, *filter(None, [baseline])])
        },
        objectives=sorted(set(spec.search.objectives)),
        candidates=candidates if searching else [],
        per=spec.search.per,
        top=spec.search.top if searching else 0,
        groups=groups_of([site.shape for site in sites], spec.search.per) if fixed_model else None,
    )
    _check_search(spec, design, problems)
    problems.refuse()
    return design

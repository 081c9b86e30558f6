"""Turns a spec into a design, refusing any name, setting or placement that could not be trained."""

import json
import statistics
from collections.abc import Mapping
from typing import Any

from actune.activations import ACTIVATIONS, entry_of
from actune.adaptation import gated_units
from actune.adaptation.site import Site
from actune.errors import SettingError
from actune.models import MODELS, default_model, needs_of
from actune.models.needs import Needs
from actune.network import MOST_PARAMETERS, is_pretrained, measure_model, weightless
from actune.options import Option, Table, show, unknown
from actune.placement import PLACEMENTS, select
from actune.workload import Workload
from search_spaces import default_tuning, duration, ladder, ranges
from search_spaces.buildable import built_corners
from search_spaces.design import Arm, Candidate, Design, groups_of
from search_spaces.outline import Frame, Outline
from search_spaces.problems import Problems
from search_spaces.spec import COSTS, MOST_ARMS, MOST_TRIALS, SCORE, Extension, Spec, seed_counts
from search_spaces.spending import with_rounds
from search_spaces.training_choice import chosen_training

EACH = "each"  # the per-site sweep
_LABEL = Option(str, None, "what to call it on the leaderboard")
_MOST_CORNERS = 64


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
    defaults = {key: option.default for key, option in entry.options.items()}
    changed = ", ".join(f"{k}={_brief(v)}" for k, v in sorted(settings.items()) if v != defaults.get(k))
    return label or (f"{name}({changed})" if changed else name), {"name": name, **defaults, **settings}


def _activation(given: Mapping[str, Any], sites: list[Site], tuned: bool) -> Candidate:
    """With `tuned`, a learned shape's update scale gets its default range."""
    label, choice = _choice(ACTIVATIONS, given)

    def build(corner: dict[str, Any]) -> None:
        with weightless():
            # Only a shape for every node can be large.
            built = [
                ACTIVATIONS.build(corner, s) for s in (sites if corner.get("granularity") == "node" else sites[:1])
            ]
        if (count := sum(p.numel() for module in built for p in module.parameters())) > MOST_PARAMETERS:
            raise SettingError(f"would add {count:,} parameters, but the limit is {MOST_PARAMETERS:,}")

    built_corners(choice, build)
    choice = default_tuning.with_scale_range(choice, given) if tuned else choice
    return Candidate(label=label, family=ACTIVATIONS[choice["name"]].family or "fixed", choice=choice)


class _Model:
    """A model choice, with the sites of each size that its settings can reach."""

    def __init__(self, label: str, choice: dict[str, Any], frame: Frame) -> None:
        self.label, self.choice = label, choice
        self.workloads: list[Workload] = []
        self.pretrained = False
        if len(ranges.corners(choice)) > _MOST_CORNERS:
            raise SettingError(f"may list at most {_MOST_CORNERS} choices in all: use a range")

        def build(corner: dict[str, Any]) -> tuple[list[Site], int]:
            survey, workload = measure_model(corner, *frame)
            self.workloads.append(workload)
            with weightless():
                outline = MODELS.build(corner, frame.shape, frame.outputs)
            self.pretrained |= is_pretrained(outline)
            return survey.sites, sum(p.numel() for p in outline.parameters())

        built = built_corners(choice, build)
        self.variants = sorted((sites for sites, _ in built), key=len)
        self.size = max(size for _, size in built)
        self.own = "+".join(sorted({site.activation for site in self.variants[0]})) or "none"

    def run_seconds(self, training: Mapping[str, Any], examples: int) -> float:
        return statistics.fmean(duration.run_seconds(workload, training, examples) for workload in self.workloads)

    def sites(self, placement: str) -> list[int] | None:
        chosen = [select(placement, len(sites)) for sites in self.variants if sites or placement != "all"]
        return chosen[0] if chosen and chosen[0] == chosen[-1] else None

    def check_takes(self, choice: Mapping[str, Any], placement: str) -> None:
        for sites in self.variants if entry_of(choice).resizes else ():
            for number in select(placement, len(sites)):
                gated_units.check_site(sites[number - 1], self.pretrained)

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
        return Arm(placement=placement, sites=self.sites(placement), model=self.choice, model_size=self.size, **fields)


def _objectives(spec: Spec, metric: str) -> list[str]:
    given, scores = spec.search.objectives, (SCORE, metric)
    if stranger := next((name for name in given if name not in (*scores, *COSTS)), None):
        raise SettingError(unknown("value", stranger, [*scores, *COSTS]))
    if not set(given) & set(scores):
        raise SettingError(f"must include {metric}, got {given}")
    costs = sorted(set(given) & set(COSTS))
    if costs and spec.mode == "compare":
        raise SettingError(f"more than {metric} needs `mode: search`")
    return [metric, *costs]


def _check_grids(spec: Spec, design: Design, problems: Problems) -> None:
    with problems.at("search.sampler"):
        for arm in design.arms if design.sampler == "grid" else ():
            if endless := [name for name, span in design.space(arm).items() if ranges.size(span) == float("inf")]:
                raise SettingError(f"a grid needs `choices` or a `step` for `{endless[0]}`")
            if design.budget(arm) == design.trials_per_arm and design.cells(arm, design.trials_per_arm) is None:
                limit = "`trials_per_arm`" if spec.search.trials_per_arm else "the limit"
                raise SettingError(f"the grid of `{arm.name}` has more cells than {limit}, {design.trials_per_arm}")


def _check_placed(model: _Model, candidates: list[Candidate], placements: list[str], problems: Problems) -> None:
    for index, candidate in enumerate(candidates):
        with problems.at(f"activations.{index}"):
            for placement in placements:
                model.check_takes(candidate.choice, placement)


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
    _check_placed(model, candidates, placements, problems)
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


def _candidates(
    given: list[dict[str, Any]], known: list[Candidate], sites: list[Site], tuned: bool, problems: Problems
) -> list[Candidate]:
    """Those that are `known`, and then the `given` ones."""
    candidates = list(known)
    for index, activation in enumerate(given):
        with problems.at(f"activations.{index}"):
            candidate = _activation(activation, sites, tuned)
            if candidate.label in [other.label for other in candidates]:
                raise SettingError(
                    f"{show(candidate.label)} is listed twice: change its settings, or give it a `label`"
                )
            candidates.append(candidate)
    return candidates


def _references(
    given: list[dict[str, Any]], known: list[Arm], reading: Mapping[str, Any], frame: Frame, problems: Problems
) -> list[Arm]:
    arms: list[Arm] = []
    for index, reference in enumerate(given):
        with problems.at(f"references.{index}"):
            if not needs_of(reference).reading.items() <= reading.items():
                raise SettingError("needs the data read in another way than `model` does: give it a study of its own")
            model = _Model(*_choice(MODELS, reference), frame)
            name = f"reference:{model.label}"
            if name in [other.name for other in known + arms]:
                raise SettingError(f"{show(model.label)} is listed twice")
            arms.append(model.arm(name=name, role="reference", activation=model.own, family="fixed"))
    return arms


def _defaults(candidates: list[Candidate]) -> dict[str, dict[str, Any]]:
    names = [candidate.choice["name"] for candidate in candidates]
    return {name: {key: option.default for key, option in ACTIVATIONS[name].options.items()} for name in names}


def _as_trained(arm: Arm, design: Design) -> _Model:
    """A plug-in's text is stored with its study, but what it imports can change, and so can an installed plug-in."""
    model = _Model(arm.name, arm.model, design.frame)
    if arm.model_size not in (None, model.size):
        raise SettingError(
            f"`{arm.model['name']}` had {arm.model_size:,} parameters when the study began, but now has "
            f"{model.size:,}: restore its code, or submit a new study"
        )
    return model


def with_more_arms(design: Design, spec: Spec, extension: Extension) -> Design:
    """New arms take the model and activations as `design` has them, whatever the defaults have since become."""
    problems = Problems()
    with problems.at("model"):
        model, *_ = [_as_trained(arm, design) for arm in design.arms if arm.role in ("baseline", "reference")]
    problems.refuse()
    known = {
        arm.label: Candidate(label=arm.label, family=arm.family, choice=arm.choice)
        for arm in design.arms
        if arm.label and arm.choice
    }
    tuned = default_tuning.is_tuned_by_default(design.training)
    candidates = _candidates(extension.activations, list(known.values()), model.variants[-1], tuned, problems)
    arms = _compared(spec, model, candidates, problems) if spec.mode == "compare" else []
    arms += _references(extension.references, design.arms, needs_of(model.choice).reading, design.frame, problems)
    problems.refuse()
    names = {arm.name for arm in design.arms}
    arms = design.arms + [arm for arm in arms if arm.name not in names]
    defaults = _defaults(candidates[len(known) :]) | design.defaults
    design = design.model_copy(update={"arms": arms, "defaults": defaults})
    _check_grids(spec, design, problems)
    problems.refuse()
    return design


def _usual_trials(spec: Spec, tunes_lr: bool) -> int:
    if spec.mode == "search" and spec.search.sampler != "grid":
        return 40
    return ladder.TRIALS if tunes_lr else MOST_TRIALS if spec.search.sampler == "grid" else 8


def design_study(spec: Spec, outline: Outline) -> Design:
    """Raises InvalidStudy."""
    problems, searching, frame = Problems(), spec.mode == "search", outline.frame
    model, needs = None, Needs()
    with problems.at("model"):
        model = _Model(*_choice(MODELS, spec.model or outline.model or default_model(frame.shape)), frame)
        needs = needs_of(model.choice)
        if not model.variants[0]:
            raise SettingError("applies no activation, so there is nothing to compare")
    training = chosen_training(spec.training, outline, needs.training, problems)
    lr_range = default_tuning.lr_range(spec, training)
    training |= {"lr": lr_range} if lr_range else {}
    tuned = bool(lr_range) and not searching
    with problems.at("search.objectives"):
        objectives = _objectives(spec, outline.metric.name)
    sites = model.variants[-1] if model else []
    baseline = None
    if spec.baseline:
        with problems.at("baseline"):
            baseline = _activation(spec.baseline, sites, tuned)
            if model and sites:
                model.check_takes(baseline.choice, "all")
    candidates = _candidates(spec.activations, [], sites, tuned, problems)
    references = _references(spec.references, [], needs.reading, frame, problems) if model else []
    if searching and spec.placements:
        problems.append(SettingError("`mode: search` chooses each site's activation, so it takes none", "placements"))
    if searching and not spec.activations:
        problems.append(SettingError("`mode: search` needs some to choose from", "activations"))
    if searching and model and sites:
        _check_placed(model, candidates, ["all"], problems)
    compared = _compared(spec, model, candidates, problems) if model and sites and not searching else []
    problems.refuse()
    assert model is not None

    own, family = (baseline.choice["name"], baseline.family) if baseline else (model.own, "fixed")
    arms = [model.arm(name="baseline", role="baseline", activation=own, family=family), *compared]
    if searching:
        arms.append(model.arm(name="search", role="search", activation="searched", family="fixed"))
        if not baseline and own in ACTIVATIONS:
            baseline = _activation({"name": own}, sites, tuned)
        if baseline and baseline.label not in [candidate.label for candidate in candidates]:
            candidates.insert(0, baseline)  # a site may also stay as it is
    arms += references
    fixed_model = not any(map(ranges.varies, model.choice.values()))
    least_seeds, most_seeds = seed_counts(spec.seeds)
    design = Design(
        task=outline.task,
        metric=outline.metric,
        arms=arms,
        baseline=baseline.choice if baseline and spec.baseline else None,
        training=training,
        sampler=spec.search.sampler,
        pruner=spec.search.pruner,
        trials_per_arm=spec.search.trials_per_arm or _usual_trials(spec, bool(lr_range)),
        seeds=most_seeds,
        least_seeds=least_seeds,
        folds=outline.folds,
        margin=spec.margin,
        run_seconds=model.run_seconds(training, outline.examples) if outline.examples else None,
        frozen_control=spec.frozen_control,
        seed=spec.seed,
        **frame._asdict(),
        site_names=[site.activation for site in model.variants[0]],
        defaults=_defaults([*candidates, *filter(None, [baseline])]),
        objectives=objectives,
        candidates=candidates if searching else [],
        per=spec.search.per,
        top=spec.search.top if searching else 0,
        groups=groups_of([site.shape for site in sites], spec.search.per) if fixed_model else None,
    )
    design = with_rounds(default_tuning.on_the_ladder(design))
    _check_grids(spec, design, problems)
    problems.refuse()
    return design

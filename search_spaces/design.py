"""A checked study: its arms, what varies in each, and the network that given values stand for.

It is plain data, stored with the study, so that planning and analysis need neither torch nor the tables.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import BaseModel

from actune.errors import ActuneError
from search_spaces import ranges, training
from search_spaces.metrics import Metric
from search_spaces.outline import Frame
from search_spaces.rounds import Round
from search_spaces.spec import Pruner, Sampler
from search_spaces.trials import canonical

Params = dict[str, Any]  # `lr`, `model.width`, `activation.order`, `site.3`, `site.3.gated.granularity`
Pick = Callable[[str, ranges.Range], Any]
_SEED_STRIDE = 10_000  # above the most seeds, so that studies with different `seed` share no run
_FIRST_LADDER_SEED = 2000


class Candidate(BaseModel):
    """An activation with its settings, under the label that tells it from its siblings."""

    label: str
    family: str
    choice: dict[str, Any]


class Arm(BaseModel):
    name: str
    role: Literal["baseline", "activation", "reference", "search", "finalist", "frozen"]
    activation: str
    family: str
    placement: str
    sites: list[int] | None  # unknown while the model's depth is being searched
    model: dict[str, Any]
    label: str | None = None  # shared by one activation's placements
    choice: dict[str, Any] | None = None
    model_size: int | None = None  # its parameters at its largest, to notice if a plug-in's code changes
    rounds: list[Round] = []
    joined: int = 0  # the extension that added it, counted from 1
    control_of: str | None = None  # for a frozen arm: the learning one


def groups_of(shapes: list[tuple[int, ...]], per: str) -> list[list[int]]:
    """Site numbers by unit of search. A block is a run of feature maps of one size."""
    groups: list[list[int]] = []
    for index, shape in enumerate(shapes):
        if per == "block" and index and len(shape) > 2 and shape[2:] == shapes[index - 1][2:]:
            groups[-1].append(index + 1)
        else:
            groups.append([index + 1])
    return groups


class Design(BaseModel):
    format: Literal[2] = 2  # a change to these fields needs a migration in the store
    task: str
    metric: Metric
    arms: list[Arm]
    baseline: dict[str, Any] | None
    training: dict[str, Any]
    sampler: Sampler | Literal["ladder"]
    pruner: Pruner
    trials_per_arm: int
    seeds: int  # the most confirm runs of an arm
    least_seeds: int
    seed: int
    folds: int = 1
    margin: float | None = None
    frozen_control: bool = False
    run_seconds: float | None = None  # about how long a trial takes on one core
    hurried: bool = False  # its time limit cut tuning short
    extensions: int = 0  # that have used their share of the error rate
    shape: tuple[int, ...]
    outputs: int
    tokens: bool = False
    first_rules: bool = False  # release 0.1.0 stored it: its sites, choices and verdicts are found as they were then
    site_names: list[str]  # the model's own activations, at its smallest
    defaults: dict[str, dict[str, Any]]  # of each activation in use, to tell which settings were changed
    # Arms whose every buildable combination of settings was tried before the budget ran out, with their number.
    exhausted: dict[str, int] = {}
    objectives: list[str]  # the metric's name, and then any costs
    # For `mode: search`:
    candidates: list[Candidate] = []
    per: str = "site"
    top: int = 0
    groups: list[list[int]] | None = None  # unknown while the model varies
    # Then those of each model met so far, so that results can be read without its code. Older designs have none.
    groups_by_model: dict[str, list[list[int]]] = {}

    @property
    def frame(self) -> Frame:
        return Frame(self.shape, self.outputs, self.tokens, self.first_rules)

    def tune_seed(self, index: int) -> int:
        """Of an arm's tune trial `index`. Only the ladder trains one setting more than once."""
        own = _FIRST_LADDER_SEED + index % (_SEED_STRIDE - _FIRST_LADDER_SEED) if self.sampler == "ladder" else 0
        return self.seed * _SEED_STRIDE + own

    @property
    def confirm_seeds(self) -> list[int]:
        return [self.seed * _SEED_STRIDE + 1 + index for index in range(self.seeds)]

    @property
    def first_round(self) -> int:
        return self.arms[0].rounds[0].runs if self.arms[0].rounds else self.seeds

    def control_for(self, arm: Arm) -> Arm | None:
        """`arm` with its shapes frozen at their start, if they learn and it has no such control yet."""
        if not (arm.choice and arm.choice.get("learn") is True) or any(a.control_of == arm.name for a in self.arms):
            return None
        usual_scale = self.defaults[arm.activation]["update_scale"]
        frozen = {"choice": arm.choice | {"learn": False, "update_scale": usual_scale}, "control_of": arm.name}
        return arm.model_copy(update={"name": f"{arm.name}, frozen", "role": "frozen", "label": None, **frozen})

    def _groups(self, model: Mapping[str, Any]) -> list[list[int]]:
        if self.groups is not None:
            return self.groups
        if (key := canonical(dict(model))) not in self.groups_by_model:
            from search_spaces.problems import users_code

            try:
                with users_code():
                    shapes = [site.shape for site in self.frame.sites(model)]
            except ActuneError:  # `can_build` then refuses this model
                return []
            self.groups_by_model[key] = groups_of(shapes, self.per)
        return self.groups_by_model[key]

    def walk(self, arm: Arm, pick: Pick) -> tuple[dict[str, Any], dict[str, Any]]:
        """The network and training settings, asking `pick` for each value that varies.

        What all arms share is asked first, so that with one sampler seed they draw the same values for it.
        """

        def fixed(prefix: str, settings: Mapping[str, Any]) -> dict[str, Any]:
            return {k: pick(prefix + k, v) if ranges.varies(v) else v for k, v in sorted(settings.items())}

        settings, model = training.completed(fixed("", self.training)), fixed("model.", arm.model)
        changes = []
        if (
            self.baseline
            and arm.role in ("baseline", "activation", "frozen")
            and (arm.placement != "all" or not arm.choice)
        ):
            changes.append({"activation": fixed("baseline.", self.baseline), "placement": "all"})
        if arm.choice:
            changes.append({"activation": fixed("activation.", arm.choice), "placement": arm.placement})
        if arm.role in ("search", "finalist"):
            by_label = {candidate.label: candidate.choice for candidate in self.candidates}
            for index, group in enumerate(self._groups(model), 1):
                label = pick(f"{self.per}.{index}", {"choices": list(by_label)})
                choice = fixed(f"{self.per}.{index}.{label}.", by_label[label])
                changes.append({"activation": choice, "placement": "sites:" + "+".join(map(str, group))})
        rules = {"first_rules": True} if self.first_rules else {}
        return {"model": model, "changes": changes, **rules}, settings

    def configure(self, arm: Arm, params: Params) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.walk(arm, lambda name, _: params[name])

    def epochs(self, params: Params) -> int:
        settings = {name: params.get(name, value) for name, value in self.training.items()}
        return int(training.completed(settings)["epochs"])

    def network_varies(self) -> bool:
        """Whether any setting of a model or an activation is searched."""
        choices = [
            self.baseline,
            *(c.choice for c in self.candidates),
            *(c for a in self.arms for c in (a.model, a.choice)),
        ]
        return any(ranges.ends(choice) for choice in choices if choice)

    def can_build(self, arm: Arm, params: Params) -> bool:
        """Whether these values go together. Only a network that varies is built to find out, which imports torch."""
        if not self.network_varies():
            return True
        from search_spaces.buildable import can_build

        return can_build(self.configure(arm, params)[0], self.frame)

    def space(self, arm: Arm, params: Params | None = None) -> dict[str, ranges.Range]:
        """What varies: along the branch of `params`, or else along the first."""
        found: dict[str, ranges.Range] = {}

        def note(name: str, span: ranges.Range) -> Any:
            found[name] = span
            return params[name] if params else span["choices"][0] if "choices" in span else span["low"]

        self.walk(arm, note)
        return found

    def cells(self, arm: Arm, most: int) -> list[Params] | None:
        """Every combination of values, or None if there are more than `most`."""
        found: list[Params] = []
        unfinished: list[Params] = [{}]
        while unfinished:
            cell = unfinished.pop()

            def extend(name: str, span: ranges.Range, cell: Params = cell) -> Any:
                if name not in cell:
                    if len(found) + len(unfinished) + ranges.size(span) > most:
                        raise OverflowError
                    cell[name], *others = ranges.values(span)
                    unfinished.extend({**cell, name: value} for value in reversed(others))
                return cell[name]

            try:
                self.walk(arm, extend)
            except OverflowError:
                return None
            found.append(cell)
        return found

    def budget(self, arm: Arm) -> int:
        """The arm's tune trials: none if nothing varies, and no more than there are different ones."""
        if arm.name in self.exhausted:
            return min(self.exhausted[arm.name], self.trials_per_arm)
        if arm.role == "search":
            cells = self.cells(arm, self.trials_per_arm)
            return self.trials_per_arm if cells is None else len(cells)
        space = self.space(arm)
        return int(min(self.trials_per_arm, math.prod(map(float, map(ranges.size, space.values()))))) if space else 0

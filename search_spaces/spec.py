"""A study as its author writes it. Names and their settings are checked later, against the tables."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from actune.errors import InvalidStudy, SettingError
from actune.options import show, unknown

MOST_ARMS = 200
MOST_SEEDS = 1000
MOST_TRIALS = 20_000
MOST_FOLDS = 20
_LEAST_SEEDS, _USUAL_MOST_SEEDS = 5, 40

Sampler = Literal["tpe", "random", "grid", "qmc"]
Pruner = Literal["asha", "median", "none"]
SCORE, COSTS = "score", ("parameters", "latency")  # what a search may have as its objectives


def _named(value: Any) -> Any:
    if isinstance(value, str):
        return {"name": value}
    if not isinstance(value, dict) or "name" not in value:
        raise ValueError("must be a name, or a mapping with `name`")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def _whole_or_fraction(gpus: float) -> float:
    if 0 < gpus < 0.01 or (gpus > 1 and not gpus.is_integer()):
        raise ValueError("must be 0, a fraction from 0.01 to 1, or a whole number")
    return gpus


Named = Annotated[dict[str, Any], BeforeValidator(_named, json_schema_input_type=str | dict[str, Any])]
Seconds = Annotated[float, Field(gt=0, le=1e8)]
_One = BeforeValidator(_listed)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any, field: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[field.field_name or ""].annotation is not bool:
            raise ValueError("cannot be true or false")
        return value


class Search(Section):
    trials_per_arm: int | None = Field(default=None, ge=1, le=MOST_TRIALS)
    """Tune trials for each arm: by default 11, or 8 if `lr` is given, or 40 in `mode: search`, or all of a grid."""
    sampler: Sampler = "tpe"
    pruner: Pruner = "asha"
    objectives: Annotated[list[str], _One] = Field(default=[SCORE], min_length=1, max_length=10)
    """In `mode: search`: `score` (or the metric's name), alone or against `parameters` or `latency`."""
    per: Literal["site", "block"] = "site"
    """In `mode: search`: what gets an activation of its own."""
    top: int = Field(default=3, ge=1, le=20)
    """In `mode: search`: how many networks go on to the confirm stage."""


class Seeds(Section):
    min: int = Field(default=_LEAST_SEEDS, ge=1, le=MOST_SEEDS)
    """Runs that every arm gets."""
    max: int = Field(default=_USUAL_MOST_SEEDS, ge=1, le=MOST_SEEDS)
    """The most that an arm gets while it is not settled."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min > self.max and self.model_fields_set == {"min", "max"}:
            raise ValueError("`min` must not be above `max`")
        if self.min > self.max:  # the default gives way
            one = getattr(self, *self.model_fields_set)
            self.min = self.max = one
        return self


def _form_of_seeds(value: Any) -> str:
    return _ROUNDS if isinstance(value, dict | Seeds) else _EXACT


_EXACT, _ROUNDS = "(a number)", "(rounds)"
SeedCount = Annotated[
    Annotated[int, Field(ge=1, le=MOST_SEEDS), Tag(_EXACT)] | Annotated[Seeds, Tag(_ROUNDS)],
    Discriminator(_form_of_seeds),
]


def seed_counts(seeds: int | Seeds) -> tuple[int, int]:
    """The fewest and the most."""
    return (seeds, seeds) if isinstance(seeds, int) else (seeds.min, seeds.max)


class Resources(Section):
    cpus: float | None = Field(default=None, ge=0.1, le=4096)
    gpus: Annotated[float, Field(ge=0, le=64), AfterValidator(_whole_or_fraction)] | None = None


class Limits(Section):
    trial_seconds: Seconds | None = None
    """A trial that trains for longer fails."""
    study_seconds: Seconds | None = None
    """After running for this long, the study ends with the best answer so far."""
    stall_seconds: Seconds = Field(default=600, ge=5)
    """A trial that finishes no batch for this long is taken to hang."""


class Spec(Section):
    name: str | None = Field(default=None, min_length=1, max_length=200)
    mode: Literal["compare", "search"] = "compare"
    task: str | None = None
    """By default, told from the data."""
    metric: str | None = None
    """What to tune and judge by. By default, the task's first."""
    dataset: Named
    model: Named | None = None
    """By default, one that suits the data's shape."""
    baseline: Named | None = None
    """By default, the model's own activations."""
    activations: Annotated[list[Named], _One] = Field(
        default=[{"name": name} for name in ("gelu", "fractional_relu", "gated")], max_length=MOST_ARMS
    )
    placements: Annotated[list[str], _One] | None = Field(default=None, min_length=1, max_length=MOST_ARMS)
    """By default early and late."""
    references: Annotated[list[Named], _One] = Field(default=[], max_length=20)
    """Other models, trained on the same seeds and splits."""
    training: dict[str, Any] = {}
    search: Search = Search()
    seeds: SeedCount = Seeds()
    """Confirm runs of each arm: in rounds until it is settled, or a number for exactly that many."""
    folds: int | None = Field(default=None, ge=1, le=MOST_FOLDS)
    """By default 5 for small data without a test split of its own. 1 keeps one split."""
    margin: float | None = Field(default=None, gt=0)
    """The least difference that matters. By default one point of a proportion, or 2% of the baseline's error."""
    frozen_control: bool = False
    """If a learned activation is recommended, train it frozen too, to tell whether learning made the gain."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    resources: Resources = Resources()
    """For each trial."""
    limits: Limits = Limits()
    priority: int = Field(default=0, ge=-1000, le=1000)


class Extension(Section):
    """What to add to a finished study."""

    seeds: SeedCount | None = None
    """The new total for every arm, or as `{max: N}` for those that are not settled."""
    frozen_control: bool = False
    trials_per_arm: int | None = Field(default=None, ge=1, le=MOST_TRIALS)
    """The new total."""
    activations: Annotated[list[Named], _One] = Field(default=[], max_length=MOST_ARMS)
    placements: Annotated[list[str], _One] = Field(default=[], max_length=MOST_ARMS)
    references: Annotated[list[Named], _One] = Field(default=[], max_length=20)


def _explain(kind: type[Section], problem: Mapping[str, Any]) -> SettingError:
    path = [str(part)[:80] for part in problem["loc"] if part not in (_EXACT, _ROUNDS)]
    field, value = ".".join(path), problem["input"]
    section: Any = kind.model_fields[path[0]].annotation if len(path) > 1 else kind
    section = Seeds if path[:1] == ["seeds"] and path[1:] else section
    if problem["type"] == "extra_forbidden":
        return SettingError(unknown("key", path[-1], section.model_fields), field)
    if problem["type"] == "missing":
        return SettingError("is required", field)
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return SettingError(unknown("value", value, choices), field)
    if problem["type"] in ("model_type", "dict_type"):
        return SettingError(f"must be a mapping, got {show(value)}", field)
    rule = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return SettingError(f"{rule}, got {show(value)}", field)


def validate[S: Section](kind: type[S], document: Mapping[str, Any]) -> S:
    try:
        # A key left empty in YAML means the default.
        return kind.model_validate({k: v for k, v in document.items() if v is not None or k not in kind.model_fields})
    except ValidationError as error:
        raise InvalidStudy([_explain(kind, problem) for problem in error.errors()[:20]]) from None

"""What a study's driver and its workers tell each other."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from search_spaces.training import Training
from search_spaces.trials import TrialState

CPU_CONVERTERS = ("channels_last", "fused_layers", "winograd", "dense_stack")
GPU_CONVERTERS = ("channels_last", "cuda_graph")
MOST_PER_GPU = 8  # trials. They take turns on it, so more would only add switching


@dataclass(frozen=True, kw_only=True)
class Sources:
    """Where a study's data and plug-ins come from."""

    dataset: dict[str, Any]
    confined: bool  # to ACTUNE_DATA_DIR
    reading: dict[str, Any] = field(default_factory=dict)  # what the task and the model ask of the reader
    plugins: dict[str, str] = field(default_factory=dict)  # source by file name


@dataclass(frozen=True, kw_only=True)
class Numerics:
    """Whatever changes rounding. A study chooses it once."""

    device: str = "cpu"
    threads: int = 1
    precision: str = "fp32"
    kernels: str = "fused"
    converters: tuple[str, ...] = CPU_CONVERTERS  # each is used where it suits the model

    def plain(self) -> Self:
        """With torch's own operators alone."""
        return replace(self.unfused(), kernels="plain")

    def unfused(self) -> Self:
        """With the activations' kernels, but each layer as the model wrote it."""
        return replace(self, converters=tuple(set(self.converters) & {"channels_last"}))

    def without_graphs(self) -> Self:
        return replace(self, converters=tuple(name for name in self.converters if name != "cuda_graph"))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that a run's numbers depend on, beside its data."""

    network: dict[str, Any]  # as actune.network.build takes it
    training: Training
    seed: int
    task: str = "classification"
    metric: str = "accuracy"
    fold: int = 0
    numerics: Numerics = field(default_factory=Numerics)
    test: bool = False  # only a confirm trial may see the test split


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """Asks a node to prepare the data, and to say what it found."""

    sources: Sources
    gpu: bool
    heaviest: list[Recipe]  # to measure how many trials fit on a GPU


@dataclass(frozen=True, kw_only=True)
class Findings:
    data_key: str  # of the decoded data
    data: dict[str, Any]
    hardware: dict[str, Any]
    versions: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class News:
    """An inspection's progress. Each has one of these: some `phase`s come first, and perhaps `per_gpu` last."""

    phase: str | None = None
    error: str | None = None
    findings: Findings | None = None
    per_gpu: int | None = None


def _as_json(message: object) -> str:
    """Orders and reports travel as text: Tune would search, flatten and log anything nested."""
    return json.dumps(message, default=vars, allow_nan=False)


@dataclass(frozen=True, kw_only=True)
class Order:
    """One trial for a worker to run."""

    study: str
    trial: str
    recipe: Recipe
    sources: Sources
    data_key: str  # of the decoded data
    storage: str
    time_limit: float | None = None
    pauses: list[int] = field(default_factory=list)  # epochs after which the pruner decides
    keep_model: dict[str, Any] | None = None  # what the saved model says of its study, if one is to be saved

    def to_json(self) -> str:
        return _as_json(self)

    @classmethod
    def from_json(cls, text: str) -> Self:
        order = json.loads(text)
        recipe = order["recipe"]
        recipe["training"] = Training(**recipe["training"])
        recipe["numerics"] = Numerics(**recipe["numerics"] | {"converters": tuple(recipe["numerics"]["converters"])})
        return cls(**order | {"recipe": Recipe(**recipe), "sources": Sources(**order["sources"])})


@dataclass(frozen=True, kw_only=True)
class Report:
    """A trial as it stands. What is None has not changed."""

    state: TrialState = TrialState.RUNNING
    done: float = 0  # the share of its steps
    curves: dict[str, list[float]] | None = None
    train_seconds: float | None = None  # None until it has its data
    pause: bool = False  # it has reached one of its order's `pauses`
    waiting: str | None = None  # what holds it up
    result: dict[str, Any] | None = None
    learned: dict[str, Any] | None = None
    failure: str | None = None
    error: str | None = None
    remedy: Literal["more_gpu", "no_graphs", "unfused", "plain"] | None = None  # what may let a failed trial succeed

    def to_json(self) -> str:
        return _as_json(self)

    @classmethod
    def from_json(cls, text: str) -> Self:
        report = json.loads(text)
        return cls(**report | {"state": TrialState(report["state"])})

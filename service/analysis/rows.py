"""The leaderboard, as users are given it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from actune.units import Units

Verdict = Literal["baseline", "better", "worse", "equivalent", "inconclusive", "unstable"]


class Nearest(BaseModel):
    """The fixed activation that is nearest to what a site learned."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    site: int
    activation: str
    distance: float
    """On the site's own inputs: the root mean square of the difference, over the spread of the learned outputs."""
    matches: bool


class Row(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    rank: int = 0
    arm: str
    role: str
    activation: str
    label: str
    family: str
    placement: str
    sites: list[int] | None
    params: dict[str, Any] | None
    """The values that tuning chose."""
    runs: int
    """Confirm runs that completed."""
    diverged: int
    failed: int
    val_score: float | None
    """In the metric's units, as are `test_score` and `delta`."""
    test_score: float | None
    test_scores: dict[str, float]
    """By every metric that the task reports."""
    val_accuracy: float | None
    """For classification, as are the other accuracies."""
    test_accuracy: float | None
    test_loss: float | None
    top5_accuracy: float | None
    balanced_accuracy: float | None
    paired_runs: int | None
    """The seeds, shared with the baseline, on which it was judged."""
    baseline_score: float | None
    """The baseline's test score on those seeds. Its own row may have more."""
    delta: float | None
    """The test score minus the baseline's on those seeds. The intervals of all rows hold together, at 95%."""
    delta_low: float | None
    delta_high: float | None
    p_value: float | None
    """Corrected for the study's arms and rounds."""
    verdict: Verdict
    provisional: bool
    seeds_needed: int | None
    parameters: int | None
    train_seconds: float | None
    latency_ms: float | None
    epochs_to_baseline: int | None
    movement: float | None
    barely_moved: bool
    at_edge: list[str]
    """Tuned settings whose winner lies at the edge of its range."""
    notes: list[str]
    trial: str | None
    """The confirm run whose model is kept."""
    adapt: str | None
    """Python that puts this arm's activations in your own model."""
    nearest: list[Nearest] = []
    adapt_fixed: str | None = None
    """As `adapt`, with the nearest fixed activation at each site that matches one."""


class Recommendation(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    arm: str | None
    """`baseline` to change nothing, and null if the study is not settled."""
    reason: str
    delta: float | None = None
    delta_low: float | None = None
    delta_high: float | None = None
    time_ratio: float | None = None
    """Its training time over the baseline's."""
    extra_parameters: int | None = None
    adapt: str | None = None
    trial: str | None = None
    seeds_needed: int | None = None
    """If it is not settled: about how many would settle it, and how long they would take."""
    seconds_needed: float | None = None


class Learning(BaseModel):
    """A learned activation minus the same one frozen at its start. `better` means that learning helps."""

    arm: str
    delta: float | None
    delta_low: float | None
    delta_high: float | None
    verdict: str
    sentence: str
    adapt: str | None


class Leaderboard(BaseModel):
    study: str
    name: str
    state: str
    task: str
    metric: str
    units: Units
    provisional: bool
    margin: float | None
    seeds: int
    least_seeds: int
    folds: int
    test_examples: int | None
    seeds_added_after_results: bool
    recommendation: Recommendation
    conclusion: str
    learning: list[Learning]
    notes: list[str]
    rows: list[Row]

"""The leaderboard, as users are given it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from actune.units import Units

Verdict = Literal["baseline", "better", "worse", "inconclusive", "unstable"]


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
    delta: float | None
    """The test score minus the baseline's, with its 95% interval."""
    delta_low: float | None
    delta_high: float | None
    p_value: float | None
    """Holm-corrected across the study's arms."""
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


class Leaderboard(BaseModel):
    study: str
    name: str
    state: str
    task: str
    metric: str
    units: Units
    provisional: bool
    seeds: int
    test_examples: int | None
    seeds_added_after_results: bool
    conclusion: str
    notes: list[str]
    rows: list[Row]

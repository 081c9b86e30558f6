"""About how long a study takes on a CPU, before any of it has run. Once it runs, its pace is measured instead."""

import statistics
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from search_spaces import ranges

if TYPE_CHECKING:
    from actune.workload import Workload

# Seconds on one core of a recent processor: to start, and for each trial; and in a step, forward and backward.
_START, _TRIAL = 9, 0.04
_LAYER, _VALUE, _MULTIPLICATION = 25e-6, 2e-9, 6 / 100e9
_WITH_SCORING = 1.1


def _typical(value: Any) -> Any:
    if not ranges.varies(value):
        return value
    ends = ranges.ends({"value": value})["value"]
    return statistics.median_high(ends) if all(type(end) in (int, float) for end in ends) else ends[0]


def run_seconds(workload: "Workload", training: Mapping[str, Any], examples: int) -> float:
    """Of one trial on `examples` training examples."""
    settings = {name: _typical(value) for name, value in training.items()}
    batch = examples if settings["optimizer"] == "lbfgs" else min(settings["batch_size"], examples)
    steps = settings["steps"] or settings["epochs"] * (examples // batch)
    step = workload.layers * _LAYER + batch * (workload.values * _VALUE + workload.multiplications * _MULTIPLICATION)
    return float(_TRIAL + steps * step * _WITH_SCORING)


def study_seconds(run: float | None, trials: float, cores: int) -> float | None:
    return None if run is None else round(_START + run * trials / max(1, min(cores, trials)), 1)

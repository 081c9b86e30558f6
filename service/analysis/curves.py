"""Learning curves of the confirm stage, over seeds."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from actune.units import Units
from search_spaces.evidence import Evidence
from search_spaces.metrics import Metric


class Band(BaseModel):
    """By epoch: the mean over seeds, and the lowest and highest."""

    mean: list[float]
    low: list[float]
    high: list[float]


class ArmCurves(BaseModel):
    arm: str
    curves: dict[str, Band]


class Curves(BaseModel):
    """The curves are `train_loss`, `val_loss`, and `val_` with the metric's name."""

    metric: str
    units: Units
    arms: list[ArmCurves]


def _rounded(values: NDArray[np.float64]) -> list[float]:
    """To five decimals, or more for a loss that falls very low."""
    smallest = np.abs(values[values != 0]).min(initial=1)
    rounded: list[float] = values.round(max(5, 2 - math.floor(math.log10(smallest)))).tolist()
    return rounded


def _band(runs: NDArray[np.float64]) -> Band:
    return Band(mean=_rounded(runs.mean(0)), low=_rounded(runs.min(0)), high=_rounded(runs.max(0)))


def _arm_curves(evidence: Evidence) -> ArmCurves:
    names = next(iter(evidence.completed.values())).curves
    return ArmCurves(arm=evidence.entrant.arm.name, curves={name: _band(evidence.curve(name)) for name in names})


def curves(arms: Sequence[Evidence], metric: Metric) -> Curves:
    trained = [_arm_curves(evidence) for evidence in arms if evidence.completed]
    return Curves(metric=metric.name, units=metric.units, arms=trained)

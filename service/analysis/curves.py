"""Learning curves of the confirm stage, over seeds."""

from collections.abc import Sequence

from pydantic import BaseModel

from service.analysis.evidence import Evidence


class Band(BaseModel):
    """By epoch: the mean over seeds, and the lowest and highest."""

    mean: list[float]
    low: list[float]
    high: list[float]


class ArmCurves(BaseModel):
    arm: str
    curves: dict[str, Band]


class Curves(BaseModel):
    arms: list[ArmCurves]


def _band(evidence: Evidence, name: str) -> Band:
    runs = evidence.curve(name)
    mean, low, high = (values.round(5).tolist() for values in (runs.mean(0), runs.min(0), runs.max(0)))
    return Band(mean=mean, low=low, high=high)


def curves(arms: Sequence[Evidence]) -> Curves:
    names = ("val_accuracy", "val_loss", "train_loss")
    return Curves(
        arms=[ArmCurves(arm=e.entrant.arm.name, curves={n: _band(e, n) for n in names}) for e in arms if e.completed]
    )

"""The table of metrics. Tuning, statistics and reports know a metric only by its direction and units."""

import math
from dataclasses import dataclass

from actune.units import Direction, Units

_POINT, _SHARE_OF_ERROR = 0.01, 0.02


@dataclass(frozen=True, kw_only=True)
class Metric(Units):
    name: str
    best: float | None = None
    worst: float | None = None
    spread: float | None = None  # of one example's score, where that does not depend on the metric's value

    @property
    def units(self) -> Units:
        return Units(label=self.label, direction=self.direction, percent=self.percent, unit=self.unit)

    @property
    def span(self) -> float:
        """The most that two scores can differ by."""
        return math.inf if self.best is None or self.worst is None else abs(self.best - self.worst)

    def default_margin(self, baseline: float | None) -> float | None:
        """The least difference that matters: one point of a proportion, or 2% of the `baseline` score's error."""
        if self.percent:
            return _POINT
        if self.unit == "dB":
            return 20 * math.log10(1 + _SHARE_OF_ERROR)
        return None if baseline is None else _SHARE_OF_ERROR * abs(baseline - (self.best or 0))

    def noise(self, score: float) -> float:
        """About how much one example's score varies, when their mean is `score`."""
        if self.spread is not None:
            return self.spread
        if self.best is not None and self.worst is not None:
            return math.sqrt(abs((self.best - score) * (score - self.worst)))
        return abs(score - (self.best or 0))


def _proportion(name: str, label: str) -> Metric:
    return Metric(name=name, label=label, direction=Direction.HIGHER, percent=True, unit="points", best=1, worst=0)


def _error(name: str, label: str, unit: str = "") -> Metric:
    return Metric(name=name, label=label, direction=Direction.LOWER, unit=unit, best=0)


METRICS = {
    metric.name: metric
    for metric in (
        _proportion("accuracy", "accuracy"),
        _proportion("balanced_accuracy", "balanced accuracy"),
        _proportion("auc", "AUC"),
        _error("log_loss", "log loss", "nats"),
        _error("rmse", "RMSE"),
        _error("mae", "MAE"),
        Metric(name="r2", label="R2", direction=Direction.HIGHER, best=1),
        # A normal error's square has a spread of sqrt(2) times its mean, which is 6 dB to first order.
        Metric(name="psnr", label="PSNR", direction=Direction.HIGHER, unit="dB", spread=6),
        _error("loss", "loss", "nats a token"),
    )
}

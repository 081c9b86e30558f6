"""An arm's validation score as a smooth function of its settings: a Gaussian process over those that were tried.

It chooses the settings, so that a lucky run does not, and says how much the choice could differ in a repeat.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from search_spaces.ranges import Range
from search_spaces.trials import canonical

Array = NDArray[np.float64]
Params = dict[str, Any]

# Distances are counted in rungs, such as one doubling of the learning rate.
_RUNGS_IN_A_RANGE, _BETWEEN_CHOICES, _LENGTH = 6, 2, 2.5
_AMPLITUDES = np.array([0.25, 0.5, 1, 2, 4, 8])  # times a run's noise, each as likely beforehand
_CONTENDING = 4  # noises below the best score; anything worse would only roughen the curve
_MOST_CONTENDERS = 30
# A default setting moves a rung from its usual value only for a gain, so that on a flat curve all arms choose alike.
# The gain is the lesser of these shares.
_OF_THE_NOISE, _OF_THE_MARGIN = 0.5, 0.25
_DRAWS = 400


def _rungs(span: Range, value: Any) -> float:
    if "rung" in span:
        return math.log(value, span["rung"])
    low, high, point = (math.log(v) if span["log"] else v for v in (span["low"], span["high"], value))
    return float(_RUNGS_IN_A_RANGE * point / (high - low))


def _from_usual(params: Params, spans: Mapping[str, Range]) -> float:
    """In rungs, over the settings that have a default range, whose middle is the usual value."""
    defaults = ((span, params[name]) for name, span in spans.items() if "rung" in span and name in params)
    return sum(
        abs(_rungs(span, value) - _rungs(span, math.sqrt(span["low"] * span["high"]))) for span, value in defaults
    )


def _distances(settings: Sequence[Params], spans: Mapping[str, Range]) -> Array:
    squares = np.zeros((len(settings), len(settings)))
    for name, span in spans.items():
        if "choices" in span or not all(name in params for params in settings):
            labels = np.array([repr(params.get(name)) for params in settings])
            squares += _BETWEEN_CHOICES**2 * (labels[:, None] != labels)
        else:
            places = np.array([_rungs(span, params[name]) for params in settings])
            squares += (places[:, None] - places) ** 2
    return np.asarray(np.sqrt(squares))


def apart(first: Params, second: Params, spans: Mapping[str, Range]) -> float:
    """In rungs, over the settings that both have."""
    shared = {name: span for name, span in spans.items() if name in first and name in second}
    return float(_distances([first, second], shared)[0, 1])


def _noise(distances: Array, scores: Array) -> float:
    """A run's, from how the better half of the runs differ from their nearest neighbours."""
    better = np.argsort(-scores, kind="stable")[: max(2, (len(scores) + 1) // 2)]
    apart = distances[better]
    apart[np.arange(len(better)), better] = np.inf
    gaps = np.abs(scores[better] - scores[apart.argmin(1)])
    return float(np.median(gaps)) / 0.954  # the median size of a difference of two standard normals


class Curve:
    """`settings` and `scores` are by trial, with more being better. A run's `noise` is estimated unless given."""

    def __init__(
        self,
        settings: Sequence[Params],
        scores: Sequence[float],
        spans: Mapping[str, Range],
        margin: float,
        noise: float = 0,
    ) -> None:
        values = np.array(scores)
        noise = noise or _noise(_distances(settings, spans), values)
        self.noise = max(noise, 1e-12 * float(np.abs(values).max()), 1e-150)
        keys = np.array([canonical(params) for params in settings])
        _, firsts, groups, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        means = np.bincount(groups, values) / counts
        order = np.lexsort((firsts, -means))[:_MOST_CONTENDERS]
        kept = order[means[order] >= means.max() - _CONTENDING * self.noise]
        self.settings = [settings[first] for first in firsts[kept].tolist()]
        for_a_rung = min(_OF_THE_NOISE, _OF_THE_MARGIN * margin / self.noise)
        self._handicaps = for_a_rung * np.array([_from_usual(params, spans) for params in self.settings])
        self._fit(_distances(self.settings, spans), (means[kept] - means[kept].mean()) / self.noise, counts[kept])

    def _fit(self, distances: Array, observed: Array, counts: NDArray[Any]) -> None:
        """The posterior under each amplitude, and how likely each is. All is in units of the noise."""
        scaled = math.sqrt(3) * distances / _LENGTH
        matern, unknown_level = (1 + scaled) * np.exp(-scaled), 100
        prior = _AMPLITUDES[:, None, None] ** 2 * matern + unknown_level
        of_observed = prior + np.diag(1 / counts)
        inverse = np.linalg.inv(of_observed)
        likelihood = -0.5 * (observed @ inverse @ observed + np.linalg.slogdet(of_observed)[1])
        self._weights = np.exp(likelihood - likelihood.max())
        self._weights /= self._weights.sum()
        self._means, self._covariances = prior @ inverse @ observed, prior - prior @ inverse @ prior

    def ranked(self, optimism: float = 0) -> list[Params]:
        """Best first, by the smoothed score plus `optimism` times its uncertainty."""
        spread = np.sqrt(self._weights @ np.diagonal(self._covariances, axis1=1, axis2=2))
        merit = (self._weights @ self._means - self._handicaps + optimism * spread).round(9)
        return [self.settings[index] for index in np.argsort(-merit, kind="stable")]

    def luck(self, sampled: bool) -> float:
        """The variance of the true score of the settings that tuning chooses, were it repeated.

        With `sampled`, a repeat would also try other settings, which resampling these stands for.
        """
        count, random = len(self.settings), np.random.RandomState(0)
        which = random.choice(len(_AMPLITUDES), _DRAWS, p=self._weights)
        roots = np.linalg.cholesky(self._covariances + 1e-9 * np.eye(count))
        curves = self._means[which] + (roots[which] @ random.standard_normal((_DRAWS, count, 1)))[..., 0]
        missed = random.multinomial(count, np.full(count, 1 / count), _DRAWS) == 0 if sampled else False
        chances = np.bincount(np.where(missed, -np.inf, curves - self._handicaps).argmax(1), minlength=count) / _DRAWS
        return float(((curves - (curves @ chances)[:, None]) ** 2 @ chances).mean()) * self.noise**2

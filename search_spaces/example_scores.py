"""A run's score on each test example, as it is stored. Their mean is the run's test score."""

import base64
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

_MOST_UNITS = 4096


class Packed(TypedDict):
    kind: str  # `bits` or `float32`
    count: int
    data: str


def pooled(scores: NDArray[Any], units: NDArray[Any]) -> NDArray[np.float64]:
    """One score for each unit, numbered from 0, weighted by its size so that the mean stays as it was."""
    sums = np.bincount(units, scores)
    return np.asarray(sums * len(sums) / len(scores))


def pack(scores: NDArray[Any]) -> Packed:
    """Many real scores are pooled in groups, which are as independent as the examples, so the interval holds."""
    if np.isin(scores, (0, 1)).all():
        kind, content = "bits", np.packbits(scores.astype(bool)).tobytes()
    else:
        scores = pooled(scores, np.arange(len(scores)) % _MOST_UNITS)
        kind, content = "float32", scores.astype("<f4").tobytes()
    return Packed(kind=kind, count=len(scores), data=base64.b64encode(content).decode())


def unpack(packed: Packed) -> NDArray[Any]:
    content = base64.b64decode(packed["data"])
    if packed["kind"] == "bits":
        return np.unpackbits(np.frombuffer(content, np.uint8), count=packed["count"])
    return np.frombuffer(content, "<f4")


def lined_up(runs: list[NDArray[Any]]) -> NDArray[Any]:
    """(runs, units). A run whose real scores all happened to be 0 or 1 was stored unpooled."""
    units = min(map(len, runs))
    return np.stack([run if len(run) == units else pooled(run, np.arange(len(run)) % units) for run in runs])

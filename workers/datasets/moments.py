"""Each channel's mean and spread, from chunks of examples."""

from collections.abc import Sequence

import numpy as np

from workers.datasets.source import Array

_TOLERATED_ROUNDING = 1e-3  # of a channel's spread


def channel_axis(shape: Sequence[int]) -> int:
    """Where a chunk of examples has its channels. Images are stored with theirs last."""
    return -1 if len(shape) == 3 else 1


def _by_channel(chunk: Array, shape: Sequence[int]) -> Array:
    channels_first = np.moveaxis(chunk, channel_axis(shape), 0)
    return channels_first.astype(np.float64, order="C").reshape(shape[0], -1)


class Moments:
    """A running mean and spread, ignoring missing values. With `flags`, a flat example's 0/1 features are noticed."""

    def __init__(self, shape: Sequence[int], flags: bool = True) -> None:
        self.shape = shape
        self.count, self.mean, self.squares = np.zeros((3, shape[0]))
        self.binary = np.full(shape[0], flags and len(shape) == 1)
        self.low, self.high = np.full(shape[0], np.inf), np.full(shape[0], -np.inf)

    def add(self, chunk: Array) -> None:
        values = _by_channel(chunk, self.shape)
        present = ~np.isnan(values)
        count = present.sum(1)
        mean = values.sum(1, where=present) / np.maximum(count, 1)
        shift, total = mean - self.mean, np.maximum(self.count + count, 1)
        self.squares += np.square(values - mean[:, None]).sum(1, where=present) + shift**2 * self.count * count / total
        self.mean += shift * count / total
        self.count += count
        self.low = np.minimum(self.low, values.min(1, where=present, initial=np.inf))
        self.high = np.maximum(self.high, values.max(1, where=present, initial=-np.inf))
        if self.binary.any():
            self.binary &= ((values == 0) | (values == 1)).all(1)

    @property
    def highest(self) -> float:
        return float(self.high.max(initial=0))

    def spread(self) -> Array:
        return np.asarray(np.sqrt(self.squares / np.maximum(self.count, 1)))

    def scale(self) -> Array:
        spread = self.spread()
        # A rare 0/1 feature would become huge, and one that never varied in training says nothing.
        return np.where(self.high > self.low, 1 / np.where(self.binary | (spread == 0), 1, spread), 0)


class Rounding:
    """What float32 loses of each channel. Timestamps, for example, are large and close together."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = shape
        self.error = np.zeros(shape[0])
        self.low, self.high = np.full((2, shape[0]), np.nan)

    def add(self, exact: Array, rounded: Array) -> None:
        if exact.dtype == rounded.dtype or not len(exact):
            return
        others = tuple(axis for axis in range(exact.ndim) if axis != channel_axis(self.shape) % exact.ndim)
        # fmin and fmax pass over missing values.
        self.error = np.fmax(self.error, np.fmax.reduce(np.abs(exact - rounded), others))
        self.low = np.fmin(self.low, np.fmin.reduce(exact, others))
        self.high = np.fmax(self.high, np.fmax.reduce(exact, others))

    def offset(self, spread: Array) -> Array:
        """What to subtract from each channel before it is rounded: 0 where little was lost."""
        blurred = (self.high > self.low) & (self.error > _TOLERATED_ROUNDING * spread)
        return np.asarray(np.where(blurred, self.low / 2 + self.high / 2, 0))


def shifted(chunk: Array, offset: Array, shape: Sequence[int]) -> Array:
    """`chunk` less each channel's `offset`."""
    along_channels = offset[:, None] if len(shape) == 2 else offset
    return np.asarray(chunk - along_channels) if offset.any() else chunk

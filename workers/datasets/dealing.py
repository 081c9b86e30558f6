"""Deals units of examples into piles of given sizes, with the classes as balanced as whole units allow."""

from collections.abc import Sequence

import numpy as np

from workers.datasets.source import Array

_MOST_WEIGHED = 20_000  # units that are placed one by one; those after them are too small to upset the balance


def numbered(values: Array) -> Array:
    """Equal values get one number, from 0."""
    return np.unique(values, return_inverse=True)[1]


def _in_turn(count: int, weights: Array) -> Array:
    """A sequence of piles in which every stretch has them in proportion to their weights."""
    ends = np.rint(np.cumsum(weights) * count / weights.sum()).astype(int)
    sizes = np.diff(ends, prepend=0)
    due = np.concatenate([(np.arange(size) + 0.5) / max(size, 1) for size in sizes])
    return np.asarray(np.repeat(np.arange(len(sizes)), sizes)[np.argsort(due, kind="stable")])


class _Units:
    """How many examples of each stratum each unit has."""

    def __init__(self, units: Array, strata: Array) -> None:
        self.sizes, self.totals = np.bincount(units), np.bincount(strata)
        pairs, self._counts = np.unique(units * len(self.totals) + strata, return_counts=True)
        owners, self._strata = np.divmod(pairs, len(self.totals))
        self._starts = np.searchsorted(owners, np.arange(len(self.sizes) + 1))
        rare_first = np.lexsort((self.totals[self._strata], owners))
        self.rarest = self._strata[rare_first[self._starts[:-1]]]

    def weighed(self, chosen: Array, shares: Array) -> Array:
        """Each goes to the pile that is furthest behind its share of that unit's strata, and of all examples."""
        ahead, ahead_in_all = np.zeros((len(self.totals), len(shares))), np.zeros(len(shares))
        piles, examples = np.empty(len(chosen), int), self.sizes.sum()
        for turn, unit in enumerate(chosen):
            own = slice(self._starts[unit], self._starts[unit + 1])
            strata, counts, size = self._strata[own], self._counts[own], self.sizes[unit]
            ahead[strata] -= counts[:, None] * shares
            ahead_in_all -= size * shares
            cost = (counts / self.totals[strata]) @ ahead[strata] + size / examples * ahead_in_all
            piles[turn] = pile = cost.argmin()
            ahead[strata, pile] += counts
            ahead_in_all[pile] += size
        return piles


def _balanced(units: _Units, sizes: Array) -> Array:
    shuffled = np.random.RandomState(0).permutation(len(units.sizes))
    order = shuffled[np.lexsort((units.totals[units.rarest[shuffled]], -units.sizes[shuffled]))]
    first, rest = np.split(order, [_MOST_WEIGHED if units.sizes.max() > 1 else 0])
    piles = np.empty(len(order), int)
    piles[first] = units.weighed(first, sizes / sizes.sum())
    if len(rest):
        room = np.maximum(sizes - np.bincount(piles[first], units.sizes[first], len(sizes)), 0)
        piles[rest[np.argsort(units.rarest[rest], kind="stable")]] = _in_turn(len(rest), room)
    return piles


def _keep_for_training(piles: Array, units: Array, labels: Array, trained: int) -> Array:
    """Moves one unit of each class that would never be trained on. Returns a unit of each class that must stay."""
    trained_first = np.argsort(piles[units] >= trained, kind="stable")
    kept: Array = units[trained_first[np.unique(labels[trained_first], return_index=True)[1]]]
    piles[kept] = np.where(piles[kept] < trained, piles[kept], 0)
    return kept


def deal(units: Array, strata: Array, sizes: Sequence[int], trained: int, are_classes: bool) -> Array | None:
    """Each example's pile, or None if one would stay empty. The first `trained` piles have every class between them."""
    units = numbered(units)
    counted = _Units(units, strata)
    piles = _balanced(counted, np.array(sizes))
    movable = np.ones(len(piles), bool)
    if are_classes:
        movable[_keep_for_training(piles, units, strata, trained)] = False
    for empty in np.setdiff1d(np.arange(len(sizes)), piles):
        spare = np.flatnonzero((movable | (empty < trained)) & (np.bincount(piles)[piles] > 1))
        if not len(spare):
            return None
        piles[spare[counted.sizes[spare].argmin()]] = empty
    return np.asarray(piles[units])

"""Examples with identical inputs: kept on one side of the splits that Actune makes, and reported in the others."""

import hashlib
from dataclasses import replace

import numpy as np

from workers.datasets.dealing import numbered
from workers.datasets.partition import TRAIN, UNUSED, VAL, Partition, Wishes
from workers.datasets.source import Array, Source

_FEW_INPUTS, _MANY_REPEATS = 50, 4
_AS_CASES = "are taken for different cases that look alike, and may be on both sides of a split"


def digests(chunk: Array) -> Array:
    """64 bits for each example. A chance match would only keep two examples together."""
    values = chunk + 0 if chunk.dtype.kind == "f" else chunk  # -0.0 becomes 0.0
    return np.frombuffer(b"".join(hashlib.sha256(row).digest()[:8] for row in values), "<u8")


def _are_coincidences(inputs: Array, targets: Array) -> bool:
    """Copies have one target. With a few categories for features, different people have the same inputs."""
    firsts = np.unique(inputs, return_index=True)[1]
    differs = (targets != targets[firsts[inputs]]).reshape(len(inputs), -1).any(1)
    has_several_targets = np.bincount(inputs, differs)[inputs] > 0
    are_few = len(firsts) < _FEW_INPUTS and len(inputs) > _MANY_REPEATS * len(firsts)
    return bool(are_few or has_several_targets.mean() > 0.5)


def _linked(groups: Array, inputs: Array) -> Array:
    """Groups that share an input become one unit."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first_input = groups.max() + 1
    nodes = first_input + inputs.max() + 1
    links = coo_array((np.ones(len(groups), bool), (groups, first_input + inputs)), shape=(nodes, nodes))
    return np.asarray(connected_components(links, directed=False)[1][groups], np.int64)


def _sizes(split: Partition) -> dict[int, int]:
    """Of the places that Actune fills."""
    places, counts = np.unique(split.places[(split.brought == TRAIN) & (split.places != UNUSED)], return_counts=True)
    return dict(zip(places.tolist(), counts.tolist(), strict=True))


def _joined(split: Partition, used: Array, inputs: Array, has_groups: bool) -> tuple[Partition, int]:
    """With copies in one unit, unless that could not be held out. Also how many examples that leaves apart."""
    own = numbered(split.units[used])
    units = _linked(own, inputs) if has_groups else inputs
    chosen = split.brought[used] == TRAIN
    # By the data's size, so that a small `val_size` does not let copies through.
    room = max(_FEW_INPUTS // 2, len(used) // 5)
    is_large = np.bincount(units, chosen) > room
    is_joined = np.bincount(units[np.unique(own, return_index=True)[1]]) > 1
    apart = (is_large & is_joined)[units]
    joined = np.zeros_like(split.units)
    joined[used] = numbered(np.where(apart, units.max() + 1 + own, units))
    repeated = np.bincount(inputs)[inputs] > 1
    return replace(split, units=joined), int((apart & repeated).sum())


def _on_one_side(joined: Partition, source: Source, wishes: Wishes) -> Partition | None:
    """Moving an example would break an order, or give each `train_size` another test split. There, copies go."""
    if not (source.times or source.task == "language_model" or wishes.takes_subset):
        return joined.dealt(_sizes(joined))
    found = joined.owned_by_first([0, VAL, TRAIN])
    return found if found.has_every_split() else None


def _in_own_splits(split: Partition, used: Array, inputs: Array) -> list[str]:
    """Notes on the copies that cross the edge of a split that came with the data."""
    places = split.places[used]
    is_own = {place: bool((split.brought == place).any()) for place in (0, VAL)}
    masks = {
        "training": (places == TRAIN) | ((places >= 0) & (split.folds > 1)),
        "validation": places == VAL,
        "test": places >= 0,
    }
    pairs = [
        ("test", "training", is_own[0]),
        ("test", "validation", is_own[0] or is_own[VAL]),
        ("validation", "training", is_own[VAL]),
    ]
    notes = []
    for name, other, crosses in pairs:
        if crosses and (count := int(np.isin(inputs[masks[name]], inputs[masks[other]]).sum())):
            notes.append(
                f"{count:,} of the {masks[name].sum():,} {name} examples are also in the {other} split, which may "
                "flatter the scores. The splits that came with the data are kept as they are."
            )
    return notes


def _noted(split: Partition, *notes: str) -> Partition:
    return replace(split, notes=(*split.notes, *notes))


def settle(split: Partition, found: Array, source: Source, wishes: Wishes) -> Partition:
    """`found` has the digest of each example that `split` uses. The number of folds never changes."""
    used, inputs = np.flatnonzero(split.places != UNUSED), numbered(found)
    repeats = len(inputs) - int(inputs.max()) - 1
    if not repeats:
        return split
    counted = f"{repeats:,} of the {len(used):,} examples repeat the inputs of another."
    joined, apart = _joined(split, used, inputs, has_groups=source.groups is not None)
    settled = None if _are_coincidences(inputs, split.targets[used]) else _on_one_side(joined, source, wishes)
    if settled is None:
        return _noted(split, f"{counted} With so few different inputs, they {_AS_CASES}.")
    notes = [f"{counted} Copies stay on one side of every split that Actune makes, and count as one example."]
    if left_out := int((settled.places[used] == UNUSED).sum()):
        notes.append(f"{left_out:,} examples are left out, because a later split has a copy.")
    if apart:
        notes.append(
            f"{apart:,} of the repeated examples would tie over a fifth of the data together. They {_AS_CASES}."
        )
    return _noted(settled, *notes, *_in_own_splits(settled, used, inputs))

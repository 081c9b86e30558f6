"""Where each example is used: in training, in validation, or in the test split of one fold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from actune.errors import DataError
from actune.options import show
from workers.datasets.dealing import deal, numbered
from workers.datasets.source import Array, Source
from workers.datasets.splits import SPLITS, Sizes, draw, held_out_sizes, subsets

UNUSED, TRAIN, VAL = -3, -2, -1  # any other place is the fold that tests the example; the other folds train on it
PLACES = {"train": TRAIN, "val": VAL, "test": 0}
MOST_FOLDS, USUAL_FOLDS = 20, 5
_ENOUGH_TESTED = 10_000
_FEWEST_IN_A_FOLD = 5  # unless folds were asked for
_MOST_STRATA, _FEWEST_IN_A_STRATUM = 10, 50  # of a regression's first target


@dataclass(frozen=True, kw_only=True)
class Wishes:
    sizes: Sizes = field(default_factory=lambda: dict.fromkeys(SPLITS))
    folds: int | None = 1  # None leaves it to the data
    pools_test: bool = False  # its test part is only more of the same
    first_rules: bool = False  # those of the first release, which did not look for duplicates
    noted: bool = False  # whether even an ordinary split is worth a note

    def __post_init__(self) -> None:
        if self.folds is not None and not (isinstance(self.folds, int) and 1 <= self.folds <= MOST_FOLDS):
            raise DataError(f"`folds` must be `auto` or a number from 1 to {MOST_FOLDS}, got {show(self.folds)}")
        if (self.folds or 1) > 1 and self.takes_subset:
            raise DataError("folds use every example: leave out `train_size` and `test_size`, or set `folds: 1`")

    @property
    def takes_subset(self) -> bool:
        return bool(self.sizes["train"] or self.sizes["test"])


def members(places: Array, fold: int) -> dict[str, Array]:
    """Each split's examples in that fold, in ascending order."""
    trained = (places == TRAIN) | ((places >= 0) & (places != fold))
    masks = trained, places == VAL, places == fold
    return dict(zip(SPLITS, map(np.flatnonzero, masks), strict=True))


@dataclass(frozen=True, kw_only=True)
class Partition:
    """Each array has a row for every example of the source, part after part."""

    places: Array
    units: Array  # examples with one number are not independent of each other
    targets: Array
    brought: Array  # the place of each example's own split, or TRAIN where Actune chooses
    folds: int = 1
    are_classes: bool
    notes: tuple[str, ...] = ()  # on examples that were joined or left out

    def _strata(self, rows: Array) -> Array:
        if self.are_classes:
            return np.asarray(self.targets[rows])
        count = min(_MOST_STRATA, 1 + len(rows) // _FEWEST_IN_A_STRATUM)
        values = self.targets[rows, 0]
        return np.asarray(np.searchsorted(np.quantile(values, np.arange(1, count) / count), values))

    def dealt(self, sizes: Mapping[int, int]) -> "Partition | None":
        """With the examples that Actune places dealt anew, about that many to each place. None if there are too few."""
        rows = np.flatnonzero((self.brought == TRAIN) & (self.places != UNUSED))
        trained = [TRAIN] if self.folds == 1 else list(range(self.folds))
        piles = [*trained, *(place for place in sizes if place not in trained)]
        if min(sizes.values()) < 1:
            return None
        found = deal(self.units[rows], self._strata(rows), [sizes[p] for p in piles], len(trained), self.are_classes)
        if found is None:
            return None
        places = self.places.copy()
        places[rows] = np.array(piles)[found]
        return replace(self, places=places)

    def owned_by_first(self, order: list[int]) -> "Partition":
        """A unit belongs to the first place of `order` that Actune gave it. Its examples in the others are left out."""
        places, taken = self.places.copy(), np.zeros(self.units.max() + 1, bool)
        for place in order:
            here = (self.places == place) & (self.brought == TRAIN)
            places[here & taken[self.units]] = UNUSED
            taken[self.units[here]] = True
        return replace(self, places=places)

    def has_every_split(self) -> bool:
        return all(map(len, members(self.places, 0).values()))


def _unsplit(source: Source, targets: Mapping[str, Array], pools_test: bool) -> Partition:
    own = [TRAIN if name == "test" and pools_test else PLACES[name] for name in targets]
    brought = np.repeat(own, [len(part) for part in targets.values()]).astype(np.int8)
    return Partition(
        places=brought,
        units=numbered(source.groups.values) if source.groups else np.arange(len(brought)),
        targets=np.concatenate(list(targets.values())),
        brought=brought,
        are_classes=source.task == "classification",
    )


def _refuse_shared_groups(source: Source, whole: Partition) -> None:
    last = np.empty(len(whole.units), np.int8)
    last[whole.units] = whole.brought
    if source.groups and len(shared := np.flatnonzero(last[whole.units] != whole.brought)):
        group = show(str(source.groups.values[shared[0]]))
        raise DataError(
            f"the group {group} of `{source.groups.name}` is in two of the data's own splits, which would flatter the "
            "scores: mend the splits, or join them and let Actune split the data"
        )


def _one_split_sizes(source: Source, whole: Partition, sizes: Sizes) -> dict[int, int]:
    count = int((whole.brought == TRAIN).sum())
    made = {PLACES[name]: size for name, size in held_out_sizes(count, sizes).items() if name not in source.parts}
    return {TRAIN: count - sum(made.values()), **made}


def _drawn(source: Source, whole: Partition, targets: Mapping[str, Array], sizes: Sizes) -> Partition:
    starts = dict(zip(targets, np.cumsum([0, *map(len, targets.values())]), strict=False))
    places = np.full_like(whole.places, UNUSED)
    for name, (part, rows) in draw(source, targets, sizes).items():
        places[starts[part] + rows] = PLACES[name]
    return replace(whole, places=places)


def _subsets(source: Source, whole: Partition, sizes: Sizes) -> Partition:
    places = np.full_like(whole.places, UNUSED)
    for name, rows in subsets(source, whole.targets, members(whole.places, 0), sizes).items():
        places[rows] = PLACES[name]
    return replace(whole, places=places)


def _too_few(source: Source, whole: Partition, what: str, way_out: str) -> DataError:
    count = len(np.unique(whole.units[whole.brought == TRAIN]))
    found = f"`{source.groups.name}` has {count:,} groups" if source.groups else f"there are {count:,} examples"
    return DataError(f"{found}, too few for {what}: {way_out}")


def _by_group(source: Source, whole: Partition, sizes: Sizes) -> Partition:
    _refuse_shared_groups(source, whole)
    if found := whole.dealt(_one_split_sizes(source, whole, sizes)):
        return _subsets(source, found, sizes)
    raise _too_few(source, whole, "training on every class, validation and testing", "use more data")


def _by_time(source: Source, whole: Partition, sizes: Sizes) -> Partition:
    assert source.times
    if len(source.parts) > 1:
        raise DataError("the data brings its own splits, so it cannot also be split by time: leave out `time`")
    times, wanted = numbered(source.times.values), _one_split_sizes(source, whole, sizes)
    ends = np.cumsum(np.bincount(times))
    if len(ends) < len(SPLITS):
        raise DataError(
            f"`{source.times.name}` needs 3 different times, to train, validate and test on, but has {len(ends)}"
        )
    last_val = 1 + np.abs(ends[1:-1] - wanted[TRAIN] - wanted[VAL]).argmin()
    last_train = np.abs(ends[:last_val] - wanted[TRAIN]).argmin()
    places = np.select([times <= last_train, times <= last_val], [TRAIN, VAL], 0).astype(np.int8)
    found = replace(whole, places=places).owned_by_first([TRAIN, VAL, 0])
    if source.groups and not found.has_every_split():
        raise DataError(
            f"no new group of `{source.groups.name}` begins late enough in `{source.times.name}` to validate or test "
            "on: leave out `group` to predict the future of known groups, or `time` to predict for new ones"
        )
    if left_out := int((found.places == UNUSED).sum()):
        note = f"{left_out:,} later rows are left out, because their group began in an earlier split."
        found = replace(found, notes=(note,))
    return _subsets(source, found, sizes)


def _in_folds(whole: Partition, folds: int, val_size: int | None) -> Partition | None:
    count, own_val = int((whole.brought == TRAIN).sum()), np.flatnonzero(whole.brought == VAL)
    held = {} if len(own_val) else {VAL: val_size or held_out_sizes(count, dict.fromkeys(SPLITS))["val"]}
    size, larger = divmod(count - sum(held.values()), folds)
    return replace(whole, folds=folds).dealt({fold: size + (fold < larger) for fold in range(folds)} | held)


def _with_val_subset(source: Source, found: Partition, sizes: Sizes) -> Partition:
    if "val" not in source.parts:
        return found
    left_out = _subsets(source, found, sizes).places == UNUSED
    return replace(found, places=np.where(left_out, UNUSED, found.places).astype(np.int8))


def _has_useful_folds(found: Partition) -> bool:
    """With one class in a test split, there is no AUC."""
    tests = [found.targets[found.places == fold] for fold in range(found.folds)]
    return all(len(test) >= _FEWEST_IN_A_FOLD and (not found.are_classes or np.ptp(test) > 0) for test in tests)


def _may_have_folds(source: Source, targets: Mapping[str, Array], wishes: Wishes) -> bool:
    ordered = "text" if source.task == "language_model" else "data that is split by `time`" if source.times else None
    if wishes.folds is not None:
        if ordered and wishes.folds > 1:
            raise DataError(f"{ordered} is tested on its end, so it cannot have folds: set `folds: 1`")
        return wishes.folds > 1
    if ordered or wishes.takes_subset or ("test" in targets and not wishes.pools_test):
        return False
    return held_out_sizes(len(targets["train"]), wishes.sizes)["test"] < _ENOUGH_TESTED


def partition(source: Source, targets: Mapping[str, Array], wishes: Wishes) -> Partition:
    """All that can be settled without decoding. `targets` are the source's coded ones."""
    if source.groups and source.task == "language_model":
        raise DataError("text is split into stretches, in order: leave out `group`")
    if _may_have_folds(source, targets, wishes):
        whole = _unsplit(source, targets, pools_test=True)
        _refuse_shared_groups(source, whole)
        found = _in_folds(whole, wishes.folds or USUAL_FOLDS, wishes.sizes["val"])
        if found and (wishes.folds or _has_useful_folds(found)):
            return _with_val_subset(source, found, wishes.sizes)
        if wishes.folds:
            raise _too_few(source, whole, f"a validation split and {wishes.folds} folds", "lower `folds`")
    whole = _unsplit(source, targets, pools_test=False)
    if source.times:
        return _by_time(source, whole, wishes.sizes)
    if source.groups:
        return _by_group(source, whole, wishes.sizes)
    return _drawn(source, whole, targets, wishes.sizes)

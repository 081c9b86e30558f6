import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from actune.errors import DataError
from workers.batches import Data
from workers.datasets import dealing, duplicates, folds
from workers.datasets.cache import Request
from workers.datasets.partition import UNUSED, VAL, Wishes, members, partition
from workers.datasets.source import Key, Source, in_memory

seeded = settings(derandomize=True, deadline=None, max_examples=60)
seeds, fold_counts = st.integers(0, 2**16), st.integers(1, 20)
CPU = torch.device("cpu")


def split_of(y, x=None, folds=1, groups=None, times=None, **sizes):
    x = np.arange(len(y)) if x is None else x
    x = x.astype(np.float32)[:, None]
    keys = {name: Key(name, values) for name, values in (("groups", groups), ("times", times)) if values is not None}
    source = Source((1,), {"train": in_memory(x, y)}, **keys)
    wishes = Wishes(folds=folds, sizes=dict.fromkeys(("train", "val", "test")) | sizes)
    drawn = partition(source, source.coded_targets()[1], wishes)
    return duplicates.settle(drawn, duplicates.digests(x[drawn.places != UNUSED]), source, wishes)


def assert_whole(split):
    each = [members(split.places, fold) for fold in range(split.folds)]
    for fold in each:
        assert all(map(len, fold.values()))
        assert sorted(np.concatenate(list(fold.values()))) == list(range(len(split.places)))
        assert np.array_equal(fold["val"], each[0]["val"])
    if split.folds > 1:
        once = np.concatenate([each[0]["val"], *(fold["test"] for fold in each)])
        assert sorted(once) == list(range(len(split.places)))


def is_on_one_side(split, ids):
    used = split.places != UNUSED
    return len(set(zip(ids[used], split.places[used], strict=True))) == len(set(ids[used]))


def imbalance(split, y):
    """The most examples by which a class misses its share of a place."""
    counts = pd.crosstab(split.places, y).to_numpy()
    return np.abs(counts - np.outer(counts.sum(1), counts.sum(0)) / len(y)).max()


@pytest.fixture
def arrays(data_dir):
    def request(reading, settings=(), **arrays):
        np.savez(data_dir / "d.npz", **arrays)
        return Request({"name": "npz", "path": "d.npz", **dict(settings)}, True, reading)

    return request


@pytest.fixture
def table(data_dir):
    def request(columns, folds="auto", **settings):
        pd.DataFrame(columns).to_csv(data_dir / "t.csv", index=False)
        return Request({"name": "table", "path": "t.csv", **settings}, True, {"folds": folds})

    return request


def points(count, start=0):
    numbers = np.arange(start, start + count)
    return np.c_[numbers, numbers**2].astype(np.float32), numbers % 2


def parts(**counts):
    starts = np.cumsum([0, *counts.values()])
    each = {name: points(count, start) for (name, count), start in zip(counts.items(), starts, strict=False)}
    return {f"{role}_{name}": array for name, pair in each.items() for role, array in zip("xy", pair, strict=True)}


def noted(request):
    request.prepare()
    return " ".join(request.describe().notes)


@seeded
@given(st.lists(st.integers(1, 200), min_size=2, max_size=8).filter(lambda c: sum(c) > 60), st.integers(2, 20))
def test_folds_are_disjoint_whole_and_stratified(counts, count):
    y = np.repeat(np.arange(len(counts)), counts)
    split = split_of(y, folds=count)
    assert split.folds == count
    assert_whole(split)
    assert imbalance(split, y) < 2.5
    assert set(y[split.places != VAL]) == set(y)


@seeded
@given(seeds, fold_counts, st.integers(25, 200), st.booleans())
def test_groups_stay_whole_with_classes_as_balanced_as_they_allow(seed, count, how_many, share_a_class):
    random = np.random.default_rng(seed)
    groups = random.permutation(np.repeat(np.arange(how_many), random.geometric(0.2, how_many)))
    y = (np.arange(how_many) % 3)[groups] if share_a_class else random.choice(3, len(groups), p=[0.6, 0.3, 0.1])
    split = split_of(y, folds=count, groups=groups)
    assert_whole(split)
    assert is_on_one_side(split, groups)
    assert imbalance(split, y) <= np.bincount(groups).max()


def test_more_units_than_are_weighed_are_still_balanced(monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_WEIGHED", 50)
    groups = np.random.default_rng(0).integers(0, 3000, 10_000)
    split = split_of(groups % 4, folds=5, groups=groups)
    assert is_on_one_side(split, groups) and imbalance(split, groups % 4) < 20
    assert np.unique(split.places, return_counts=True)[1] == pytest.approx([1500, *[1700] * 5], rel=0.02)


@seeded
@given(seeds, fold_counts, st.integers(60, 300), st.floats(0.1, 5), st.booleans())
def test_copies_stay_together_as_one_unit(seed, count, distinct, repeats, has_groups):
    random = np.random.default_rng(seed)
    copies = random.integers(0, distinct, 3 if has_groups else int(distinct * repeats))
    x = random.permutation(np.r_[np.arange(distinct), copies])
    groups = np.arange(len(x)) // 2 if has_groups else None
    split = split_of(x % 3, x, count, groups)
    assert_whole(split)
    assert is_on_one_side(split, x) and is_on_one_side(split, split.units)
    assert is_on_one_side(split, groups) if has_groups else len(set(split.units)) == distinct


@seeded
@given(seeds, st.integers(4, 120), st.integers(1, 60), st.sampled_from([None, 1, 2, 7]), st.booleans())
def test_duplicates_never_empty_a_split_or_change_the_number_of_folds(seed, count, distinct, wanted, has_groups):
    random = np.random.default_rng(seed)
    x = np.minimum(random.geometric(1 / distinct, count), 60)
    y, groups = x % 2 if seed % 2 else random.integers(0, 2, count), np.arange(count) // 2 if has_groups else None
    try:
        plain = split_of(y, folds=wanted, groups=groups)
    except DataError:
        assume(False)
    split = split_of(y, x, wanted, groups)
    assert split.folds == plain.folds
    assert_whole(split)


@pytest.mark.parametrize(("distinct", "is_noisy"), [(8, False), (200, True)])
def test_people_who_share_a_few_categories_are_not_copies(distinct, is_noisy):
    random = np.random.default_rng(0)
    x = random.integers(0, distinct, 2000)
    y = random.integers(0, 2, 2000) if is_noisy else x % 2
    split = split_of(y, x, 5)
    assert np.array_equal(split.places, split_of(y, folds=5).places) and len(set(split.units)) == 2000
    assert "different cases" in split.notes[0]


def test_one_very_common_input_is_spread_while_other_copies_stay_together():
    x = np.r_[np.zeros(400, int), np.arange(1, 301).repeat(2)]
    split = split_of(x % 2, x, 5)
    assert len(set(split.places[:400])) == 6 and (split.places[400::2] == split.places[401::2]).all()
    assert "400 of the repeated examples" in split.notes[-1]


def test_subsets_keep_their_test_split_and_leave_out_its_copies():
    x = np.arange(500).repeat(2)
    small, large = (split_of(x % 2, x, train=size) for size in (100, 500))
    assert np.array_equal(small.places == 0, large.places == 0)
    assert is_on_one_side(small, x) and is_on_one_side(large, x)
    assert "left out" in large.notes[-1]


def test_subsets_of_groups_have_the_sizes_asked_for():
    groups = np.arange(1000) // 5
    split = split_of(np.arange(1000) % 2, groups=groups, train=101, val=33, test=52)
    assert list(map(len, members(split.places, 0).values())) == [101, 33, 52]
    assert is_on_one_side(split, groups)


@seeded
@given(seeds, st.integers(20, 300), st.integers(3, 400))
def test_time_orders_the_splits_and_ties_never_straddle(seed, count, moments):
    times = np.random.default_rng(seed).integers(0, moments, count)
    assume(len(set(times)) > 2)
    split = split_of(np.arange(count) % 2, folds=None, times=times)
    assert_whole(split)
    train, val, test = (times[rows] for rows in members(split.places, 0).values())
    assert split.folds == 1 and train.max() < val.min() and val.max() < test.min()
    assert abs(len(test) - count / 5) <= 2 * np.bincount(times).max()


def test_with_time_a_group_stays_where_it_begins_and_a_copy_where_it_ends():
    times = np.arange(400)
    ids = np.where(times % 10 == 0, 0, 1 + times // 7)
    grouped, copied = split_of(times % 2, times=times, groups=ids), split_of(ids % 2, ids, times=times)
    for split, untouched, size in (grouped, "train", 260), (copied, "test", 80):
        train, val, test = members(split.places, 0).values()
        assert is_on_one_side(split, ids) and train.max() < val.min() and val.max() < test.min()
        assert len(members(split.places, 0)[untouched]) == size and "left out" in split.notes[-1]
    with pytest.raises(DataError, match="no new group of `groups` begins late enough"):
        split_of(times % 2, times=times, groups=times % 9)


@pytest.mark.parametrize(
    ("given_arrays", "settings", "expected"),
    [
        (parts(train=200), {}, 5),
        (parts(train=200, val=30), {}, 5),
        (parts(train=200), {"val_size": 10}, 5),
        (parts(train=49_990), {}, 5),
        (parts(train=50_000), {}, 1),
        (parts(train=200, test=30), {}, 1),
        (parts(train=200), {"train_size": 50}, 1),
        (parts(train=200), {"test_size": 20}, 1),
        (parts(train=20), {}, 1),
        (parts(train=200) | {"y_train": np.arange(200) < 3}, {}, 1),
    ],
)
def test_auto_gives_folds_to_small_data_that_can_have_them(arrays, given_arrays, settings, expected):
    request = arrays({"folds": "auto"}, settings, **given_arrays)
    before, prepared = request.outline(), request.prepare()
    assert (before.folds, prepared.folds, before.sizes) == (expected, expected, prepared.sizes)
    assert ("in 5 folds" if expected > 1 else "one split") in " ".join(before.notes)


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [({"name": name}, 5) for name in ("digits", "five_classes", "diabetes")]
    + [({"name": "digits", "train_size": 99}, 1), ({"name": "digits", "val_size": 1790}, None)],
)
def test_a_built_in_sets_outline_has_the_folds_that_it_gets(data_dir, dataset, expected):
    request = Request(dataset, True, {"folds": "auto"})
    if expected is None:
        with pytest.raises(DataError, match="too few"):
            request.outline()
    else:
        assert request.outline().folds == request.prepare().folds == expected


def test_only_small_built_in_sets_pool_their_test_part(data_dir):
    assert sum(Request({"name": "mnist1d"}, True, {"folds": "auto"}).prepare().fold_sizes) == 4250
    assert [Request({"name": "caltech256"}, True, {"folds": n}).outline().folds for n in ("auto", 3)] == [1, 3]


def test_folds_that_are_asked_for_pool_the_test_split_and_keep_the_validation_split(arrays):
    request = arrays({"folds": 4}, **parts(train=100, val=30, test=20))
    prepared = request.prepare()
    assert prepared.fold_sizes == [30] * 4 and "is pooled" in noted(request)
    assert all(folds.rows(prepared, fold)["val"].tolist() == list(range(100, 130)) for fold in range(4))
    with pytest.raises(IndexError):
        Data(prepared, CPU, 4)


def test_folds_that_cannot_work_are_refused(arrays, table):
    refusals = {
        "8 examples, too few for a validation split and 9 folds": lambda: arrays({"folds": 9}, **parts(train=8)),
        "leave out `train_size`": lambda: arrays({"folds": 2}, {"train_size": 9}, **parts(train=99)),
        "from 1 to 20, got 21": lambda: arrays({"folds": 21}, **parts(train=99)),
        "text is tested on its end": lambda: Request({"name": "python_reference"}, True, {"folds": 2}),
        "`time` is tested on its end": lambda: table(VISITS, 3, time="day"),
        "`patient` has 40 groups": lambda: table(VISITS | {"target": np.arange(200) // 5}, 1, **ONE_CLASS_EACH),
    }
    for reason, request in refusals.items():
        with pytest.raises(DataError, match=reason):
            request().outline()


def test_each_fold_has_its_own_normalisation_and_may_share_the_examples(arrays):
    x, y = points(200)
    prepared = arrays({"folds": 5}, x=x, y=y).prepare()
    first = Data(prepared, CPU)
    for fold in range(5):
        data = Data(prepared, CPU, fold, examples=first.examples)
        assert data.examples is first.examples and data.test_units is None
        assert data.fold.mean == pytest.approx(x[data.splits["train"].rows].mean(0, dtype=float))


def test_copies_in_the_users_own_splits_are_reported_and_stay(arrays):
    given_arrays = parts(train=100, val=30, test=40)
    given_arrays["x_test"][:6], given_arrays["x_val"][:2] = given_arrays["x_train"][:6], given_arrays["x_train"][8:10]
    request = arrays({"folds": "auto"}, **given_arrays)
    assert request.prepare().sizes == {"train": 100, "val": 30, "test": 40}
    assert "6 of the 40 test examples are also in the training split" in noted(request)
    assert "2 of the 30 validation examples are also in the training split" in noted(request)


def test_the_first_rules_keep_one_split_and_overlook_duplicates(arrays):
    x, y = points(200)
    old, new = (arrays(reading, x=x, y=y).prepare() for reading in ({"first_rules": True}, {"folds": 1}))
    assert old.fingerprint == new.fingerprint == "3c0fd3d815547680318eae63a7081a4a"
    copied = arrays({"first_rules": True, "folds": "auto"}, x=x[::2].repeat(2, 0), y=y).prepare()
    assert copied.units == 40 and np.array_equal(folds.rows(copied, 0)["test"], folds.rows(old, 0)["test"])


def test_a_zeros_sign_and_missing_values_do_not_hide_a_copy():
    assert len(set(duplicates.digests(np.float32([[0.0, np.nan], [-0.0, np.nan], [1, np.nan]])))) == 2


ROWS = np.random.default_rng(0).permutation(200)
DAYS = pd.Timestamp("2023-11-20") + pd.to_timedelta(ROWS, "D")
VISITS = {"patient": [f"P{row // 5}" for row in range(200)], "day": ROWS, "dose": ROWS / 8, "target": ROWS % 2}
ONE_CLASS_EACH = {"group": "patient", "exact_labels": True}


def test_a_tables_group_is_no_feature_and_one_unit_however_it_is_spelled(table):
    ids = [("{}", "00{}", "{}.0")[row % 3].format(row // 5) for row in range(200)]
    request = table(VISITS | {"patient": ids}, group="Patient", ignore=["day"])
    prepared = request.prepare()
    assert prepared.shape == [1] and request.describe().columns["patient"] == "group"
    assert (prepared.folds, sum(prepared.fold_sizes), prepared.units) == (5, 170, 34)
    data = Data(prepared, CPU, 3)
    assert np.array_equal(data.test_units, dealing.numbered(data.splits["test"].rows.numpy() // 5))
    assert "40 groups of `patient`" in noted(request)


@pytest.mark.parametrize("days", [ROWS - 50.5, DAYS, DAYS.strftime("%d/%m/%Y"), DAYS.strftime("%b %d, %Y 9:30 PM")])
def test_a_table_is_split_by_its_dates_or_numbers(table, days):
    request = table(VISITS | {"day": days}, time="day", ignore=["patient"])
    prepared = request.prepare()
    spans = [(ROWS[rows].min(), ROWS[rows].max()) for rows in folds.rows(prepared, 0).values()]
    assert spans == [(0, 129), (130, 159), (160, 199)] and prepared.shape == [1]
    assert table(VISITS | {"day": days}, time="day", ignore=["patient"], keep=["day"]).outline().shape == [2]


@pytest.mark.parametrize(
    ("changed", "settings", "reason"),
    [
        ({"patient": ["a", "b", None, "c"] * 50}, {"group": "patient"}, "row 4: column 'patient' has no value"),
        ({"day": [1, 2, 3, None] * 50}, {"time": "day"}, "row 5: column 'day' has no value"),
        ({"day": [1, 2] * 100}, {"time": "day"}, "needs 3 different times"),
        ({"patient": ["a", "b"] * 100}, {"group": "patient"}, "has 2 groups, too few"),
        ({}, {"time": "patient"}, "neither a number nor a date"),
        ({}, {"group": "patent"}, "patient"),
        ({}, {"group": "target"}, "both `target` and `group`"),
        ({}, {"group": "day", "time": "day"}, "both `group` and `time`"),
        ({}, {"group": "day", "keep": ["day"]}, "both `keep` and `group`"),
    ],
)
def test_groups_and_times_that_cannot_split_a_table_are_refused(table, changed, settings, reason):
    with pytest.raises(DataError, match=reason):
        table(VISITS | changed, **settings).outline()

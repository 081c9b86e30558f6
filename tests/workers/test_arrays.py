import tracemalloc

import numpy as np
import pytest

from actune.errors import DataError
from workers.datasets.arrays import from_arrays, npz


def test_npz_spellings_give_the_same_data(prepare, data_dir):
    x, y = np.random.default_rng(0).integers(256, size=(40, 9, 8, 3), dtype=np.uint8), np.arange(40) % 3
    np.savez(data_dir / "0.npz", x=x, y=y)
    np.savez_compressed(data_dir / "1.npz", X=x.transpose(0, 3, 1, 2), Y=y[:, None].astype(float))
    np.savez(data_dir / "2.npz", train_images=np.asfortranarray(x), train_labels=np.eye(3)[y], notes=[1])
    found = [prepare("npz", path=f"{n}.npz") for n in range(3)]
    assert found[0].shape == [3, 9, 8] and len({prepared.fingerprint for prepared in found}) == 1


ROWS, LABELS = np.ones((30, 2)), np.arange(30) % 2


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": ROWS}, "expected arrays x and y"),
        ({"x": ROWS, "y": LABELS[1:]}, "29 labels"),
        ({"x": ROWS, "y": LABELS.astype(object)}, "Python objects"),
        ({"x": ROWS, "y": LABELS * 0}, "but there are 1"),
        ({"x": ROWS * np.inf, "y": LABELS}, "example 0 .* infinite"),
        ({"x": np.ones((30, 3, 9, 3)), "y": LABELS}, "set `layout`"),
        ({"x_train": ROWS, "y_train": LABELS, "x_test": ROWS, "y_test": LABELS + 1}, "class '2' is in the test split"),
    ],
)
def test_bad_arrays_are_refused(prepare, data_dir, arrays, message):
    np.savez(data_dir / "a.npz", **arrays)
    with pytest.raises(DataError, match=message):
        prepare("npz", path="a.npz")


def test_memory_is_flat_at_ten_times_the_size(prepare, data_dir):
    peaks = []
    for count in (2000, 20_000):
        np.savez_compressed(data_dir / f"{count}.npz", x=np.zeros((count, 64, 64), np.uint8), y=np.arange(count) % 2)
        tracemalloc.start()
        prepare("npz", path=f"{count}.npz")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.fixture
def read(tmp_path):
    def read(arrays, **settings):
        np.savez(tmp_path / "a.npz", **arrays)
        return npz(tmp_path / "a.npz", **settings)

    return read


def named(*keys):
    """Pairs of arrays under these names. The first has 10 examples, the second 20, and so on."""
    arrays = {}
    for number, pair in enumerate(keys, 1):
        x, y = pair.split(",")
        arrays |= {x: ROWS[: 10 * number], y: LABELS[: 10 * number]}
    return arrays


def sizes(source):
    return {split: len(part.labels) for split, part in source.parts.items()}


@pytest.mark.parametrize(
    "keys",
    [
        ("x_train,y_train", "x_dev,y_dev", "x_test,y_test"),
        ("trainX,trainY", "valX,valY", "testX,testY"),
        ("Xtrain,ytrain", "X_val,y_val", "xtest,ytest"),
        ("Xtr,Ytr", "Xva,Yva", "Xte,Yte"),
        ("train_set_x,train_set_y", "Validation Data,Validation Labels", "test_data_x,test_data_y"),
        ("x,y", "x_eval,y_eval", "x_test,y_test"),
        ("x,y_train", "x_val,y_valid", "x_hold_out,y_hold_out"),
        ("ecg_train_inputs,ecg_train_label", "ecg_val_inputs,ecg_val_label", "ecg_test_inputs,ecg_test_label"),
    ],
)
def test_splits_are_found_by_their_usual_names(read, keys):
    source = read(named(*keys))
    assert (sizes(source), source.left_out) == ({"train": 10, "val": 20, "test": 30}, {})


@pytest.mark.parametrize(
    ("keys", "message", "settings", "splits"),
    [
        (("x,y", "x_tune,y_tune"), "`x_tune` and `y_tune`.*`val_split`", {"val_split": "tune"}, {"val": 20}),
        (("x,y", "x_eval,y_eval"), "'eval' could be", {"test_split": "eval"}, {"test": 20}),
        (("x,y", "x_test_tube,y_test_tube"), "`x_test_tube`", {"ignore": ["x_test_tube", "y_test_tube"]}, {}),
        (("x,y", "x_val,y_val", "x_dev,y_dev"), "both val and dev", {"ignore": ["x_dev", "y_dev"]}, {"val": 20}),
        (("x,y", "x_train,y_train"), "both `x` and `x_train`", {"ignore": ["x_train", "y_train"]}, {}),
        (("x,y", "images,names"), "both `x` and `images`", {"inputs": "x"}, {}),
        (("x,y", "other,y_test"), "`y_test` has labels", {"ignore": ["y_test"]}, {}),
        (("arr_0,arr_1",), "`inputs` and `target`", {"inputs": "arr_0", "target": "arr_1"}, {}),
        (("x_a,y_a", "x_b,y_b"), "`train_split`", {"train_split": "a", "test_split": "b"}, {"test": 20}),
        (("eeg,stage", "eeg_test,stage_test"), "`inputs`", {"inputs": "eeg", "target": "stage"}, {"test": 20}),
    ],
)
def test_unclear_names_are_refused_until_a_setting_settles_them(read, keys, message, settings, splits):
    with pytest.raises(DataError, match=message):
        read(named(*keys))
    source = read(named(*keys), **settings)
    assert sizes(source) == {"train": 10, **splits}
    assert set(settings.get("ignore", ())) <= set(source.left_out)


def test_every_unused_array_is_listed(read):
    extra = {
        "class_names": np.array(["a", None], object),
        "label": LABELS,
        "label_names": ["a", "b"],
        "train_ids": np.arange(30),
        "test_mask": LABELS,
        "x_mean": ROWS[0],
        "y_mean": 0.5,
        "x_test": ROWS,
    }
    source = read({"x": ROWS, "y": LABELS, **extra})
    assert (sizes(source), set(source.left_out)) == ({"train": 30}, set(extra))
    assert source.left_out["x_test"] == "examples with no labels"


@pytest.mark.parametrize(
    ("example", "dtype", "shape"),
    [
        ((128, 9), "float16", (9, 128)),
        ((12, 1000), "int16", (12, 1000)),
        ((50, 3), "float32", (3, 50)),
        ((28, 28), "float32", (1, 28, 28)),
        ((8, 8), "uint8", (1, 8, 8)),
        ((48, 64), "uint8", (1, 48, 64)),
        ((62, 47), "float32", (1, 62, 47)),
        ((32, 128), "uint8", (1, 32, 128)),
    ],
)
def test_signals_and_grey_pictures_are_told_apart(example, dtype, shape):
    assert from_arrays({"x": np.zeros((30, *example), dtype), "y": LABELS}).shape == shape


@pytest.mark.parametrize(("example", "dtype"), [((32, 128), "float32"), ((50, 12), "float64"), ((9, 128), "uint8")])
def test_what_could_be_either_needs_a_layout(example, dtype):
    arrays = {"x": np.random.default_rng(0).integers(99, size=(30, *example)).astype(dtype), "y": LABELS}
    with pytest.raises(DataError, match="set `layout`"):
        from_arrays(arrays)
    (chunk,) = from_arrays(arrays, layout="lc").parts["train"].read(np.arange(30))
    assert np.array_equal(chunk, arrays["x"].transpose(0, 2, 1))


AMOUNTS = np.linspace(0, 7, 30)


@pytest.mark.parametrize(
    ("y", "task", "names"),
    [
        (AMOUNTS, None, ["y"]),
        (AMOUNTS.astype(object), "a_plug_in", ["y"]),
        (np.arange(30) * 1000, None, ["y"]),
        (LABELS, "regression", ["y"]),
        (np.stack([AMOUNTS, LABELS], 1), None, ["y0", "y1"]),
        (np.eye(2)[LABELS], "regression", ["y0", "y1"]),
    ],
)
def test_amounts_are_regression_targets(y, task, names):
    source = from_arrays({"x": ROWS, "y": y}, task=task)
    labels = source.parts["train"].labels
    assert (source.task, source.targets, labels.dtype) == ("regression", names, np.float64)
    assert np.array_equal(labels, y.reshape(30, -1))


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (LABELS.astype(bool), ["0", "1"]),
        (LABELS.astype(np.float16), ["0", "1"]),
        (LABELS.astype(bool).astype(object), ["False", "True"]),
        (LABELS + 0.5, ["0.5", "1.5"]),
        (np.array(["é".encode(), b"a"])[LABELS], ["a", "é"]),
        (np.array(["b", "a"], object)[LABELS], ["a", "b"]),
    ],
)
def test_labels_of_any_type_are_classes(y, classes):
    assert from_arrays({"x": ROWS, "y": y}).classes()[0] == classes


def test_a_guessed_task_is_noted():
    (note,) = from_arrays({"x": ROWS, "y": np.arange(30) % 5}).notes
    assert "`task: regression`" in note


@pytest.mark.parametrize(
    ("y", "task", "message"),
    [
        (AMOUNTS, "classification", "no class label: set `task: regression`"),
        (np.ones((30, 2)), "classification", "one one-hot row"),
        (LABELS.astype(str), "regression", "holds text"),
        (np.where(np.arange(30) == 4, np.nan, AMOUNTS), "regression", "nan in row 4"),
        (np.array(["a", "b", None] * 10), None, "None in row 2"),
        (np.array(["a", np.nan, "b"] * 10, object), None, "nan in row 1"),
        (LABELS.astype("datetime64[D]"), None, "text or real numbers"),
        (np.ones((30, 2, 2)), None, "has shape"),
    ],
)
def test_bad_targets_are_refused(y, task, message):
    with pytest.raises(DataError, match=message):
        from_arrays({"x": ROWS, "y": y}, task=task)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ("NA", "missing"),
        ("nan", "missing"),
        ("low.", "'low' and 'low.'"),
        ("Low", "'low' and 'Low'"),
        ("low ", "'low' and 'low '"),
    ],
)
def test_doubtful_text_labels_are_refused_unless_they_are_exact(odd, message):
    arrays = {"x": ROWS, "y": ["low", "high", odd] * 10}
    with pytest.raises(DataError, match=message):
        from_arrays(arrays)
    assert from_arrays(arrays, exact_labels=True).classes()[0] == sorted(["low", "high", odd])


def test_an_empty_label_is_refused():
    with pytest.raises(DataError, match="row 2.* missing"):
        from_arrays({"x": ROWS, "y": ["low", "high", ""] * 10})


SAMPLES, PATIENTS = np.arange(60.0)[:, None], np.arange(60) // 3


@pytest.mark.parametrize("ids", [PATIENTS, PATIENTS.astype(float)[:, None], np.char.add("P", PATIENTS.astype(str))])
def test_an_array_of_ids_gives_the_groups(ids):
    source = from_arrays({"x": SAMPLES, "y": PATIENTS % 2, "patient": ids, "patient_age": ids}, group="patient")
    assert len(set(zip(source.groups.values, PATIENTS, strict=True))) == len(set(source.groups.values)) == 20
    assert list(source.left_out) == ["patient_age"]


def test_a_group_in_two_of_the_files_splits_is_refused(prepare, data_dir):
    arrays = {
        "x_train": SAMPLES[:40],
        "y_train": PATIENTS[:40] % 2,
        "x_test": SAMPLES[40:],
        "y_test": PATIENTS[40:] % 2,
    }
    np.savez(data_dir / "a.npz", **arrays, patient_train=PATIENTS[:40], testing_patient=PATIENTS[40:].astype(float))
    with pytest.raises(DataError, match=r"the group .13. of `patient` is in two"):
        prepare("npz", path="a.npz", group="patient")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"patients": PATIENTS}, "`group`: unknown array"),
        ({"patient": PATIENTS[1:]}, "one id for each of the 60 examples"),
        ({"patient": np.where(PATIENTS == 2, np.nan, PATIENTS)}, "no id at index 6"),
        ({"patient": PATIENTS, "x_test": SAMPLES, "y_test": PATIENTS % 2}, "there is no `patient_test`"),
    ],
)
def test_bad_group_ids_are_refused(more, message):
    with pytest.raises(DataError, match=message):
        from_arrays({"x": SAMPLES, "y": PATIENTS % 2, **more}, group="patient")

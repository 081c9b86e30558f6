import tracemalloc

import numpy as np
import pytest

from actune.errors import DataError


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
        ({"x": ROWS, "y": LABELS + 0.5}, "no class label"),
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

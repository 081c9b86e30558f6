import functools
import gzip
import hashlib
import http.server
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from picture_folders import picture, write_images
from published_formats import write_all, write_cifar, write_idx
from stored import stored_split

from actune.errors import DataError
from workers.batches import Data
from workers.datasets.cache import Request
from workers.datasets.source import Source
from workers.datasets.splits import draw

NO_SIZES = dict.fromkeys(("train", "val", "test"))


def examples(prepared, name):
    batches = list(Data(prepared, torch.device("cpu")).in_order(name))
    return torch.cat([x for x, _ in batches]), torch.cat([labels for _, labels in batches])


@given(st.lists(st.integers(1, 200), min_size=2, max_size=6).filter(lambda counts: sum(counts) > 30))
def test_splits_are_disjoint_whole_and_stratified(counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    splits = draw(Source((1,), {}), {"train": labels}, NO_SIZES)
    assert sorted(np.concatenate([indices for _, indices in splits.values()])) == list(range(len(labels)))
    assert set(labels[splits["train"][1]]) == set(labels)
    for _, indices in splits.values():
        assert np.bincount(labels[indices], minlength=len(counts)) == pytest.approx(
            np.array(counts) * len(indices) / len(labels), abs=3
        )


def test_train_size_is_a_stratified_subset_that_leaves_the_test_split_alone(prepare):
    whole, part = prepare("digits"), prepare("digits", train_size=200)
    assert set(np.bincount(examples(part, "train")[1])) <= {19, 20, 21}
    assert np.array_equal(stored_split(whole, "test")[0], stored_split(part, "test")[0])
    with pytest.raises(DataError, match="1168 examples, fewer than 5000"):
        prepare("digits", train_size=5000)


def test_normalisation_is_fitted_on_the_training_split_alone(prepare, data_dir):
    x, y = np.random.default_rng(0).normal(5, 3, (200, 4)), np.arange(200) % 2
    x[:, 3], x[::7, 0] = 0.1, np.nan
    np.savez(data_dir / "a.npz", x_train=x, y_train=y, x_val=x + 50, y_val=y, x_test=x + 99, y_test=y)
    prepared = prepare("npz", path="a.npz")
    train, test = examples(prepared, "train")[0], examples(prepared, "test")[0]
    assert train.mean(0).abs().max() < 1e-5
    assert train.std(0)[1:3].tolist() == pytest.approx([1, 1], abs=0.01)
    assert test[:, 1].mean() > 25 and not test[:, 3].any() and not test[::7, 0].any()


def test_paths_stay_inside_the_data_folder(prepare, data_dir):
    outside = data_dir.parent / "outside.npz"
    np.savez(outside, x=np.ones((30, 2)), y=np.arange(30) % 2)
    (data_dir / "link.npz").symlink_to(outside)
    for path in ("../outside.npz", str(outside), "link.npz", "../absent.npz"):
        with pytest.raises(DataError, match="outside ACTUNE_DATA_DIR"):
            prepare("npz", path=path)
    assert Request({"name": "npz", "path": str(outside)}, confined=False).outline().shape == [2]


def test_data_is_decoded_once_and_the_fingerprint_follows_its_content(data_dir):
    write_images(data_dir / "d")
    phases = []

    def prepare(_=None):
        return Request({"name": "image_folder", "path": "d"}, confined=True).prepare(phases.append).fingerprint

    with ThreadPoolExecutor(3) as pool:
        (first,) = set(pool.map(prepare, range(3)))
    assert phases.count("reading the data") == 1
    os.utime(data_dir / "d/val/猫/0.png", (0, 0))
    assert prepare() == first
    picture(5, 5).save(data_dir / "d/val/猫/0.png")
    assert prepare() != first


@pytest.mark.parametrize(
    ("name", "shape", "classes", "test"),
    [("mnist", [1, 28, 28], 10, 20), ("fashion_mnist", [1, 28, 28], 10, 20), ("cifar10", [3, 32, 32], 10, 8),
     ("cifar100", [3, 32, 32], 100, 8), ("caltech256", [3, 64, 64], 2, 2), ("imagenet", [3, 224, 224], 2, 2)],
)  # fmt: skip
def test_published_formats(prepare, data_dir, name, shape, classes, test):
    write_all(data_dir)
    prepared = prepare(name)
    assert (prepared.shape, len(prepared.classes), prepared.sizes["test"]) == (shape, classes, test)


def test_cifar_pixels_land_in_place_and_its_pickles_run_nothing(prepare, data_dir):
    write_cifar(data_dir, 10)
    prepared, file = prepare("cifar10"), data_dir / "cifar-10-batches-py/test_batch"
    stored = stored_split(prepared, "test")[0]
    assert np.array_equal(stored[..., 1].reshape(8, -1), pickle.loads(file.read_bytes())["data"][:, 1024:2048])
    file.write_bytes(pickle.dumps({"data": os.getcwd}))
    with pytest.raises(DataError, match="test_batch is not a CIFAR batch"):
        prepare("cifar10")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Torchvision's MNIST downloads, pointed at a folder served on loopback."""
    (tmp_path / "mirror").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(torchvision.datasets.MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/files/"])
        yield tmp_path / "mirror/files"
        server.shutdown()


def test_a_download_lands_in_the_data_folder(prepare, data_dir, mirror, monkeypatch):
    write_idx(mirror)
    for labels in list(mirror.glob("*-ubyte")):
        labels.with_suffix(".gz").write_bytes(gzip.compress(labels.read_bytes()))
    listed = [(file.name, hashlib.md5(file.read_bytes()).hexdigest()) for file in mirror.glob("*.gz")]
    monkeypatch.setattr(torchvision.datasets.MNIST, "resources", listed)
    assert prepare("mnist").sizes["test"] == 20
    assert Request({"name": "mnist"}, confined=True).downloaded(since=0) > 60 * 28 * 28


def test_without_a_download_the_error_says_which_files_go_where(prepare, data_dir, mirror):
    with pytest.raises(DataError, match=f"Put train-images-idx3-ubyte.gz, .* in {data_dir}/MNIST/raw"):
        prepare("mnist")
    with pytest.raises(DataError, match=f"Put train/CLASS/.* in {data_dir}/imagenet"):
        prepare("imagenet")


@pytest.mark.parametrize("start", [1.7e9, -1.7e12, 2.0**52])
@pytest.mark.parametrize(("shape", "layout"), [((2,), "flat"), ((2, 3), "cl"), ((2, 2, 3), "chw")])
def test_large_values_that_lie_close_together_stay_apart(prepare, data_dir, start, shape, layout):
    x = np.ones((60, *shape))
    x[:, 0] = start + np.arange(60).reshape(-1, *[1] * (len(shape) - 1))
    np.savez(data_dir / "a.npz", x=x, y=np.arange(60) // 30)
    inputs, labels = examples(prepare("npz", path="a.npz", layout=layout), "train")
    times = inputs.flatten(1)[:, 0]
    assert len(times.unique()) == len(times) and times[labels == 0].max() < times[labels == 1].min()
    assert (times.mean().item(), times.std().item()) == pytest.approx((0, 1), abs=0.02)

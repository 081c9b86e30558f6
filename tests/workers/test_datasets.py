import functools
import gzip
import hashlib
import http.server
import os
import pickle
import shutil
import threading
import tracemalloc
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from published_formats import write_all, write_cifar, write_idx

from actune.errors import DataError
from workers.batches import Data
from workers.datasets.cache import Request
from workers.datasets.splits import split

NO_SIZES = dict.fromkeys(("train", "val", "test"))


def examples(prepared, name):
    batches = list(Data(prepared, torch.device("cpu")).in_order(name))
    return torch.cat([x for x, _ in batches]), torch.cat([labels for _, labels in batches])


@given(st.lists(st.integers(1, 200), min_size=2, max_size=6).filter(lambda counts: sum(counts) > 30))
def test_splits_are_disjoint_whole_and_stratified(counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    splits = split({"train": labels}, NO_SIZES)
    assert sorted(np.concatenate([indices for _, indices in splits.values()])) == list(range(len(labels)))
    assert set(labels[splits["train"][1]]) == set(labels)
    for _, indices in splits.values():
        assert np.bincount(labels[indices], minlength=len(counts)) == pytest.approx(
            np.array(counts) * len(indices) / len(labels), abs=3
        )


def test_train_size_is_a_stratified_subset_that_leaves_the_test_split_alone(prepare):
    whole, part = prepare("digits"), prepare("digits", train_size=200)
    assert set(np.bincount(examples(part, "train")[1])) <= {19, 20, 21}
    assert (whole.folder / "test.bin").read_bytes() == (part.folder / "test.bin").read_bytes()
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


def picture(label, index):
    return Image.fromarray(np.random.default_rng([label, index]).integers(256, size=(10, 12), dtype=np.uint8))


def write_images(
    root,
    splits=("train", "val", "test"),
    classes=("café", "猫"),
    save=lambda image, stem: image.convert("RGB").save(f"{stem}.png"),
):
    for name in splits:
        for label, kind in enumerate(classes):
            (root / name / kind).mkdir(parents=True)
            for index in range(8):
                save(picture(label, index), root / name / kind / str(index))


def save_untidily(image, stem):
    rotated = Image.Exif()
    rotated[0x0112] = 6
    [
        lambda: image.save(f"{stem}.PNG"),
        lambda: image.convert("P").save(f"{stem}.gif"),
        lambda: image.convert("RGBA").save(f"{stem}.png"),
        lambda: image.convert("RGB").convert("CMYK").save(f"{stem}.TIF"),
        lambda: image.rotate(90, expand=True).save(f"{stem}.png", exif=rotated),
        lambda: Image.fromarray(np.asarray(image).astype(np.uint16) * 257).save(f"{stem}.png"),
        lambda: image.convert("LA").save(f"{stem}.jpg", "PNG"),
        lambda: image.save(f"{stem} 写真.bmp"),
    ][int(stem.name)]()
    for junk in (f"._{stem.name}.png", ".DS_Store", "Thumbs.db"):
        stem.with_name(junk).write_bytes(b"junk")


def test_untidy_image_folders_give_the_clean_result(prepare, data_dir):
    write_images(data_dir / "clean")
    write_images(data_dir / "untidy", ["Train", "VALIDATION"], save=save_untidily)
    write_images(data_dir / "untidy", ["test", "__MACOSX"], [unicodedata.normalize("NFD", "café"), "猫"])
    (data_dir / "untidy/Train/.ipynb_checkpoints").mkdir()
    picture(0, 0).save(data_dir / "untidy/Train/.ipynb_checkpoints/0.png")
    clean = prepare("image_folder", path="clean")
    assert (clean.shape, clean.classes) == ([3, 10, 12], ["café", "猫"])
    assert prepare("image_folder", path="untidy").fingerprint == clean.fingerprint


def test_bare_class_folders_of_mixed_sizes_are_split(prepare, data_dir):
    write_images(
        data_dir,
        ["bare"],
        ["bus", "train"],
        lambda image, stem: image.resize((20 + int(stem.name), 16)).save(f"{stem}.jpg"),
    )
    prepared = prepare("image_folder", path="bare")
    assert (prepared.shape, prepared.classes, sum(prepared.sizes.values())) == ([3, 16, 16], ["bus", "train"], 16)


def test_a_class_missing_from_one_split_shifts_no_label(prepare, data_dir):
    write_images(data_dir / "d", classes=["a", "b", "c"])
    shutil.rmtree(data_dir / "d/test/a")
    assert set(examples(prepare("image_folder", path="d"), "test")[1].tolist()) == {1, 2}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: (d / "test/猫/3.png").write_bytes((d / "test/猫/3.png").read_bytes()[:90]), "test/猫/3.png"),
        (lambda d: (d / "val/猫/9.heic").write_bytes(b""), "val/猫/9.heic"),
        (lambda d: (d / "test/猫").rename(d / "test/dog"), "class 'dog' is in the test split"),
        (lambda d: picture(0, 0).save(d / "train/loose.png"), "loose.png is in no class folder"),
        (lambda d: shutil.copytree(d / "val", d / "valid"), "both val and valid"),
        (lambda d: (d / "train/猫/9.png").symlink_to(d.parents[1]), "leads outside ACTUNE_DATA_DIR"),
    ],
)
def test_bad_image_folders_name_the_file(prepare, data_dir, spoil, message):
    write_images(data_dir / "d")
    spoil(data_dir / "d")
    with pytest.raises(DataError, match=message):
        prepare("image_folder", path="d")


def test_paths_stay_inside_the_data_folder(prepare, data_dir):
    outside = data_dir.parent / "outside.npz"
    np.savez(outside, x=ROWS, y=LABELS)
    (data_dir / "link.npz").symlink_to(outside)
    for path in ("../outside.npz", str(outside), "link.npz", "../absent.npz"):
        with pytest.raises(DataError, match="outside ACTUNE_DATA_DIR"):
            prepare("npz", path=path)
    assert Request({"name": "npz", "path": str(outside)}, confined=False).outline() == ((2,), 2)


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
    stored = np.fromfile(prepared.folder / "test.bin", np.uint8).reshape(-1, 32, 32, 3)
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

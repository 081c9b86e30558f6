"""Small generated files in the formats of the published data sets."""

import gzip
import pickle
import struct

import numpy as np
from PIL import Image


def write_idx(folder):
    folder.mkdir(parents=True)
    for prefix, count in (("train", 60), ("t10k", 20)):
        images = np.random.default_rng(count).integers(256, size=(count, 28, 28), dtype=np.uint8)
        labels = np.arange(count, dtype=np.uint8) % 10
        (folder / f"{prefix}-images-idx3-ubyte.gz").write_bytes(
            gzip.compress(struct.pack(">4I", 2051, count, 28, 28) + images.tobytes())
        )
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, count) + labels.tobytes())


def write_cifar(root, classes):
    folder = root / {10: "cifar-10-batches-py", 100: "cifar-100-python"}[classes]
    kind, meta = ("", "batches.meta") if classes == 10 else ("fine_", "meta")
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"] if classes == 10 else ["train", "test"]
    folder.mkdir()
    for number, name in enumerate(names):
        pixels = np.random.default_rng(number).integers(256, size=(8, 3072), dtype=np.uint8)
        (folder / name).write_bytes(pickle.dumps({"data": pixels, f"{kind}labels": [0, 1] * 4}, 2))
    (folder / meta).write_bytes(pickle.dumps({f"{kind}label_names": [f"class{n}" for n in range(classes)]}, 2))


def write_photos(folder, classes, count, suffix):
    for label, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            pixels = np.random.default_rng([label, index]).integers(256, size=(40 + index, 50, 3), dtype=np.uint8)
            Image.fromarray(pixels).convert("L" if index == 1 else "RGB").save(
                folder / name / f"{index}{suffix}", "JPEG"
            )


def write_all(root):
    write_idx(root / "MNIST/raw")
    write_idx(root / "FashionMNIST/raw")
    write_cifar(root, 10)
    write_cifar(root, 100)
    write_photos(root / "caltech256/256_ObjectCategories", ["001.ak47", "002.american-flag"], 5, ".jpg")
    (root / "caltech256/256_ObjectCategories/001.ak47/RENAME2").write_text("a stray file")
    for split, count in (("train", 3), ("val", 1)):
        write_photos(root / "imagenet" / split, ["n01440764", "n01443537"], count, ".JPEG")

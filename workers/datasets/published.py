"""Published image sets: found in ACTUNE_DATA_DIR, or downloaded into it by torchvision."""

import functools
import gzip
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from actune.errors import DataError
from workers.datasets.images import from_folders, size_option
from workers.datasets.source import SUBSET_OPTIONS, Array, DatasetEntry, Source, in_memory

_IDX = {"train": "train", "test": "t10k"}
_IDX_FOLDERS = {"MNIST": ("MNIST/raw", "mnist"), "FashionMNIST": ("FashionMNIST/raw", "fashion-mnist")}
_CIFAR_FOLDERS = {10: "cifar-10-batches-py", 100: "cifar-100-python"}
_CALTECH = "caltech256/256_ObjectCategories"


def _download(name: str, root: Path, advice: str, **arguments: Any) -> None:
    from torchvision import datasets

    try:
        getattr(datasets, name)(str(root), **(arguments or {"download": True}))
    except Exception as error:  # torchvision raises whatever its network layer does
        cause = str(error).strip().splitlines()[-1][:200] if str(error).strip() else type(error).__name__
        raise DataError(f"{name} is not in ACTUNE_DATA_DIR and could not be fetched ({cause}). {advice}") from error


def _idx_array(path: Path) -> Array:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * content[3]).reshape(shape.tolist())
    except (OSError, EOFError, ValueError, IndexError) as error:
        raise DataError(f"{path.name} is not a whole IDX file: {error}") from error


def _idx(name: str, root: Path) -> Source:
    stems = [f"{prefix}-{kind}-ubyte" for prefix in _IDX.values() for kind in ("images-idx3", "labels-idx1")]

    def find(stem: str) -> list[Path]:
        places = (root / folder / f"{stem}{suffix}" for folder in _IDX_FOLDERS[name] for suffix in (".gz", ""))
        return [path for path in places if path.exists()]

    if not all(map(find, stems)):
        files = ", ".join(f"{stem}.gz" for stem in stems)
        _download(name, root, f"Put {files} in {root / _IDX_FOLDERS[name][0]}.")
    train_x, train_y, test_x, test_y = (_idx_array(find(stem)[0]) for stem in stems)
    parts = {"train": in_memory(train_x[..., None], train_y), "test": in_memory(test_x[..., None], test_y)}
    if name == "MNIST":
        return Source((1, 28, 28), parts, list("0123456789"))
    garments = [
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ]
    return Source((1, 28, 28), parts, garments)


class _ArraysOnly(pickle.Unpickler):
    """CIFAR comes as pickles. This builds their arrays and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        arrays = module.split(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype")
        if not arrays and (module, name) != ("_codecs", "encode"):
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def _cifar_batch(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            batch = _ArraysOnly(file, encoding="latin1").load()
        return {key.decode() if isinstance(key, bytes) else key: value for key, value in batch.items()}
    except (pickle.UnpicklingError, EOFError, AttributeError) as error:
        raise DataError(f"{path.name} is not a CIFAR batch: {error}") from error


def _cifar(classes: int, root: Path) -> Source:
    folder = root / _CIFAR_FOLDERS[classes]
    if classes == 10:
        files, meta, kind = (
            {"train": [f"data_batch_{n}" for n in range(1, 6)], "test": ["test_batch"]},
            "batches.meta",
            "",
        )
    else:
        files, meta, kind = {"train": ["train"], "test": ["test"]}, "meta", "fine_"
    if not all((folder / name).exists() for name in (meta, *files["train"], *files["test"])):
        _download(f"CIFAR{classes}", root, f"Put cifar-{classes}-python.tar.gz in {root}.")
    parts = {}
    for split, names in files.items():
        batches = [_cifar_batch(folder / name) for name in names]
        images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        parts[split] = in_memory(images, np.concatenate([batch[f"{kind}labels"] for batch in batches]))
    names = [n.decode() if isinstance(n, bytes) else n for n in _cifar_batch(folder / meta)[f"{kind}label_names"]]
    return Source((3, 32, 32), parts, names)


def _caltech256(root: Path, size: int) -> Source:
    if not (root / _CALTECH).is_dir():
        _download("Caltech256", root, f"Unpack 256_ObjectCategories.tar in {root / 'caltech256'}.")
    return from_folders({"train": root / _CALTECH}, size)


def _imagenet(root: Path, size: int) -> Source:
    folder = root / "imagenet"
    advice = (
        f"Put train/CLASS/*.JPEG and val/CLASS/*.JPEG in {folder}, or else ILSVRC2012_img_train.tar, "
        "ILSVRC2012_img_val.tar and ILSVRC2012_devkit_t12.tar.gz."
    )
    for split in ("train", "val"):
        if not (folder / split).is_dir():
            _download("ImageNet", folder, advice, split=split)  # this only unpacks
    # Published figures are on `val`, so it is the test split.
    return from_folders({"train": folder / "train", "test": folder / "val"}, size)


def _fixed(
    factory: Any, key: Any, help: str, shape: tuple[int, ...], classes: int, folders: tuple[str, ...]
) -> DatasetEntry:
    return DatasetEntry(
        functools.partial(factory, key),
        help,
        SUBSET_OPTIONS,
        outline=lambda _: (shape, classes),
        examples=50_000,
        folders=folders,
    )


def _resized(factory: Any, help: str, size: int, classes: int, examples: int, folder: str) -> DatasetEntry:
    return DatasetEntry(
        factory,
        help,
        {"size": size_option(size), **SUBSET_OPTIONS},
        outline=lambda settings: ((3, settings["size"], settings["size"]), classes),
        examples=examples,
        folders=(folder,),
    )


ENTRIES = {
    "mnist": _fixed(
        _idx, "MNIST", "handwritten digits (LeCun, Cortes, Burges)", (1, 28, 28), 10, _IDX_FOLDERS["MNIST"]
    ),
    "fashion_mnist": _fixed(
        _idx, "FashionMNIST", "clothes (Zalando Research)", (1, 28, 28), 10, _IDX_FOLDERS["FashionMNIST"]
    ),
    "cifar10": _fixed(
        _cifar, 10, "small photographs (Krizhevsky, Nair, Hinton)", (3, 32, 32), 10, (_CIFAR_FOLDERS[10],)
    ),
    "cifar100": _fixed(_cifar, 100, "the same in 100 classes", (3, 32, 32), 100, (_CIFAR_FOLDERS[100],)),
    "caltech256": _resized(_caltech256, "objects (Griffin, Holub, Perona)", 64, 257, 20_000, _CALTECH),
    "imagenet": _resized(_imagenet, "ILSVRC 2012, from a local copy", 224, 1000, 1_280_000, "imagenet"),
}

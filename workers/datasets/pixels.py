"""One picture as a data set: each pixel's coordinates, and its colour."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from actune.errors import DataError
from actune.options import Option
from workers.datasets.pictures import Size, read_picture
from workers.datasets.source import PATH, SUBSET_OPTIONS, Array, DatasetEntry, Source, in_memory

_SIZE = Option(int, 256, "a larger picture is scaled down until its longer side has this many pixels", low=4, high=2048)
_CREDIT = "The photo is by danielbuechele (CC BY 2.0), and comes with scikit-learn as china.jpg."
_TRAINING = {"steps": 1000, "batch_size": 512, "weight_decay": 0.0}


def _centre_and_reach(size: Size) -> tuple[Array, float]:
    """In pixels. Both axes have one scale, on which the longer side runs from -1 to 1."""
    return (np.array(size[::-1]) - 1) / 2, (max(size) - 1) / 2 or 1


def coordinates(size: Size) -> Array:
    """(H, W, 2): each pixel's x and y, which grows downwards."""
    centre, reach = _centre_and_reach(size)
    return np.asarray((np.dstack(np.meshgrid(np.arange(size[1]), np.arange(size[0]))) - centre) / reach)


def places(points: Array, size: Size) -> tuple[Array, Array]:
    """The rows and the columns of the pixels with these `coordinates`."""
    centre, reach = _centre_and_reach(size)
    columns, rows = np.rint(points * reach + centre).astype(int).T
    return rows, columns


def size_within(size: Size, longest: int) -> Size:
    share = min(1, longest / max(size))
    return max(1, round(size[0] * share)), max(1, round(size[1] * share))


def _scaled(picture: Array, size: Size) -> Array:
    channels = (Image.fromarray(channel.astype(np.float32)) for channel in np.moveaxis(picture, 2, 0))
    scaled = [np.asarray(channel.resize(size[::-1], Image.Resampling.LANCZOS)) for channel in channels]
    return np.dstack(scaled).astype(np.float64).clip(0, 1)


def _source(picture: Array, longest: int, notes: list[str]) -> Source:
    """`picture` is RGB, from 0 to 1."""
    is_grey = bool((picture == picture[..., :1]).all())
    picture = picture[..., :1] if is_grey else picture
    given = picture.shape[0], picture.shape[1]
    height, width = size = size_within(given, longest)
    if size != given:
        picture = _scaled(picture, size)
        notes.append(
            f"The picture was scaled down from {given[1]} by {given[0]} pixels to {width} by {height}: see `size`."
        )
    return Source(
        (2,),
        {"train": in_memory(coordinates(size).reshape(-1, 2), picture.reshape(height * width, -1))},
        preprocessing={"picture": [height, width]},
        task="regression",
        scaling="raw",
        targets=["grey"] if is_grey else ["red", "green", "blue"],
        notes=notes,
    )


def pixels(path: Path, size: int) -> Source:
    if path.is_dir():
        raise DataError(f"`{path.name}` is a folder: name one picture in it, or use `image_folder` to classify them")
    return _source(read_picture(path), size, [])


def photo(_: Path, size: int) -> Source:
    from sklearn.datasets import load_sample_image

    return _source(load_sample_image("china.jpg") / 255, size, [_CREDIT])


def _entry(factory: Callable[..., Source], help: str, **options: Option) -> DatasetEntry:
    return DatasetEntry(
        factory,
        help,
        {**options, "size": _SIZE, **SUBSET_OPTIONS},
        metric="psnr",
        model={"name": "mlp", "depth": 4, "width": 128},
        training=_TRAINING,
    )


ENTRIES = {
    "pixels": _entry(pixels, "your picture: each pixel's coordinates to its colour", path=PATH),
    "photo": _entry(photo, "a photo of a pagoda (danielbuechele, CC BY 2.0), read as `pixels` reads one"),
}

"""Images in one folder per class."""

import functools
import os
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from actune.errors import DataError
from actune.options import Option
from workers.datasets.location import files_below
from workers.datasets.source import PATH, SUBSET_OPTIONS, Array, DatasetEntry, Part, Source, chunk_rows, is_hidden
from workers.datasets.splits import SPLIT_NAMES

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
# Those that Pillow cannot read are listed too, so that they are an error rather than left out.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".pbm", ".avif", ".heic", ".heif", ".jxl", ".jp2", ".dng", ".cr2", ".nef", ".dcm"),
)
_LARGEST_KEPT, _RESIZED = 224, 128


def _label(path: str) -> str:
    return os.fsencode("/".join(Path(path).parts[-3:])).decode(errors="replace")


def _load(path: str, size: tuple[int, int] | None = None) -> Image.Image:
    """The upright RGB picture, scaled to cover `size` (height, width) and cropped about its centre."""
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            if size:
                stored.draft(None, (2 * max(size), 2 * max(size)))  # JPEG decodes far faster when reduced
            image = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise DataError(f"cannot read the image {_label(path)}: {cause}") from error
    if image.mode == "F":
        raise DataError(f"the image {_label(path)} has floating-point pixels of no known range: use `npz`")
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    return image if size is None or size == image.size[::-1] else ImageOps.fit(image, size[::-1])


def _natural_size(files: list[str]) -> tuple[int, int]:
    """The usual size if there is one and it is small, else a square."""
    sizes = [_load(path).size[::-1] for path in files[:: max(1, len(files) // 16)]]
    usual, count = Counter(sizes).most_common(1)[0]
    if count * 2 > len(sizes) and max(usual) <= _LARGEST_KEPT:
        return usual
    side = min(statistics.median_low(map(min, sizes)), _RESIZED)
    return side, side


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_hidden(path))


def _list(folder: Path) -> tuple[list[str], Array]:
    found = []
    for path in folder.iterdir():
        if path.name.lower().endswith(_SUFFIXES) and path.is_file() and not is_hidden(path):
            raise DataError(f"the image {_label(str(path))} is in no class folder")
    for subfolder in _subfolders(folder):
        # macOS spells accents in another normal form.
        name = unicodedata.normalize("NFC", os.fsencode(subfolder.name).decode(errors="replace"))
        found += [(name, f.path) for f in files_below(subfolder) if f.name.lower().endswith(_SUFFIXES)]
    if not found:
        raise DataError(f"{folder.name} has no class folders with images in them")
    found.sort(key=lambda pair: (pair[0], unicodedata.normalize("NFC", pair[1]).casefold()))
    return [path for _, path in found], np.array([name for name, _ in found])


def _read(files: list[str], size: tuple[int, int], indices: Array) -> Iterator[Array]:
    def load(batch: Array) -> Array:
        return np.stack([np.asarray(_load(files[index], size)) for index in batch])

    rows, threads = min(chunk_rows((3, *size)), 256), min(os.cpu_count() or 1, 16)
    batches = [indices[start : start + rows] for start in range(0, len(indices), rows)]
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(batches), threads):
            yield from pool.map(load, batches[start : start + threads])


def from_folders(folders: Mapping[str, Path], size: int | None) -> Source:
    listed = {split: _list(folder) for split, folder in folders.items()}
    sides = (size, size) if size else _natural_size(listed["train"][0])
    parts = {split: Part(labels, functools.partial(_read, files, sides)) for split, (files, labels) in listed.items()}
    return Source((3, *sides), parts, preprocessing={"image": "RGB, 0 to 255, scaled to cover and centre-cropped"})


def image_folder(path: Path, size: int | None) -> Source:
    subfolders, splits = _subfolders(path), dict[str, Path]()
    for folder in subfolders:
        if split := SPLIT_NAMES.get(folder.name.lower()):
            if split in splits:
                raise DataError(f"both {splits[split].name} and {folder.name} could be the {split} split")
            splits[split] = folder
    # `train` may also be a class, beside `car` and `bus`: then it holds images and no folders.
    if not any(_subfolders(folder) for folder in splits.values()) and (
        len(splits) < 2 or len(subfolders) > len(splits)
    ):
        return from_folders({"train": path}, size)
    if "train" not in splits:
        raise DataError(f"{path.name} has a {next(iter(splits))} folder but no train folder")
    return from_folders(splits, size)


def size_option(default: int | None) -> Option:
    return Option(int, default, "scale and crop images to a square with this side", low=4, high=1024)


ENTRY = DatasetEntry(
    image_folder,
    "your images: class folders, either bare or inside train, val and test folders",
    {"path": PATH, "size": size_option(None), **SUBSET_OPTIONS},
)

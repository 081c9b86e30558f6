"""Images in one folder per class."""

import functools
import os
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from actune.options import Option
from workers.datasets.folder_layout import Layout, find_layout, known_layout
from workers.datasets.folder_tree import scan
from workers.datasets.picture_scale import Scale
from workers.datasets.pictures import Size, size_of
from workers.datasets.source import PATH, SUBSET_OPTIONS, Array, DatasetEntry, Part, Source, chunk_rows
from workers.datasets.split_names import SPLIT_OPTIONS

_LARGEST_KEPT, _RESIZED = 224, 128


def _natural_size(files: list[str], wanted: int | None) -> Size:
    """The usual size if there is one and it is small, else a square. `wanted` is the side that the model scales to."""
    sizes = [size_of(path) for path in files[:: max(1, len(files) // 16)]]
    usual, count = Counter(sizes).most_common(1)[0]
    if count * 2 > len(sizes) and max(usual) <= max(_LARGEST_KEPT, wanted or 0):
        return usual
    side = min(statistics.median_low(map(min, sizes)), max(_RESIZED, wanted or 0))
    return side, side


def _read(files: list[str], size: Size, scale: Scale, indices: Array) -> Iterator[Array]:
    def load(batch: Array) -> Array:
        return np.stack([scale.decode(files[index], size) for index in batch])

    scale.check()
    rows, threads = min(chunk_rows((3, *size)), 256), min(os.cpu_count() or 1, 16)
    batches = [indices[start : start + rows] for start in range(0, len(indices), rows)]
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(batches), threads):
            yield from pool.map(load, batches[start : start + threads])


def _source(layout: Layout, size: int | None, left_out: Mapping[str, str], wanted: int | None = None) -> Source:
    labels, files = {}, {}
    for split in layout.splits:
        examples = layout.examples(split)
        labels[split] = np.array([name for name, _ in examples])
        files[split] = [path for _, path in examples]
    scale = Scale([path for paths in files.values() for path in paths])
    sides = (size, size) if size else _natural_size(files["train"], wanted)
    values = "values as stored" if scale.as_stored else "0 to 255"
    return Source(
        (3, *sides),
        {split: Part(labels[split], functools.partial(_read, files[split], sides, scale)) for split in files},
        preprocessing={"image": f"RGB, {values}, scaled to cover and centre-cropped"},
        left_out={**layout.left_out, **left_out},
        notes=[*layout.notes, *scale.notes],
    )


def from_folders(paths: Mapping[str, Path], size: int | None) -> Source:
    """`paths` has the folder that holds each split's class folders."""
    folders = {}
    left_out: dict[str, str] = {}
    for split, path in paths.items():
        folders[split], unused = scan(path)
        left_out |= {f"{path.name}/{place}": reason for place, reason in unused.items()}
    return _source(known_layout(folders), size, left_out)


def image_folder(
    path: Path,
    size: int | None = None,
    ignore: Sequence[str] = (),
    train_split: str | None = None,
    val_split: str | None = None,
    test_split: str | None = None,
    picture_side: int | None = None,
) -> Source:
    top, left_out = scan(path, ignore)
    layout = find_layout(top, {"train": train_split, "val": val_split, "test": test_split})
    return _source(layout, size, left_out, picture_side)


def size_option(default: int | None) -> Option:
    return Option(int, default, "scale and crop images to a square with this side", low=4, high=1024)


ENTRY = DatasetEntry(
    image_folder,
    "your images: class folders, either bare or inside train, val and test folders",
    {
        "path": PATH,
        "size": size_option(None),
        "ignore": Option(str, [], "folders and files to leave out, by name, path or pattern", length=(0, 1000)),
        **SPLIT_OPTIONS,
        **SUBSET_OPTIONS,
    },
    takes=("picture_side",),
)

"""A few rows, pictures or lines of a data set, so that people can see that it is the one that they mean."""

import base64
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel

from actune.errors import DataError, UnknownColumn
from actune.options import at
from workers.datasets import DATASETS
from workers.datasets.arrays import ARRAY_OPTIONS, npz
from workers.datasets.folder_layout import find_layout
from workers.datasets.folder_tree import scan
from workers.datasets.location import Location
from workers.datasets.packed import unpacked
from workers.datasets.pictures import Depth, deep_rgb, eight_bit_rgb, header_of, read_picture
from workers.datasets.source import Array
from workers.datasets.splits import SPLITS

_ROWS, _COLUMNS, _CELL, _PICTURES, _CHARACTERS = 5, 50, 80, 12, 600
_SMALL_SIDE, _LARGE_SIDE = 96, 256

Settings = Mapping[str, Any]


class Picture(BaseModel):
    label: str
    png: str  # in base64


class Sample(BaseModel):
    """Rows under their columns, or pictures, or the start of a text."""

    columns: list[str] = []
    rows: list[list[str]] = []
    pictures: list[Picture] = []
    text: str | None = None


def _picture(label: str, values: Array, longest: int) -> Picture:
    """From (H, W, 1 or 3). Values that are not bytes are stretched from black to white."""
    if values.dtype != np.uint8:
        values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
        values = np.rint((values - values.min()) / (np.ptp(values) or 1) * 255).astype(np.uint8)
    image, file = Image.fromarray(values[..., 0] if values.shape[2] != 3 else values), io.BytesIO()
    image.thumbnail((longest, longest))
    image.save(file, "PNG")
    return Picture(label=label, png=base64.b64encode(file.getvalue()).decode())


def _table(path: Path, settings: Settings) -> Sample:
    from workers.datasets.table_files import open_table  # it loads pandas

    target, reading = np.ravel(settings["target"]).tolist()[0], (settings["header"], settings["encoding"])
    try:
        table = open_table(path, target, *reading)
    except UnknownColumn as error:  # the rows are what helps to choose the target
        table = open_table(path, error.choices[0], *reading)
    places = range(min(len(table.names), _COLUMNS))
    chunk = next(table.chunks(places), None)
    columns = [chunk.columns[place][:_ROWS].to_pylist() for place in places] if chunk else []
    rows = [[(cell or "")[:_CELL] for cell in row] for row in zip(*columns, strict=True)]
    return Sample(columns=table.names[:_COLUMNS], rows=rows)


def _arrays(path: Path, settings: Settings) -> Sample:
    source = npz(path, **{name: settings[name] for name in ARRAY_OPTIONS})
    part, is_picture = source.parts["train"], len(source.shape) == 3
    count = min(len(part.labels), _PICTURES if is_picture else _ROWS)
    examples = next(filter(len, part.read(np.arange(count))))
    labels = [" ".join(map(str, np.ravel(label)[:_COLUMNS]))[:_CELL] for label in part.labels[:count]]
    pairs = list(zip(labels, examples, strict=False))
    if is_picture:
        return Sample(pictures=[_picture(label, example, _SMALL_SIDE) for label, example in pairs])
    rows = [[label, *(f"{value:.4g}" for value in example.ravel()[:_COLUMNS])] for label, example in pairs]
    return Sample(columns=["target", *(f"x{place}" for place in range(len(rows[0]) - 1))], rows=rows)


def _square(file: str) -> Array:
    header, size = header_of(file), (_SMALL_SIDE, _SMALL_SIDE)
    return eight_bit_rgb(file, header, size) if header.depth is Depth.EIGHT else deep_rgb(file, size)


def _class_folders(path: Path, settings: Settings) -> Sample:
    top, _ = scan(path, settings["ignore"])
    classes = find_layout(top, {split: settings[f"{split}_split"] for split in SPLITS}).splits["train"][:_PICTURES]
    chosen = [(name, file) for name, folder in classes for file in folder.images[: _PICTURES // len(classes)]]
    return Sample(pictures=[_picture(name, _square(file), _SMALL_SIDE) for name, file in chosen])


def _pixels(path: Path, _: Settings) -> Sample:
    return Sample(pictures=[_picture(path.name, np.rint(read_picture(path) * 255).astype(np.uint8), _LARGE_SIDE)])


def _text(path: Path, settings: Settings) -> Sample:
    with unpacked(path) as stream, io.TextIOWrapper(stream, settings["encoding"]) as file:
        return Sample(text=file.read(_CHARACTERS).removeprefix("\ufeff"))


_SAMPLERS: dict[str, Callable[[Path, Settings], Sample]] = {
    "table": _table,
    "npz": _arrays,
    "image_folder": _class_folders,
    "pixels": _pixels,
    "text": _text,
}


def sample(dataset: Mapping[str, Any]) -> Sample:
    """Of a study's `dataset`. It is empty for data that is not a file or folder of the user's."""
    if str(dataset["name"]) not in _SAMPLERS:
        return Sample()
    with at("dataset"):
        settings = DATASETS.complete(dataset)
    location = Location.of(settings["path"], confined=True)
    try:
        location.signature()  # it refuses links that lead outside
        return _SAMPLERS[settings["name"]](location.path, settings)
    except DataError:
        raise
    except Exception as error:  # validating a study names the cause; this only shows what is sound
        raise DataError(f"{location.path.name} cannot be read as `{settings['name']}`") from error

"""Tells from a file's name, or a folder's files, which kind of data set it most likely is."""

import itertools
import re
from pathlib import Path

from workers.datasets.folder_tree import PICTURE_SUFFIXES
from workers.datasets.location import files_below
from workers.datasets.packed import is_packed

_KINDS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".data", ".parquet", ".pq"), "table"),
    **dict.fromkeys((".txt", ".text"), "text"),
    **dict.fromkeys(PICTURE_SUFFIXES, "pixels"),
    ".npz": "npz",
}
_PART = re.compile(r"part[-._]\d")  # of a table, as Spark and Dask name them
_MOST_SEEN = 200  # files of a folder, which may hold millions
_MOST_OFFERED = 20
_FEWEST_PICTURES = 4

Reading = tuple[str, Path]  # a data set's name in the catalog, and its `path`


def _kind(file: Path) -> str | None:
    plain = Path(file.stem) if is_packed(file) else file
    return _KINDS.get(plain.suffix.lower())


def _in_folder(folder: Path, root: Path) -> list[Reading]:
    files = [Path(entry) for entry in itertools.islice(files_below(folder, root), _MOST_SEEN)]
    known = [(kind, file) for file in files if (kind := _kind(file))]
    if sum(kind == "pixels" for kind, _ in known) >= _FEWEST_PICTURES:
        return [("image_folder", folder)]
    if parts := [file for _, file in known if _PART.match(file.name)]:
        return [("table", next(parent for parent in parts[0].parents if "=" not in parent.name or parent == folder))]
    # A text or a picture beside a table is most likely about it.
    known.sort(key=lambda reading: (reading[0] not in ("table", "npz"), -reading[1].stat().st_size))
    return known[:_MOST_OFFERED] or [("table", files[0] if len(files) == 1 else folder)]


def readings(path: Path, root: Path) -> list[Reading]:
    """The likeliest first. What is not recognised is taken for a table, whose reader says what is wrong with it."""
    return _in_folder(path, root) if path.is_dir() else [(_kind(path) or "table", path)]

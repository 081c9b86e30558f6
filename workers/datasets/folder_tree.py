"""The image files below a folder, listed once."""

import functools
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from actune.errors import DataError
from actune.options import show
from workers.datasets.source import is_hidden

# Those that cannot be decoded are listed too, so that they are an error rather than left out.
PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".pbm", ".avif", ".heic", ".heif", ".jxl", ".jp2", ".dng", ".cr2", ".nef", ".dcm"),
)
_DEEPEST = 32
_MOST_LISTED = 3


@dataclass(frozen=True, eq=False)
class Folder:
    name: str
    place: str  # its path from the top folder, for messages
    own_images: list[str]
    children: list["Folder"]  # only those with an image somewhere below

    @functools.cached_property
    def images(self) -> list[str]:
        return self.own_images + [image for child in self.children for image in child.images]

    def descendants(self) -> Iterator["Folder"]:
        for child in self.children:
            yield child
            yield from child.descendants()


def readable(name: str) -> str:
    # macOS spells accents in another normal form.
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def summarised(places: Sequence[str], reason: str) -> dict[str, str]:
    """Entries for `Source.left_out`: one for each place, or one for all if there are many."""
    if len(places) <= _MOST_LISTED:
        return dict.fromkeys(places, reason)
    return {f"{places[0]} and {len(places) - 1} more": reason}


class _Scan:
    def __init__(self, ignore: Sequence[str]) -> None:
        self.ignored: dict[str, list[str]] = {pattern: [] for pattern in ignore}
        self.other_files: dict[str, list[str]] = {}  # by suffix
        self.empty: list[str] = []

    def _ignores(self, name: str, place: str) -> bool:
        matched = False
        for pattern, places in self.ignored.items():
            wanted = readable(pattern).replace("\\", "/").rstrip("/")
            if wanted in (name, place) or fnmatchcase(name, wanted) or fnmatchcase(place, wanted):
                places.append(place)
                matched = True
        return matched

    def folder(self, path: str, name: str, prefix: str) -> Folder:
        if prefix.count("/") > _DEEPEST:
            raise DataError(f"folders nest more than {_DEEPEST} deep at {name}: is there a link in a loop?")
        images, children = [], []
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if is_hidden(entry.name):
                continue
            entry_name = readable(entry.name)
            place = prefix + entry_name
            if self._ignores(entry_name, place):
                continue
            if entry.is_dir():
                child = self.folder(entry.path, entry_name, f"{place}/")
                if child.own_images or child.children:
                    children.append(child)
                else:
                    self.empty.append(place)
            elif entry_name.lower().endswith(PICTURE_SUFFIXES):
                images.append(entry.path)
            else:
                self.other_files.setdefault(Path(entry_name).suffix.lower(), []).append(place)
        return Folder(name, prefix.rstrip("/") or name, images, children)


def scan(path: Path, ignore: Sequence[str] = ()) -> tuple[Folder, dict[str, str]]:
    """The folder's tree, and what was left out of it with the reason."""
    if not path.is_dir():
        raise DataError(f"{path.name} is a file, but `path` must be a folder of class folders: unpack any archive")
    found = _Scan(ignore)
    top = found.folder(str(path), readable(path.name), "")
    left_out = summarised(found.empty, "holds no images")
    for pattern, places in found.ignored.items():
        if not places:
            raise DataError(f"`ignore` has {show(pattern)}, which matches no folder or file in {top.name}")
        left_out |= summarised(places, "listed in `ignore`")
    for places in found.other_files.values():
        left_out |= summarised(places, "not an image file")
    return top, left_out

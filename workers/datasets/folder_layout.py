"""Which folders are splits and which are classes."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from actune.errors import DataError
from actune.options import show
from workers.datasets.folder_tree import Folder, readable, summarised
from workers.datasets.split_names import FILLERS, assign_splits, split_name, words

_NO_SPLITS = 'if the folders at the top are the classes, set `train_split: "."`'
_UNLABELLED = {"pred", "predict", "prediction", "predictions", "inference", "unlabeled", "unlabelled", "unknown"}
_BATCH = re.compile(r"(batch|part|day|session|run|plate|scan|patient|subject|cam|camera)[\W_]*\d+|(19|20)\d\d[\d_-]*")
_COPY = re.compile(r"(.+?)(?:[ _-]+copy(?: \(?\d+\)?)?| \(\d+\))")

Classes = list[tuple[str, Folder]]  # each class's name and folder


@dataclass
class Layout:
    splits: dict[str, Classes] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def examples(self, split: str) -> list[tuple[str, str]]:
        """Each image's class and path, in an order that is the same on every system."""
        found = [(name, image) for name, folder in self.splits[split] for image in folder.images]
        return sorted(found, key=lambda pair: (pair[0], unicodedata.normalize("NFC", pair[1]).casefold()))


def _spelling(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name.casefold()).strip()


def _names(folder: Folder) -> set[str]:
    return {_spelling(child.name) for child in folder.children}


def _is_plain_split(folder: Folder) -> bool:
    reading = split_name(folder.name)
    return reading is not None and not reading.qualifier


def _unwrapped(folder: Folder, classes: Collection[str] = ()) -> Folder:
    """Archives often unpack into a folder that holds only another folder."""
    while not folder.own_images and len(folder.children) == 1:
        (inner,) = folder.children
        if not inner.children or _spelling(inner.name) in classes:
            break
        folder = inner
    return folder


def _is_unlabelled(folder: Folder) -> bool:
    """Whether its images are loose, or all in one folder with a name such as `images` or `unknown`."""
    folder = _unwrapped(folder)
    if len(folder.children) != 1:
        return not folder.children
    inner = folder.children[0]
    generic = set(words(inner.name)) <= {*FILLERS, *_UNLABELLED}
    return generic or inner.name == folder.name or _is_plain_split(inner)


def _refuse_copies(parent: Folder) -> None:
    classes = {_spelling(folder.name): folder for folder in parent.children}
    for folder in parent.children:
        way_out = f"add {show(folder.place)} to `ignore`"
        copy = _COPY.fullmatch(_spelling(folder.name))
        if copy and copy[1] in classes:
            raise DataError(f"{show(folder.place)} looks like a copy of a class folder: {way_out}, or rename it")
        for inner in folder.descendants():
            twin = classes.get(_spelling(inner.name))
            # Numbered classes may hold numbered subfolders.
            if twin is None or (inner.name.isdigit() and folder.name.isdigit()):
                continue
            if twin is not folder:
                raise DataError(
                    f"{show(folder.place)} would be a class, but it holds a second {show(twin.name)} folder: "
                    f"{way_out}, or set `path` to the copy that you mean"
                )
            if {Path(image).name for image in inner.own_images} & {Path(image).name for image in folder.own_images}:
                raise DataError(f"{show(inner.place)} repeats the files of the folder above it: add it to `ignore`")


def _classes(parent: Folder) -> Classes:
    if not parent.children:
        raise DataError(f"{parent.place} has no class folders with images in them: give each class its own folder")
    if parent.own_images:
        image = f"{parent.place}/{readable(Path(parent.own_images[0]).name)}"
        raise DataError(f"the image {image} is in no class folder: move it into one, or add its name to `ignore`")
    _refuse_copies(parent)
    return [(folder.name, folder) for folder in parent.children]


def _refuse_twins(classes: Classes) -> None:
    seen: dict[str, str] = {}
    for name, _ in classes:
        first = seen.setdefault(_spelling(name), name)
        # Letters and short codes, such as `A` and `a`, do differ by their case.
        if first != name and len(name) > 2:
            raise DataError(
                f"the class folders {show(first)} and {show(name)} differ only in case or spacing: "
                "merge them, rename one, or add one to `ignore`"
            )


def _match_classes(layout: Layout) -> None:
    """Spell each class as the training split does."""
    _refuse_twins(layout.splits["train"])
    known = {name for name, _ in layout.splits["train"]}
    spellings = Counter(map(_spelling, known))
    spelled = {_spelling(name): name for name in known if spellings[_spelling(name)] == 1}
    respelled = []
    for split, classes in layout.splits.items():
        for index, (name, folder) in enumerate(classes):
            if name in known:
                continue
            if _spelling(name) not in spelled:
                raise DataError(
                    f"class {show(name)} is in the {split} split, but not in training: "
                    f"rename {show(folder.place)}, or add it to `ignore`"
                )
            classes[index] = spelled[_spelling(name)], folder
            respelled.append(folder.place)
    if respelled:
        layout.notes.append(
            f"Folders such as {show(respelled[0])} were matched to the training classes, ignoring case and spacing."
        )


def _finished(layout: Layout) -> Layout:
    _match_classes(layout)
    nested = [inner for classes in layout.splits.values() for _, folder in classes for inner in folder.children]
    if nested:
        layout.notes.append(f"Images in subfolders, such as {show(nested[0].place)}, belong to the class above them.")
    return layout


def _looks_like_split(folder: Folder) -> bool:
    """A name alone does not make a split: `train` may be a class beside `car`, and then it holds the images itself."""
    return _is_plain_split(folder) and len(folder.own_images) * 2 < len(folder.images)


def _has_splits(top: Folder) -> bool:
    if any(map(_looks_like_split, top.children)):
        return True
    named = [(reading, folder) for folder in top.children if (reading := split_name(folder.name))]
    training = [(reading, folder) for reading, folder in named if reading.kind == "train"]
    others = [(reading, folder) for reading, folder in named if reading.kind != "train"]
    paired = set()
    for (first, train), (second, other) in itertools.product(training, others):
        if len(_names(_unwrapped(train)) & _names(_unwrapped(other))) > 1:
            return True
        if first.qualifier == second.qualifier:
            if train.children:
                return True
            paired |= {train, other}
    if len(paired) * 2 > len(top.children):
        first_two = " and ".join(sorted(show(folder.place) for folder in paired)[:2])
        raise DataError(
            f"{first_two} look like splits, but have no class folders: give each class a folder or, {_NO_SPLITS}"
        )
    return False


def _split_folders(top: Folder, settings: Mapping[str, str | None]) -> Layout:
    folders = {folder.name: folder for folder in top.children}
    labelled = [name for name, folder in folders.items() if name in settings.values() or not _is_unlabelled(folder)]
    names, notes = assign_splits(labelled, settings)
    if "train" not in names:
        raise DataError(
            f"{top.place} has no train folder with class folders in it, only {show(list(folders))}: "
            f"name it in `train_split` or, {_NO_SPLITS}"
        )
    layout = Layout(notes=notes)
    train = _unwrapped(folders[names["train"]])
    known = _names(train)
    for split, name in names.items():
        layout.splits[split] = _classes(train if split == "train" else _unwrapped(folders[name], known))
    for name, folder in folders.items():
        if name not in names.values():
            layout.left_out[folder.place] = _why_unused(
                folder, known, surely_splits=len(names) > 1, train=folders[names["train"]]
            )
    loose = [readable(Path(image).name) for image in top.own_images]
    layout.left_out |= summarised(loose, "in no split's folder")
    return layout


def _why_unused(folder: Folder, classes: set[str], surely_splits: bool, train: Folder) -> str:
    """The reason to leave out a folder beside the splits. It is an error if it may have been meant for use."""
    if _names(_unwrapped(folder, classes)) & classes:
        raise DataError(
            f"{show(folder.place)} has class folders, but its name does not say which split it is: "
            "name it in `val_split` or `test_split`, or add it to `ignore`"
        )
    if _is_unlabelled(folder) and (_is_plain_split(folder) or _UNLABELLED & set(words(folder.name))):
        return "its images are in no class folders, so they have no labels"
    if surely_splits:
        return "not one of the splits"
    if _spelling(folder.name) in classes:
        raise DataError(
            f"{show(train.place)} would be a class, but it holds a second {show(folder.name)} folder: "
            "add it to `ignore`, or set `path` to the copy that you mean"
        )
    raise DataError(
        f"{show(folder.place)} is no split, but lies beside {show(train.place)}, which looks like one: "
        f"add it to `ignore` or, {_NO_SPLITS}"
    )


def _splits_inside_classes(classes: Classes) -> Layout:
    """For `cats/train`, `cats/test`, `dogs/train` and so on."""
    layout = Layout()
    for name, folder in classes:
        inner = {child.name: child for child in folder.children}
        names, notes = assign_splits(inner, {})
        layout.notes += [note for note in notes if note not in layout.notes]
        if folder.own_images or "train" not in names or len(names) < len(inner):
            raise DataError(
                f"class folders hold their own splits, but {show(folder.place)} has no train folder, or has images "
                f"outside its splits: move them, add them to `ignore` or, {_NO_SPLITS}"
            )
        for split, child in names.items():
            layout.splits.setdefault(split, []).append((name, inner[child]))
    return layout


def _refuse_two_levels(top: Folder) -> None:
    """Folders with the same subfolders may be splits or batches with their classes, or classes with their batches."""
    if len(top.children) < 2 or any(folder.own_images for folder in top.children):
        return
    inner = [_names(_unwrapped(folder)) for folder in top.children]
    shared = sorted(name for name in set.intersection(*inner) if not _BATCH.fullmatch(name))
    if len(shared) > 1:
        outer = [folder.name for folder in top.children]
        raise DataError(
            f"each of {show(outer)} holds {show(shared)}, so either could be the classes: name the splits in "
            f"`train_split`, `val_split` and `test_split`, add what is not wanted to `ignore` or, {_NO_SPLITS}"
        )


def _class_folders(top: Folder) -> Layout:
    classes = _classes(top)
    inner_splits = [
        {reading.kind for child in folder.children if _is_plain_split(child) and (reading := split_name(child.name))}
        for folder in top.children
    ]
    if any("train" in kinds and len(kinds) > 1 for kinds in inner_splits):
        return _splits_inside_classes(classes)
    _refuse_two_levels(top)
    named = [name for name, folder in classes if _is_plain_split(folder)]
    notes = [f"{show(name)} was taken for a class, not a split, as it holds the images itself." for name in named]
    return Layout({"train": classes}, notes=notes)


def known_layout(folders: Mapping[str, Folder]) -> Layout:
    """For folders that are known to hold each split's class folders."""
    return _finished(Layout({split: _classes(folder) for split, folder in folders.items()}))


def find_layout(top: Folder, settings: Mapping[str, str | None]) -> Layout:
    """`settings` has the folder that the study names for each split, or None."""
    named = {name for name in settings.values() if name is not None}
    if "." in named:
        if [split for split, name in settings.items() if name is not None] != ["train"]:
            raise DataError('"." can only be `train_split`, and then there is no `val_split` or `test_split`')
        return known_layout({"train": _unwrapped(top)})
    inner = _unwrapped(top, classes=set(map(_spelling, named)))
    layout = _split_folders(inner, settings) if named or _has_splits(inner) else _class_folders(inner)
    if inner is not top:
        layout.notes.insert(0, f"All the images are in {show(inner.place)}, which was taken for the data set.")
    return _finished(layout)

"""Which split a folder's or an array's name stands for."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from actune.errors import DataError
from actune.options import Option, show, unknown

# `eval` and `holdout` are either validation or test, depending on what is beside them.
_KINDS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "devel", "development"), "val"),
    **dict.fromkeys(("test", "testing", "tests", "tst"), "test"),
    **dict.fromkeys(("eval", "evaluation"), "eval"),
    **dict.fromkeys(("holdout", "heldout"), "holdout"),
}
FILLERS = (
    *("set", "sets", "data", "dataset", "split", "folder", "dir", "files"),
    *("images", "image", "imgs", "img", "pics", "pictures", "photos", "samples", "examples"),
)
_AFFIX = "|".join((*FILLERS, "x", "y", "labels", "label"))
_RUN_TOGETHER = re.compile(f"({_AFFIX})?({'|'.join(_KINDS)})({_AFFIX})?")
_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)")

SPLIT_OPTIONS = {
    "train_split": Option(str, None, "the training split's name, where it is not recognised"),
    "val_split": Option(str, None, "the validation split's name, where it is not recognised"),
    "test_split": Option(str, None, "the test split's name, where it is not recognised"),
}


class SplitName(NamedTuple):
    kind: str  # train, val, test, eval or holdout
    qualifier: tuple[str, ...]  # the other words: `seg` in `seg_train`, but also `tube` in `test_tube`


def words(name: str) -> list[str]:
    """`Train Data`, `trainData` and `traindata` all give train and data."""
    joined = re.sub(r"(?i)(hold|held)[\W_]?out", lambda match: match[1] + "out", name)
    found: list[str] = []
    for word in filter(None, _BOUNDARY.split(joined)):
        match = _RUN_TOGETHER.fullmatch(word.lower())
        found += filter(None, match.groups()) if match else [word.lower()]
    return found


def split_name(name: str) -> SplitName | None:
    """None unless the name has exactly one word for a split."""
    meaningful = [word for word in words(name) if word not in (*FILLERS, "final") and not word.isdigit()]
    kinds = [_KINDS[word] for word in meaningful if word in _KINDS]
    if len(kinds) != 1:
        return None
    return SplitName(kinds[0], tuple(word for word in meaningful if word not in _KINDS))


def _chosen(names: Collection[str], settings: Mapping[str, str | None]) -> dict[str, str]:
    chosen: dict[str, str] = {}
    for split, wanted in settings.items():
        if wanted is None:
            continue
        matches = [name for name in names if name == wanted] or [name for name in names if words(name) == words(wanted)]
        if not matches:
            raise DataError(f"`{split}_split`: {unknown('split', wanted, names)}")
        if matches[0] in chosen.values():
            raise DataError(f"{show(wanted)} is given for two splits: name it in only one setting")
        chosen[split] = matches[0]
    return chosen


def _open_split(name: str, kind: str, taken: Collection[str]) -> str:
    """The split that `eval` or `holdout` stands for."""
    free = [split for split in ("test", "val") if split not in taken]
    if not free:
        raise DataError(f"{show(name)} is a split beside the validation and test splits: add one of them to `ignore`")
    if len(free) == 2 and kind == "eval":
        raise DataError(f"{show(name)} could be the validation or the test split: set `val_split` or `test_split`")
    return free[0]


def assign_splits(names: Collection[str], settings: Mapping[str, str | None]) -> tuple[dict[str, str], list[str]]:
    """Each split's name, and notes on what was guessed. Names that stand for no split are left to the caller."""
    found = _chosen(names, settings)
    read = {name: reading for name in names if name not in found.values() and (reading := split_name(name))}
    for_training = [reading.qualifier for reading in read.values() if reading.kind == "train"]
    # `seg_test` is a split beside `seg_train`, but `test_tube` is none beside `train`.
    qualifiers = {(), min(for_training, key=len, default=())}
    notes = []
    for kind in ("train", "val", "test", "holdout", "eval"):
        for name, reading in read.items():
            if reading.kind != kind or reading.qualifier not in qualifiers:
                continue
            split: str = kind
            if kind in ("holdout", "eval"):
                split = _open_split(name, kind, found)
                notes.append(
                    f"{show(name)} was taken for the {split} split. To change that, set `val_split` or `test_split`."
                )
            if split in found:
                raise DataError(f"both {found[split]} and {name} could be the {split} split: add one to `ignore`")
            found[split] = name
    return {split: found[split] for split in ("train", "val", "test") if split in found}, notes

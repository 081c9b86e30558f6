"""Which arrays are the examples and the labels of which split."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from actune.errors import DataError
from actune.options import show, unknown
from workers.datasets.split_names import FILLERS, assign_splits, split_name, words

Shapes = Mapping[str, tuple[int, ...]]

# The second list of each role is used only if no array is named from the first.
_ROLES = {
    "x": (
        ("x", "images", "data", "features"),
        ("xs", "image", "imgs", "img", "inputs", "input", "signals", "signal", "samples"),
    ),
    "y": (("y", "labels", "target", "targets"), ("ys", "label", "outputs", "output")),
}
_SETTINGS = {"x": "inputs", "y": "target"}
_SHORT = {"tr": "train", "va": "val", "te": "test"}  # as in Xtr and y_te


@dataclass
class Pairs:
    splits: dict[str, tuple[str, str]] = field(default_factory=dict)  # the keys of the examples and the labels
    ids: dict[str, str] = field(default_factory=dict)  # by split, the key of its examples' groups
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _words(key: str) -> list[str]:
    if key[:1].lower() in ("x", "y") and key[1:].lower() in _SHORT:
        key = f"{key[0]}_{key[1:]}"
    return [_SHORT.get(word, word) for word in words(key)]


def _group(key: str, role_name: str) -> str | None:
    """What the key says besides its role, such as `test` for `x_test`. None if it has another role."""
    rest = _words(key)
    for word in _words(role_name):
        if word not in rest:
            return None
        rest.remove(word)
    return "_".join(word for word in rest if word not in FILLERS)


def _with_role(keys: Collection[str], role_names: Collection[str]) -> dict[str, list[str]]:
    """The keys that have one of these role names, by group."""
    found: dict[str, list[str]] = {}
    for key in keys:
        groups = [group for name in role_names if (group := _group(key, name)) is not None]
        if groups:
            found.setdefault(min(groups, key=len), []).append(key)
    return found


def _candidates(keys: Collection[str], role: str, given: str | None) -> dict[str, list[str]]:
    if given is not None:
        return _with_role(keys, [given])
    usual, other = _ROLES[role]
    return _with_role(keys, other) | _with_role(keys, usual)


def _only(keys: list[str], role: str, split: str) -> str:
    # `image_labels` may lie beside `labels`: the shorter name is the role itself.
    fewest = min(len(_words(key)) for key in keys)
    first, *others = [key for key in keys if len(_words(key)) == fewest]
    if others:
        raise DataError(
            f"both `{first}` and `{others[0]}` could be the {split} split's {role}: "
            f"set `{_SETTINGS[role]}`, or add one to `ignore`"
        )
    return first


def _align(xs: dict[str, list[str]], ys: dict[str, list[str]]) -> None:
    """Rename groups so that `x_val` meets `y_valid`. Arrays that name no split are for training."""
    for found in (xs, ys):
        if "" in found and "train" not in found:
            found["train"] = found.pop("")
    for group in [group for group in xs if group not in ys]:
        reading = split_name(group)
        alike = [other for other in ys if other not in xs and reading and split_name(other) == reading]
        if alike:
            ys[group] = ys.pop(alike[0])


def _not_found(keys: Collection[str]) -> DataError:
    return DataError(
        f"expected arrays x and y, or x_train, y_train, x_test and so on, but found {sorted(keys)[:12]}: "
        "rename them, or set `inputs` and `target`, and `train_split` for a split with another name"
    )


def _account_for_the_rest(pairs: Pairs, shapes: Shapes, xs: dict[str, list[str]], ys: dict[str, list[str]]) -> None:
    """List every array that is not used, and refuse those that look like a further split."""
    used = {key for pair in pairs.splits.values() for key in pair} | set(pairs.ids.values())
    example = shapes[pairs.splits["train"][0]][1:]
    reasons = {}
    for group in sorted(xs.keys() | ys.keys()):
        if used & {*xs.get(group, ()), *ys.get(group, ())}:
            continue
        reading = split_name(group)
        is_split = reading is not None and not reading.qualifier
        x, y = xs.get(group, [""])[0], ys.get(group, [""])[0]
        if x and y and (is_split or (shapes[x] and shapes[x][1:] == example and shapes[x][:1] == shapes[y][:1])):
            raise DataError(
                f"`{x}` and `{y}` look like a split, but their names do not say which: "
                f"set `val_split` or `test_split` to {show(group)}, or add them to `ignore`"
            )
        if is_split and y:
            raise DataError(f"`{y}` has labels for a split, but no array has its examples: add it to `ignore`")
        if is_split:
            reasons[x] = "examples with no labels"
    for key in shapes:
        if key not in used:
            pairs.left_out[key] = reasons.get(key, "not the examples or the labels of a split")


def _id_keys(keys: Collection[str], name: str, xs: dict[str, list[str]], splits: Mapping[str, str]) -> dict[str, str]:
    """For each of the `splits`, the array that says which patient, say, each example is from."""
    found = _with_role(keys, [name])
    if not found:
        raise DataError(f"`group`: {unknown('array', name, keys)}")
    _align(dict(xs), found)
    for split, own_name in splits.items():
        if own_name not in found:
            raise DataError(f"`group` needs an array of ids for each split, but there is no `{name}_{split}`")
    return {split: min(found[own_name], key=len) for split, own_name in splits.items()}


def find_pairs(
    shapes: Shapes, inputs: str | None, target: str | None, group: str | None, settings: Mapping[str, str | None]
) -> Pairs:
    """`settings` has the name that the study gives for each split, or None."""
    named_inputs = {key for keys in _with_role(shapes, [inputs] if inputs else []).values() for key in keys}
    ys = _candidates([key for key in shapes if key not in named_inputs], "y", target)
    labels = {key for keys in ys.values() for key in keys}
    xs = _candidates([key for key in shapes if key not in labels], "x", inputs)
    if all(group in found for group in ("", "train") for found in (xs, ys)):
        raise DataError(
            f"both `{xs[''][0]}` and `{xs['train'][0]}` could be the train split's x: add one pair to `ignore`"
        )
    _align(xs, ys)
    groups = [name for name in xs if name in ys]
    wanted = {split: name and (_group(name, "") or name) for split, name in settings.items()}
    names, notes = assign_splits(groups, wanted)
    if "train" not in names:
        raise _not_found(shapes)
    splits = {split: (_only(xs[name], "x", split), _only(ys[name], "y", split)) for split, name in names.items()}
    taken = {key for pair in splits.values() for key in pair}
    ids = _id_keys([key for key in shapes if key not in taken], group, xs, names) if group else {}
    pairs = Pairs(splits, ids, notes=notes)
    _account_for_the_rest(pairs, shapes, xs, ys)
    return pairs

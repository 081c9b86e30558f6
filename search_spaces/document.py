"""Reads a study file or request body into plain data, within limits."""

import json
import math
from collections.abc import Iterable
from typing import Any

import yaml

from actune.errors import SettingError
from actune.options import show

MOST_BYTES = 256 * 1024
MOST_DEPTH = 16
MOST_VALUES = 20_000  # with aliases expanded

_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _mapping(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping: dict[Any, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise SettingError(f"the key {show(key)} is given twice")
        mapping[key] = value
    return mapping


class _Loader(_Base):  # type: ignore[misc]
    """Without YAML 1.1's surprises: `010` is ten, and dates, `no` and `1:30` stay text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        _mapping((key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<")
        return super().construct_mapping(node, deep)

    def construct_int(self, node: yaml.ScalarNode) -> Any:
        digits = node.value.replace("_", "")
        return int(digits) if digits.lstrip("+-").isdigit() else node.value

    def construct_bool(self, node: yaml.ScalarNode) -> Any:
        return {"true": True, "false": False}.get(node.value.lower(), node.value)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_int)
_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.construct_bool)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)


def _check_events(text: str) -> None:
    """Measure the document before building it: aliases can make it exponentially larger than its text."""
    sizes: dict[str, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor or ""] = total - start
        if isinstance(event, yaml.NodeEvent):
            total += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        _within_limits(len(open_nodes), total)


def _within_limits(depth: int, values: int) -> None:
    if depth > MOST_DEPTH:
        raise SettingError(f"the study nests more than {MOST_DEPTH} levels deep")
    if values > MOST_VALUES:
        raise SettingError(f"the study has more than {MOST_VALUES:,} values, counting what aliases repeat")


def _plain(document: Any) -> Any:
    """Refuse what JSON, or a database's text, cannot hold."""
    count = 0

    def visit(value: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        _within_limits(depth, count)
        if isinstance(value, dict):
            return {visit(str(key), depth): visit(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item, depth + 1) for item in value]
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)  # its field then says what it needs instead
        if isinstance(value, str) and ("\0" in value or value.encode(errors="replace").decode() != value):
            raise SettingError(f"the text {show(value)} has a NUL or an unpaired surrogate")
        if not isinstance(value, str | int | float | None):
            raise SettingError(f"a study holds only text, numbers, lists and mappings, got {show(value)}")
        return value

    return visit(document, 0)


def parse_value(text: str) -> Any:
    try:
        try:
            return _plain(json.loads(text, object_pairs_hook=_mapping))  # YAML refuses some JSON, such as tabs
        except (json.JSONDecodeError, RecursionError):
            _check_events(text)
            return _plain(yaml.load(text, _Loader))
    except SettingError:
        raise
    except (yaml.YAMLError, ValueError, KeyError, RecursionError) as error:
        cause = " ".join(str(error).replace('"<unicode string>", ', "").split())[:400]
        if mark := getattr(error, "problem_mark", None):  # quoted, a tab or a no-break space shows
            near = text.splitlines()[max(0, mark.line - 1) : mark.line + 1]
            cause += f", near {show(near)}" if near else ""
        raise SettingError(f"not valid YAML or JSON: {cause}") from None


def parse(content: bytes) -> dict[str, Any]:
    if len(content) > MOST_BYTES:
        raise SettingError(f"a study may be at most {MOST_BYTES // 1024} KiB")
    try:
        document = parse_value(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SettingError(f"the study is not UTF-8 text (byte {error.start}): save it as UTF-8") from None
    if not isinstance(document, dict):
        raise SettingError(f"expected a mapping, such as `dataset: digits`, got {show(document)}")
    return document


def override(document: dict[str, Any], assignment: str) -> None:
    """Apply `training.epochs=5`. A bare name on the way becomes `{name: ...}`, and a number indexes a list."""
    path, equals, text = assignment.partition("=")
    if not equals or not path:
        raise SettingError(f"expected FIELD=VALUE, such as training.epochs=5, got {show(assignment)}")
    holder: Any = document
    keys = path.strip().split(".")
    for depth, name in enumerate(keys, 1):
        key: Any = name
        if isinstance(holder, list):
            if not name.isdecimal() or int(name) >= len(holder):
                raise SettingError(f"must be a position from 0 to {len(holder) - 1}, got {show(name)}", path)
            key = int(name)
        if depth == len(keys):
            holder[key] = parse_value(text)
            return
        inner = holder[key] if isinstance(holder, list) else holder.get(key)
        if not isinstance(inner, dict | list):
            inner = {"name": inner} if isinstance(inner, str) else {}
        holder[key] = holder = inner

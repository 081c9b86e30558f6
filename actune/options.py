"""Named things with checked settings: the rows of the activation, model and data set tables."""

import contextlib
import difflib
import math
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from actune.errors import SettingError

_REPR = reprlib.Repr()
_REPR.maxstring = 80
show = _REPR.repr


@contextlib.contextmanager
def at(path: str) -> Iterator[None]:
    """Put `path` in front of the field of any SettingError raised inside."""
    try:
        yield
    except SettingError as error:
        raise SettingError(error.rule, ".".join(filter(None, (path, error.field))), error.choices) from None


def unknown(what: str, name: object, known: Collection[str]) -> str:
    """Say that `name` is not one of `known`, and point to the nearest."""
    near = difflib.get_close_matches(str(name)[:80].lower(), list(known), n=1)
    if near:
        return f"unknown {what} {show(name)}: did you mean `{near[0]}`?"
    return f"unknown {what} {show(name)}: " + (
        f"use one of {', '.join(list(known)[:40])}" if known else "it takes none"
    )


@dataclass(frozen=True)
class Option:
    """One setting. A default of None means that it may be left out."""

    kind: type
    default: Any
    help: str
    low: float | None = None
    high: float | None = None
    above: float | None = None
    below: float | None = None
    choices: tuple[str, ...] = ()
    length: tuple[int, int] | None = None  # a list of this many values, each checked as above
    required: bool = False
    or_one: bool = False  # with `length`: a single value may stand in place of the list
    names: int | None = None  # a mapping of up to this many names of the user's own, each to a value as above

    def check(self, value: Any) -> Any:
        """Return `value` as plain data of this option's kind, or raise SettingError."""
        if value is None and self.default is None and not self.required:
            return None
        if self.names:
            return self._check_named(value)
        if self.length is None or (self.or_one and not isinstance(value, list | tuple)):
            return self._check_one(value)
        fewest, most = self.length
        if not isinstance(value, list | tuple) or not fewest <= len(value) <= most:
            count = f"{fewest}" if fewest == most else f"{fewest} to {most}"
            raise SettingError(f"must be a list of {count} values, got {show(value)}")
        return [self._check_one(item) for item in value]

    def _check_named(self, value: Any) -> dict[str, Any]:
        self.check_names(value)
        checked = {}
        for name, item in value.items():
            with at(name):
                checked[name] = self.of_one_name().check(item)
        return checked

    def check_names(self, value: Any) -> None:
        if not isinstance(value, Mapping) or not all(isinstance(name, str) and name for name in value):
            example = "[0, 1]" if self.length else "1"
            raise SettingError(f"must be a mapping of names, such as {{a: {example}}}, got {show(value)}")
        if len(value) > (self.names or 0):
            raise SettingError(f"may have {self.names} names at most, got {len(value)}")

    def of_one_name(self) -> "Option":
        return replace(self, names=None, required=True)

    def _check_one(self, value: Any) -> Any:
        if self.kind in (int, float):
            return self._check_number(value)
        if self.choices and value not in self.choices:
            raise SettingError(unknown("value", value, self.choices))
        if not isinstance(value, self.kind):
            wanted = "true or false" if self.kind is bool else "text"
            raise SettingError(f"must be {wanted}, got {show(value)}")
        return value

    def _check_number(self, value: Any) -> float:
        try:
            # Text is accepted because YAML 1.1 reads 1e-3 as a string.
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number) or (self.kind is int and not number.is_integer()):
            wanted = "a whole number" if self.kind is int else "a finite number"
            raise SettingError(f"must be {wanted}, got {show(value)}")
        for limit, words, holds in (
            (self.low, "at least", number.__ge__),
            (self.high, "at most", number.__le__),
            (self.above, "above", number.__gt__),
            (self.below, "below", number.__lt__),
        ):
            if limit is not None and not holds(limit):
                raise SettingError(f"must be {words} {limit}, got {show(value)}")
        return int(number) if self.kind is int else number


def find_option(options: Mapping[str, Option], name: str) -> Option:
    """One name of a mapping is a setting too, written as `parameters.a`."""
    outer, dot, _ = str(name).partition(".")
    if dot and outer in options and options[outer].names:
        return options[outer].of_one_name()
    if name not in options:
        raise SettingError(unknown("setting", name, options), str(name)[:80])
    return options[name]


def flattened(options: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` with a setting for each name of a mapping, so that each can be searched. `complete` undoes this."""
    settings: dict[str, Any] = {}
    for name, value in given.items():
        if find_option(options, name).names and value is not None:
            with at(name):
                options[name].check_names(value)
            settings |= {f"{name}.{inner}": item for inner, item in value.items()}
        else:
            settings[name] = value
    return settings


def complete(options: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """Check `given`, and fill in the defaults."""
    values = {name: option.default for name, option in options.items()}
    for name, value in flattened(options, given).items():
        option = find_option(options, name)
        with at(name):
            value = option.check(value)
        if name not in options:
            outer, _, inner = name.partition(".")
            values[outer] = {**(values[outer] or {}), inner: value}
        elif not option.names:
            values[name] = value
    for name, option in options.items():
        if option.required and name not in given:
            raise SettingError(f"is required ({option.help})", name)
    return values


@dataclass(frozen=True)
class Entry[T]:
    """A table row: a factory, and the settings that it takes by keyword."""

    factory: Callable[..., T]
    help: str
    options: Mapping[str, Option] = field(default_factory=dict)
    family: str | None = None
    # For an activation: `initialise(layer, **settings)` draws the weights of a layer next to one of its sites.
    initialise: Callable[..., None] | None = None
    resizes: bool = False  # for an activation: it is a gated unit, so the layers next to its sites change their width


Choice = str | Mapping[str, Any]  # a bare name, or {"name": ..., **settings}


class Table[T](dict[str, Entry[T]]):
    """Factories by name. `later` gives rows that are slow to list, and is called only when they may matter."""

    def __init__(
        self, what: str, rows: Mapping[str, Entry[T]], later: Callable[[], Mapping[str, Entry[T]]] = dict
    ) -> None:
        super().__init__(rows)
        self.what = what
        self._later = later

    def whole(self) -> "Table[T]":
        self.update({name: entry for name, entry in self._later().items() if name not in self})
        return self

    def find(self, name: Any) -> Entry[T]:
        if not isinstance(name, str) or (name not in self and name not in self.whole()):
            raise SettingError(unknown(self.what, name, self))
        return self[name]

    def complete(self, choice: Choice) -> dict[str, Any]:
        """`choice` as a mapping with its name and every setting."""
        given = {"name": choice} if isinstance(choice, str) else dict(choice)
        name = given.pop("name", None)
        return {"name": name, **complete(self.find(name).options, given)}

    def build(self, choice: Choice, *args: Any) -> T:
        settings = self.complete(choice)
        return self[settings.pop("name")].factory(*args, **settings)

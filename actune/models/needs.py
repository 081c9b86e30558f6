"""What a model asks of the study that trains it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from actune.errors import SettingError
from actune.options import Entry, Option, at
from actune.scaling import Scaling


@dataclass(frozen=True, kw_only=True)
class Needs:
    reading: Mapping[str, Any] = field(default_factory=dict)  # for readers that take them, such as `context`
    training: Mapping[str, Any] = field(default_factory=dict)  # defaults in place of the task's
    scaling: Scaling | None = None  # of its inputs, if it has a preprocessing of its own
    picture_side: int | None = None  # that it scales pictures to, so that a reader need not keep large ones smaller


@dataclass(frozen=True)
class ModelEntry(Entry[nn.Module]):
    """A row for a model with needs. `needs` is given its settings, of which some may be ranges."""

    needs: Callable[[Mapping[str, Any]], Needs] = lambda settings: Needs()


def context_reading(option: Option, context: Any) -> dict[str, int]:
    """What a model of text asks of the reader, if its `context` is set."""
    with at("context"):
        if isinstance(context, dict):
            raise SettingError("cannot be searched, since all arms are scored on the same windows: give one value")
        checked = option.check(context)
    return {"context": checked} if checked else {}

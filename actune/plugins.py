"""Users' own models, activations, data sets and tasks.

A plug-in is a function `register(registry)`, named by an `actune.plugins` entry point or defined in a file
that the operator names. docs/plugins.md has an example.
"""

import sys
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actune.errors import ActuneError
from actune.options import Entry, Option, Table

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class OwnTask:
    """The arguments of `Registry.task`."""

    loss: Callable[..., "Tensor"]
    scores: Callable[..., Any]
    metric: str
    higher_is_better: bool
    unit: str
    summary: Callable[..., "Tensor"] | None
    targets: str | None


# Only a study needs these two, and it makes rows of its own tables from them.
DATASETS: Table[Mapping[str, Any]] = Table("data set", {})
TASKS: dict[str, OwnTask] = {}

names: set[str] = set()  # all that plug-ins have registered
_registered: set[tuple[str, str]] = set()  # each name with its kind
_loaded: set[tuple[str, str]] = set()


class Registry:
    """Each method takes a name. A factory comes with an `Option` for each keyword that it takes."""

    def __init__(self, first_wins: bool = False, *, last_wins: bool = False) -> None:
        self._first_wins, self._last_wins = first_wins, last_wins

    def _add(self, what: str, table: dict[str, Any], name: str, row: Any) -> None:
        if self._last_wins and (what, name) in _registered:
            table[name] = row
            return
        if name in table and not self._first_wins:
            raise ActuneError(f"there already is a {what} named {name!r}")
        if (what, name) not in _registered:
            table[name] = row
            names.add(name)
            _registered.add((what, name))

    def model(self, name: str, factory: Callable[..., "nn.Module"], **options: Option) -> None:
        """`factory(shape, outputs, **settings)` gives a module. `outputs` counts the classes, targets or tokens."""
        from actune.models import MODELS

        self._add("model", MODELS, name, Entry(factory, factory.__doc__ or "", options, "plugin"))

    def activation(self, name: str, factory: Callable[..., "nn.Module"], **options: Option) -> None:
        """`factory(site, **settings)` gives the module for one site. It may take a built-in name not in `RESERVED`."""
        from actune.activations import ACTIVATIONS, RESERVED

        if name not in RESERVED and ("activation", name) not in _registered:
            ACTIVATIONS.pop(name, None)
        self._add("activation", ACTIVATIONS, name, Entry(factory, factory.__doc__ or "", options, "fixed"))

    def dataset(self, name: str, factory: Callable[..., Mapping[str, Any]], **options: Option) -> None:
        """`factory(location, **settings)` gives arrays, named as in an `npz` file."""
        self._add("data set", DATASETS, name, Entry(factory, factory.__doc__ or "", options, "plugin"))

    def task(
        self,
        name: str,
        loss: Callable[..., "Tensor"],
        scores: Callable[..., Any],
        *,
        metric: str = "score",
        higher_is_better: bool = False,
        unit: str = "",
        summary: Callable[..., "Tensor"] | None = None,
        targets: str | None = None,
    ) -> None:
        """`loss(model, inputs, targets)` gives a batch's loss, and `scores`, called alike, a value for each example.

        The metric is the mean of those values. Or `scores` gives a tuple of several, and the metric is `summary` of
        their means. `targets` is `classification` or `regression`, where the data should not decide how it is read.
        """
        if not metric.isidentifier() or metric in ("loss", "parameters", "latency"):
            raise ActuneError(f"a metric's name must be one word other than loss, parameters and latency: {metric!r}")
        task = OwnTask(
            loss=loss,
            scores=scores,
            metric=metric,
            higher_is_better=higher_is_better,
            unit=unit,
            summary=summary,
            targets=targets,
        )
        self._add("task", TASKS, name, task)


def _from_source(name: str, source: str) -> Any:
    module = sys.modules[f"actune_plugin_{len(_loaded)}"] = types.ModuleType(f"actune_plugin_{len(_loaded)}")
    exec(compile(source, name, "exec"), module.__dict__)
    return module.register


def load(files: Mapping[str, str], first_wins: bool = False) -> None:
    """Register the installed plug-ins, and those in `files` (source by file name), once per process.

    `first_wins` is for what a study stored. That may hold two texts of one plug-in, of which the later adds only its
    new names; and a name keeps its meaning if Actune has since come to use it.
    """
    points = {point.name: point for point in entry_points(group="actune.plugins")}
    for name, source in [*((name, "") for name in points), *files.items()]:
        if (name, source) not in _loaded:
            try:
                (_from_source(name, source) if name in files else points[name].load())(Registry(first_wins))
            except (Exception, SystemExit) as error:
                raise ActuneError(f"the plug-in {name} failed to load: {type(error).__name__}: {error}") from error
            _loaded.add((name, source))


def reload(files: Mapping[str, str]) -> None:
    """For a user's own process, where a file may have been edited: its names take their meaning from this text."""
    load({})
    for name, source in files.items():
        _from_source(name, source)(Registry(last_wins=True))
        _loaded.add((name, source))


def read(paths: Iterable[str | Path]) -> dict[str, str]:
    """The text of each plug-in file, by its full path."""
    try:
        return {str(Path(path).resolve()): Path(path).read_text(encoding="utf-8-sig") for path in paths}
    except (OSError, UnicodeError) as error:
        raise ActuneError(f"cannot read a plug-in: {error}") from None

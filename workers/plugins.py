"""Users' own models, data sets and activations.

A plug-in is a function `register(registry)`, named by an `actune.plugins` entry point or defined in a file
that the operator names. docs/plugins.md has an example.
"""

import sys
import types
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actune.errors import ActuneError
from actune.options import Entry, Option, Table
from workers.datasets import DATASETS
from workers.datasets.arrays import from_arrays
from workers.datasets.source import SUBSET_OPTIONS, DatasetEntry, Source

if TYPE_CHECKING:
    from torch import nn

_loaded: set[tuple[str, str]] = set()
names: set[str] = set()  # all that plug-ins have registered


class Registry:
    """Each method takes a name, a factory, and an `Option` for each keyword that the factory takes."""

    def __init__(self, first_wins: bool = False) -> None:
        self._first_wins = first_wins

    def _add(self, table: Table[Any], name: str, entry: Entry[Any]) -> None:
        if name not in table:
            table[name] = entry
            names.add(name)
        elif not (self._first_wins and name in names):
            raise ActuneError(f"there already is a {table.what} named {name!r}")

    def model(self, name: str, factory: Callable[..., "nn.Module"], **options: Option) -> None:
        """`factory(shape, classes, **settings)` gives a module that returns logits."""
        from actune.models import MODELS

        self._add(MODELS, name, Entry(factory, factory.__doc__ or "", options, "plugin"))

    def activation(self, name: str, factory: Callable[..., "nn.Module"], **options: Option) -> None:
        """`factory(site, **settings)` gives the module for one site."""
        from actune.activations import ACTIVATIONS

        self._add(ACTIVATIONS, name, Entry(factory, factory.__doc__ or "", options, "fixed"))

    def dataset(self, name: str, factory: Callable[..., Mapping[str, Any]], **options: Option) -> None:
        """`factory(location, **settings)` gives arrays, named as in an `npz` file."""

        def read(location: Path, **settings: Any) -> Source:
            return from_arrays(factory(location, **settings))

        self._add(DATASETS, name, DatasetEntry(read, factory.__doc__ or "", {**options, **SUBSET_OPTIONS}, "plugin"))


def _from_source(name: str, source: str) -> Any:
    module = sys.modules[f"actune_plugin_{len(_loaded)}"] = types.ModuleType(f"actune_plugin_{len(_loaded)}")
    exec(compile(source, name, "exec"), module.__dict__)
    return module.register


def load(files: Mapping[str, str], first_wins: bool = False) -> None:
    """Register the installed plug-ins, and those in `files` (source by file name), once per process.

    An extended study may hold two texts of one plug-in. With `first_wins`, the later adds only its new names.
    """
    points = {point.name: point for point in entry_points(group="actune.plugins")}
    for name, source in [*((name, "") for name in points), *files.items()]:
        if (name, source) not in _loaded:
            try:
                (_from_source(name, source) if name in files else points[name].load())(Registry(first_wins))
            except (Exception, SystemExit) as error:
                raise ActuneError(f"the plug-in {name} failed to load: {type(error).__name__}: {error}") from error
            _loaded.add((name, source))

"""Makes plug-ins' data sets and tasks rows of the tables that studies use."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from actune import plugins
from actune.errors import ActuneError
from actune.options import Entry, Table
from workers.datasets import DATASETS
from workers.datasets.arrays import ARRAY_OPTIONS, from_arrays
from workers.datasets.source import SUBSET_OPTIONS, DatasetEntry, Source


def _dataset_entry(own: Entry[Mapping[str, Any]]) -> DatasetEntry:
    shared = {name: option for name, option in ARRAY_OPTIONS.items() if name not in own.options}

    def read(location: Path, **settings: Any) -> Source:
        mine = {name: settings.pop(name) for name in own.options if name in settings}
        return from_arrays(own.factory(location, **mine), **settings)

    return DatasetEntry(read, own.help, {**shared, **own.options, **SUBSET_OPTIONS}, "plugin", takes=("task",))


def _is_new(table: Table[Any], name: str, first_wins: bool) -> bool:
    built_in = name in table and table[name].family != "plugin"
    if built_in and not first_wins:
        raise ActuneError(f"a plug-in failed to load: there already is a {table.what} named {name!r}")
    return built_in or name not in table


def load(files: Mapping[str, str], first_wins: bool = False) -> None:
    """As `actune.plugins.load`."""
    plugins.load(files, first_wins)
    for name, dataset in plugins.DATASETS.items():
        if _is_new(DATASETS, name, first_wins):
            DATASETS[name] = _dataset_entry(dataset)
    for name, task in plugins.TASKS.items():
        from workers.tasks import TASKS, own  # these import torch, which preparing data does without

        if _is_new(TASKS, name, first_wins):
            TASKS[name] = own.entry(task)

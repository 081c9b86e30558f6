"""Checks a study before it is queued. This imports torch, to build the model and count its sites."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actune.errors import InvalidStudy, SettingError
from actune.models import pretrained
from actune.plugins import names as plugin_names
from search_spaces.arms import design_study
from search_spaces.design import Design
from search_spaces.outline import Outline
from search_spaces.plan import Plan
from search_spaces.problems import Problems
from search_spaces.spec import MOST_TRIALS, Spec, validate
from service import documents, understanding
from service.checked import Checked
from service.model_access import pinned_spec
from service.settings import Settings
from service.task_check import check_task
from workers import plugins
from workers.datasets import DATASETS, dataset_entry
from workers.datasets.cache import Request
from workers.messages import Sources

_BUILDING = threading.Lock()  # building a model draws on torch's one global generator


@dataclass(frozen=True)
class Understood:
    """A study whose data has been looked at, and whose model has not."""

    spec: Spec
    outline: Outline
    sources: Sources
    request: Request


def load_plugins(sources: Mapping[str, str]) -> None:
    """The operator's own, of which no two may register one name."""
    with _BUILDING:
        plugins.load(sources)


@contextlib.contextmanager
def building(plugin_sources: Mapping[str, str]) -> Iterator[None]:
    with _BUILDING:
        plugins.load(plugin_sources, first_wins=True)
        yield


def needs_a_checker(spec: Spec) -> bool:
    """Whether checking it may hang: in a plug-in's code, on the hub, or on a model's config of any size."""
    choices = [spec.dataset, spec.model, spec.baseline, *spec.activations, *spec.references]
    names = [spec.task, *(str(choice["name"]) for choice in choices if choice)]
    return any(name in plugin_names or name in pretrained.ENTRIES for name in names)


def check_size(design: Design) -> None:
    if (total := Plan("", design).progress()["total"]) > MOST_TRIALS:
        rule = f"the study has {total:,} trials, but the limit is {MOST_TRIALS:,}: lower `seeds` or `trials_per_arm`"
        raise InvalidStudy([SettingError(rule, "search.trials_per_arm")])


def _located(spec: Spec, folders: Sequence[Path] | None) -> dict[str, Any]:
    dataset = DATASETS.complete(spec.dataset)
    places = (folder / Path(dataset["path"]).expanduser() for folder in folders or () if "path" in dataset)
    if place := next(filter(Path.exists, places), None):
        dataset["path"] = str(place.resolve())
    return dataset


def understand(
    document: Mapping[str, Any], plugin_sources: dict[str, str], folders: Sequence[Path] | None
) -> Understood:
    spec, problems = pinned_spec(validate(Spec, document), folders), Problems()
    load_plugins(plugin_sources)
    with problems.at("dataset"):
        dataset = _located(spec, folders)
    problems.refuse()
    entry, confined = dataset_entry(dataset["name"]), folders is None
    with problems.at(""):
        reading = understanding.reading(spec, entry)
    problems.refuse()
    with problems.at("dataset"):
        request = Request(dataset, confined, reading)
        data = request.outline()
    problems.refuse()
    with problems.at(""):
        outline = understanding.outline(spec, entry, data)
    problems.refuse()
    sources = Sources(dataset=dataset, confined=confined, reading=reading, plugins=plugin_sources)
    return Understood(spec, outline, sources, request)


def designed(study: Understood) -> Checked:
    with _BUILDING:
        design = design_study(study.spec, study.outline)
    check_size(design)
    problems = Problems()
    with _BUILDING, problems.at("task"):
        check_task(design, study.request)
    problems.refuse()
    return Checked(study.spec, design, study.sources)


def check(document: Mapping[str, Any], plugin_sources: dict[str, str], folders: Sequence[Path] | None) -> Checked:
    """`folders` are where a local user's relative path may lie. Without them it must be in ACTUNE_DATA_DIR."""
    return designed(understand(document, plugin_sources, folders))


def preview(
    document: Mapping[str, Any], plugin_sources: dict[str, str], folders: Sequence[Path] | None
) -> documents.Preview:
    """Check a study, and say what it would train on what data."""
    study = understand(document, plugin_sources, folders)
    checked = designed(study)
    problems = Problems()
    with problems.at("dataset"):
        data = study.request.describe()
    problems.refuse()
    return documents.preview(checked.design, data, Settings.read().cores)

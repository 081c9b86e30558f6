"""Finds a refused study's other mistakes. A check stops at the first stage that fails: keys, data, then the rest."""

from collections.abc import Mapping
from typing import Any

from actune.activations import ACTIVATIONS
from actune.errors import InvalidStudy, SettingError
from actune.models import MODELS
from actune.options import Option, Table, unknown
from actune.placement import PLACEMENTS
from search_spaces import ranges
from search_spaces.arms import EACH
from search_spaces.problems import Problems
from search_spaces.spec import Spec, validate
from search_spaces.training import TRAINING
from service.documents import Preview
from service.studies import Studies

_MOST_SHOWN = 20
_READING = ("dataset", "task", "metric", "model")  # the keys that decide how the data is read


def _key(error: SettingError) -> str:
    return error.field.partition(".")[0]


def _check_settings(path: str, options: Mapping[str, Option], given: Mapping[str, Any], problems: Problems) -> None:
    for name, value in given.items():
        with problems.at(path):
            ranges.checked(options, {name: value})


def _check_choice(path: str, table: Table[Any], choice: Mapping[str, Any], problems: Problems) -> None:
    settings = {name: value for name, value in choice.items() if name not in ("name", "label")}
    with problems.at(path):
        _check_settings(path, table.find(choice["name"]).options, settings, problems)


def _whatever_the_data(spec: Spec) -> Problems:
    problems = Problems()
    choices: list[tuple[str, Table[Any], Mapping[str, Any] | None]] = [
        ("model", MODELS, spec.model),
        ("baseline", ACTIVATIONS, spec.baseline),
        *((f"activations.{index}", ACTIVATIONS, choice) for index, choice in enumerate(spec.activations)),
        *((f"references.{index}", MODELS, choice) for index, choice in enumerate(spec.references)),
    ]
    for path, table, choice in choices:
        if choice:
            _check_choice(path, table, choice, problems)
    known = [*PLACEMENTS, EACH]
    for index, placement in enumerate(spec.placements or ()):
        if placement not in known and ":" not in placement:
            problems.append(SettingError(unknown("placement", placement, known), f"placements.{index}"))
    _check_settings("training", TRAINING, spec.training, problems)
    return problems


def _in_the_data(studies: Studies, document: Mapping[str, Any]) -> list[SettingError]:
    try:
        studies.preview({key: document[key] for key in _READING if key in document})
    except InvalidStudy as refusal:
        return [error for error in refusal.errors if _key(error) in _READING]
    return []


def _others(studies: Studies, document: Mapping[str, Any]) -> list[SettingError]:
    studies.load_plugins()
    try:
        return _whatever_the_data(validate(Spec, document))
    except InvalidStudy as refusal:
        faulty = {_key(error) for error in refusal.errors}
    sound = {key: value for key, value in document.items() if key in Spec.model_fields and key not in faulty}
    in_data = [] if faulty.intersection(_READING) else _in_the_data(studies, sound)
    return in_data + _whatever_the_data(validate(Spec, sound | {"dataset": "any"}))


def preview(studies: Studies, document: Mapping[str, Any]) -> Preview:
    """As `Studies.preview`, but a refusal names every field that can be seen to be at fault."""
    try:
        return studies.preview(document)
    except InvalidStudy as refusal:
        errors = list(refusal.errors)
    for error in _others(studies, document):
        if len(errors) < _MOST_SHOWN and error.field not in [known.field for known in errors]:
            errors.append(error)
    raise InvalidStudy(errors)

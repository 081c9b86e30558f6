"""Which pretrained models a study may use. Each id is checked, and then pinned to the files that it stands for now."""

import json
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from actune import extras, model_files
from actune.errors import DataError, SettingError
from actune.home import data_dir
from actune.models import MODELS, is_from_library
from actune.options import at, show
from search_spaces import ranges
from search_spaces.problems import Problems
from search_spaces.spec import Spec
from service.settings import Settings
from workers.datasets.location import Location

_NAME = r"\w(?:[\w.-]{0,94}\w)?"
_HUB_ID = re.compile(rf"(?!.*(\.\.|--))({_NAME}/)?{_NAME}(@{_NAME}(/{_NAME}){{0,4}})?", re.ASCII)
_MOST_IDS, _LONGEST_ID, _LONGEST_LABEL = 16, 1024, 100

Folders = Sequence[Path] | None  # where a local user's relative path may lie; None for a request


def _folder_id(id: str, folders: Folders) -> str | None:
    """None where it is not written as a path, and no model's folder has that name."""
    is_path = id.startswith(("/", ".", "~")) or not _HUB_ID.fullmatch(id)
    places = [folder / Path(id).expanduser() for folder in folders or ()]
    found = (place.is_file() or (place / model_files.CONFIG).exists() for place in [*places, data_dir() / id])
    if not is_path and not any(found):
        return None
    local = next((str(place.resolve()) for place in places if place.exists()), id)
    location = Location.of(local, confined=folders is None)
    if not location.path.is_dir():
        raise SettingError(f"{show(id)} is a file: name the folder that holds {model_files.CONFIG} and the weights")
    location.signature()  # it refuses links that lead outside
    if location.path.is_relative_to(data_dir()):  # which each node may have in another place
        return f"./{location.path.relative_to(data_dir())}"
    return str(location.path)


def _hub_id(library: str, id: str, folders: Folders) -> str:
    name, mark, revision = id.partition("@")
    if library == "timm" and "/" not in name:
        from actune.models import from_timm

        name = from_timm.hub_id(name)
    if folders is None and not any(fnmatchcase(name.lower(), allowed.lower()) for allowed in Settings.read().models):
        raise SettingError(
            f"this server may not fetch {show(name)}: its operator can allow that in ACTUNE_MODELS, "
            "or put the model's folder in ACTUNE_DATA_DIR"
        )
    return name + mark + revision


def _pinned_id(library: str, id: str, needs_weights: bool, folders: Folders) -> str:
    if not 0 < len(id) <= _LONGEST_ID:
        raise SettingError(f"must have 1 to {_LONGEST_ID} characters, got {show(id)}")
    if "://" in id:
        raise SettingError(f"must be a model's name, such as `timm/resnet18.a1_in1k`, not its address, got {show(id)}")
    id = id.removeprefix("hf-hub:").removeprefix("hf_hub:")  # as timm writes a hub's id
    try:
        place = model_files.name_of(id) if model_files.is_folder(id) else id
        found = _folder_id(place, folders) or _hub_id(library, id, folders)
        model_files.check_unchanged(found + id.removeprefix(place))  # a stored study's id has its pin already
        pinned = model_files.pinned(found)
        if needs_weights:
            model_files.weight_names(pinned)
    except DataError as error:
        raise SettingError(str(error)) from None
    return pinned


def _pinned(choice: Mapping[str, Any], folders: Folders) -> dict[str, Any]:
    library, options = choice["name"], MODELS[choice["name"]].options
    extras.require(library)
    given = ranges.checked(options, {name: value for name, value in choice.items() if name not in ("name", "label")})
    with at("id"):
        if "id" not in given:
            raise SettingError(f"is required ({options['id'].help})")
        ids = ranges.ends(given).get("id", [given["id"]])
        if len(ids) > _MOST_IDS:
            raise SettingError(f"may list at most {_MOST_IDS} models, got {len(ids)}")
        pinned = [_pinned_id(library, id, given.get("pretrained") is not False, folders) for id in ids]
    return {**choice, **given, "id": {"choices": pinned} if pinned[1:] else pinned[0]}


def _label(choice: Mapping[str, Any]) -> str:
    """Without the pin, which would fill the leaderboard's row."""
    ids = ranges.ends(choice).get("id", [choice["id"]])
    name = "|".join(Path(model_files.name_of(id)).name for id in ids)
    options = MODELS[choice["name"]].options
    changed = [key for key in options if key != "id" and choice.get(key, options[key].default) != options[key].default]
    settings = ", ".join(f"{key}={json.dumps(choice[key])}" for key in changed)
    return (f"{name}({settings})" if settings else name)[-_LONGEST_LABEL:]


def pinned_references(references: Sequence[dict[str, Any]], folders: Folders) -> list[dict[str, Any]]:
    problems, found = Problems(), list(references)
    for index, reference in enumerate(references):
        if is_from_library(reference):
            with problems.at(f"references.{index}"):
                pinned = _pinned(reference, folders)
                found[index] = pinned | {"label": reference.get("label") or _label(pinned)}
    problems.refuse()
    return found


def pinned_spec(spec: Spec, folders: Folders) -> Spec:
    """Raises InvalidStudy."""
    problems, model = Problems(), spec.model
    if model and is_from_library(model):
        with problems.at("model"):
            model = _pinned(model, folders)
    problems.refuse()
    return spec.model_copy(update={"model": model, "references": pinned_references(spec.references, folders)})

"""What a list says of a study, and which files it reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from actune import model_files
from search_spaces import ranges
from service.checked import Checked


def _ids(model: Mapping[str, Any]) -> list[str]:
    """Of a pretrained model, or of each that is searched. Without their pins."""
    given = model.get("id")
    ids = ranges.ends({"id": given}).get("id", [given])
    return [model_files.name_of(id) for id in ids if isinstance(id, str)]


def dataset(study: Checked) -> str:
    return str(study.sources.dataset.get("path") or study.sources.dataset["name"])


def model(study: Checked) -> str:
    first = study.design.arms[0].model
    return ", ".join(_ids(first)) or str(first["name"])


def name(study: Checked) -> str:
    """For a study that was given none."""
    return f"{Path(dataset(study)).name[-100:]} {study.design.arms[0].model['name']}".strip()


def paths(study: Checked) -> list[str]:
    """Each is absolute, or within ACTUNE_DATA_DIR."""
    folders = (id for arm in study.design.arms for id in _ids(arm.model) if model_files.is_folder(id))
    return list(dict.fromkeys(filter(None, (study.sources.dataset.get("path"), *folders))))

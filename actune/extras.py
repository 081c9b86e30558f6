"""Libraries that come with one of the project's optional extras."""

import json
import shlex
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlparse

from actune.errors import SettingError

_LIBRARIES = {"timm": "timm", "huggingface": "transformers"}


def _install_line(extra: str) -> str:
    """Actune is installed from its source folder, which pip has noted (PEP 610)."""
    origin = json.loads(distribution("actune").read_text("direct_url.json") or "{}")
    folder = Path(unquote(urlparse(origin.get("url", "")).path))
    pip = [sys.executable, "-m", "pip", "install"]
    if "dir_info" not in origin or not folder.exists():
        return f"`{shlex.join([*pip, f'.[{extra}]'])}` in Actune's source folder"
    editable = ["-e"] if origin["dir_info"].get("editable") else []
    return f"`{shlex.join([*pip, *editable, f'{folder}[{extra}]'])}`"


def require(extra: str) -> None:
    library = _LIBRARIES[extra]
    if find_spec(library) is None:
        raise SettingError(f"needs the library {library}, which is not installed: run {_install_line(extra)}")

"""Studies that come with Actune. A file's first line is a comment that says what it is."""

from importlib.resources import files
from typing import Any

from search_spaces.document import parse


def names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in files(__name__).iterdir() if file.name.endswith(".yaml"))


def text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.yaml").read_text(encoding="utf-8")


def summary(name: str) -> str:
    return text(name).splitlines()[0].removeprefix("# ")


def load(name: str) -> dict[str, Any]:
    return parse(text(name).encode())

"""Copies of a caller's code and data, where workers can read them. Each is named by its content, so it is kept once."""

from collections.abc import Callable
from pathlib import Path
from typing import IO

from filelock import FileLock

from actune.home import home


def folder() -> Path:
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    (home() / "compared").mkdir(mode=0o700, exist_ok=True)
    return home() / "compared"


def keep(digest: str, suffix: str, write: Callable[[IO[bytes]], object]) -> Path:
    """The file whose content has this digest. It is written only if it is not there yet."""
    path, partial = folder() / f"{digest[:32]}{suffix}", folder() / ".partial"
    with FileLock(folder() / ".lock"):
        if not path.exists():
            try:
                with partial.open("wb") as file:
                    write(file)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    return path

"""Where Actune keeps its state."""

import os
from pathlib import Path


def home() -> Path:
    """`ACTUNE_HOME`, or the user's data folder."""
    if chosen := os.environ.get("ACTUNE_HOME"):
        return Path(chosen).expanduser().resolve()
    from platformdirs import user_data_path

    return user_data_path("actune")


def data_dir() -> Path:
    return Path(os.environ.get("ACTUNE_DATA_DIR") or home() / "data").expanduser().resolve()

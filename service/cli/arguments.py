"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

from actune.errors import SettingError
from actune.options import unknown


def _preset_names() -> list[str]:
    from search_spaces import presets

    return presets.names()


StudyFile = Annotated[str, typer.Argument(metavar="STUDY", help="A YAML or JSON file, or a preset's name.")]
Preset = Annotated[str | None, typer.Argument(help="Print this preset's file.", autocompletion=_preset_names)]
Id = Annotated[str, typer.Argument(help="From `actune submit` or `actune list`.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Such as training.epochs=5.")]
Plugins = Annotated[list[Path] | None, typer.Option("--plugin", help="A Python file that defines `register`.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]


def read_study(study: str, overrides: list[str] | None) -> dict[str, Any]:
    from search_spaces import document, presets

    if Path(study).exists() and not Path(study).is_dir():
        with Path(study).open("rb") as file:
            spec = document.parse(file.read(document.MOST_BYTES + 1))
    elif study in presets.names():
        spec = presets.load(study)
    else:
        raise SettingError(unknown("file or preset", study, presets.names()))
    for assignment in overrides or ():
        document.override(spec, assignment)
    return spec

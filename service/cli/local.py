"""Commands that need no server."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from actune.display import follow
from actune.errors import SettingError, StudyStopped
from actune.options import unknown
from service.cli import tables
from service.cli.arguments import Json, Overrides, Plugins, Preset, StudyFile, read_study

if TYPE_CHECKING:
    from service.settings import Settings

app = typer.Typer()


def _settings(plugins: list[Path] | None) -> Settings:
    from service.settings import Settings

    settings = Settings.read()
    settings.plugins += plugins or []
    return settings


def _folders(study: str) -> list[Path]:
    return [Path(study).parent, Path.cwd()]


@app.command()
def run(study: StudyFile, overrides: Overrides = None, plugins: Plugins = None, as_json: Json = False) -> None:
    """Run a study here and now, and print its leaderboard."""
    from service.start import running

    document = read_study(study, overrides)
    with running(_settings(plugins), only_own=True) as runtime:
        from service.store.tokens import OWNER

        studies = runtime.studies
        added = studies.add(studies.check_here(document, _folders(study)), OWNER)
        assert added is not None
        print(
            f"Study {added.id}\nRay dashboard: {runtime.cluster.dashboard}  {runtime.cluster.sign_in}", file=sys.stderr
        )
        ended = follow(lambda: studies.get(added.id).model_dump(mode="json"))
        report = studies.report(added.id)
        if as_json or ended["progress"]["finished"]:
            tables.show(report.leaderboard.model_dump(), as_json, tables.leaderboard)
        if not as_json and report.placement.rows and ended["progress"]["completed"]:
            print()
            tables.placement(report.placement.model_dump())
    if ended["state"] != "completed":
        raise StudyStopped(added.id, ended["state"], ended["reason"])


@app.command()
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    plugins: Plugins = None,
    link: Annotated[bool, typer.Option(help="Print a sign-in link that works once.")] = True,
) -> None:
    """Start the web page, the REST API and the queue, with a Ray cluster unless one is named."""
    from service import server

    server.serve(_settings(plugins), host, port, link)


@app.command()
def validate(study: StudyFile, overrides: Overrides = None, plugins: Plugins = None, as_json: Json = False) -> None:
    """Check a study and show how its data was read, its arms and its trial count, without training."""
    document = read_study(study, overrides)
    from service import submission

    preview = submission.preview(document, _settings(plugins).plugin_sources(), _folders(study))
    tables.show(preview.model_dump(), as_json, tables.preview)


@app.command()
def doctor(port: Annotated[int, typer.Option(min=1, max=65535)] = 8000, as_json: Json = False) -> None:
    """Check this machine's storage, ports, devices and fast paths. The exit status is 1 if anything needs mending."""
    from service.doctor import examine

    findings = [vars(finding) for finding in examine(_settings(None), port)]
    rows = ([each["subject"], each["found"], each["remedy"]] for each in findings)
    tables.show(findings, as_json, lambda _: tables.table(["check", "found", "remedy"], rows))
    if any(each["remedy"] for each in findings):
        raise typer.Exit(1)


@app.command("presets")
def list_presets(name: Preset = None, as_json: Json = False) -> None:
    """List the studies that come with Actune."""
    from search_spaces import presets

    if name is None:
        items = [{"name": name, "help": presets.summary(name)} for name in presets.names()]
        tables.show(items, as_json, lambda _: tables.table(["preset", ""], (list(item.values()) for item in items)))
    elif name in presets.names():
        tables.show(presets.load(name), as_json, lambda _: print(presets.text(name), end=""))
    else:
        raise SettingError(unknown("preset", name, presets.names()))


@app.command()
def catalog(plugins: Plugins = None, as_json: Json = False) -> None:
    """List every activation, model, data set, placement and training setting."""
    from service import catalog, submission

    submission.load_plugins(_settings(plugins).plugin_sources())
    tables.show(catalog.catalog(), as_json, tables.catalog)


@app.command()
def schema(plugins: Plugins = None) -> None:
    """Print the JSON Schema of a study file, for editors."""
    from service import catalog, submission

    submission.load_plugins(_settings(plugins).plugin_sources())
    tables.show(catalog.study_schema(), True, print)


@app.command()
def secrets(folder: Path) -> None:
    """Make a cluster's secrets in a folder, unless they are there: ray-token, db-password and pgpass."""
    from service.settings import secret_in

    secret_in(folder / "ray-token")
    secret_in(folder / "pgpass", f"*:*:*:actune:{secret_in(folder / 'db-password')}")

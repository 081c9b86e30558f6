"""Commands that talk to a server."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from actune.client import Client, Study
from service.cli import tables
from service.cli.arguments import Id, Json, Overrides, StudyFile, read_study
from service.exports import Name

app = typer.Typer()
tokens = typer.Typer(help="Make, list and revoke named tokens. This needs the owner's token.", no_args_is_help=True)
app.add_typer(tokens, name="tokens")

Wait = Annotated[bool, typer.Option("--wait", help="Follow it to the end, and print its leaderboard.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="By default, a file named after the study.")]
Many = Annotated[list[str] | None, typer.Option(help="To add; may be repeated. A name, or a YAML mapping.")]
Total = Annotated[int | None, typer.Option(help="The new total.")]
Seeds = Annotated[str | None, typer.Option(help='The new total for every arm, or "{max: 80}" for the unsettled ones.')]


def _watch(study: Study, as_json: bool) -> None:
    tables.show(study.wait().get("leaderboard"), as_json, tables.leaderboard)


@app.command()
def submit(study: StudyFile, overrides: Overrides = None, wait: Wait = False, as_json: Json = False) -> None:
    """Queue a study on the server, and print its id."""
    queued = Client().submit(read_study(study, overrides))
    if wait:
        _watch(queued, as_json)
    else:
        tables.show(queued.document, as_json, lambda document: print(document["id"]))


@app.command()
def watch(id: Id, as_json: Json = False) -> None:
    """Follow a study to its end, and print its leaderboard."""
    _watch(Client().study(id), as_json)


@app.command("list")
def list_studies(
    state: str | None = None,
    search: Annotated[str | None, typer.Option(help="Words of its name, data set, model, state or id.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: Json = False,
) -> None:
    """List studies, newest first."""
    items = Client().items("/studies", state=state, search=search, limit=min(limit, 1000))
    tables.show({"items": list(itertools.islice(items, limit))}, as_json, tables.studies)


def _study_command(name: str, help: str, fetch: Callable[[Study], Any], view: Callable[[Any], None]) -> None:
    def command(id: Id, as_json: Json = False) -> None:
        tables.show(fetch(Client().study(id)), as_json, view)

    app.command(name, help=help)(command)


_study_command("show", "Show a study's state and progress.", lambda s: s.document, tables.study)
_study_command("leaderboard", "Show each arm against the baseline.", lambda s: s.get("leaderboard"), tables.leaderboard)
_study_command(
    "placement", "Show late against early, and the effect by depth.", lambda s: s.get("placement"), tables.placement
)
_study_command("search", "Show parameter importances and the Pareto front.", lambda s: s.get("search"), tables.search)
_study_command("curves", "Show each arm's learning curve.", lambda s: s.get("curves"), tables.curves)
_study_command("cancel", "Stop a study, keeping its finished trials.", lambda s: s.cancel().document, tables.study)
_study_command("pause", "Free a study's resources until it is resumed.", lambda s: s.pause().document, tables.study)
_study_command(
    "resume", "Queue a paused, cancelled or failed study again.", lambda s: s.resume().document, tables.study
)


@app.command()
def rename(id: Id, name: str, as_json: Json = False) -> None:
    """Give a study another name."""
    tables.show(Client().study(id).rename(name).document, as_json, tables.study)


@app.command()
def log(id: Id) -> None:
    """Print what a study's Ray Jobs printed."""
    print(Client().study(id).log(), end="")


@app.command()
def delete(id: Id, as_json: Json = False) -> None:
    """Remove a study with its trials and files."""
    Client().study(id).delete()
    tables.show({"deleted": id}, as_json, lambda _: None)


@app.command()
def extend(
    id: Id,
    seeds: Seeds = None,
    trials_per_arm: Total = None,
    activation: Many = None,
    placement: Many = None,
    reference: Many = None,
    frozen_control: Annotated[
        bool, typer.Option("--frozen-control", help="Train a learned winner frozen too.")
    ] = False,
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """Add seeds, tune trials or arms to a finished study, or carry on with one that ran out of time."""
    from search_spaces.document import parse_value

    lists = {"activations": activation, "placements": placement, "references": reference}
    arms = {name: list(map(parse_value, values or ())) for name, values in lists.items()}
    totals = {"seeds": seeds and parse_value(seeds), "trials_per_arm": trials_per_arm}
    study = Client().study(id).extend(frozen_control=frozen_control, **totals, **arms)
    if wait:
        _watch(study, as_json)
    else:
        tables.show(study.document, as_json, tables.study)


@app.command()
def trials(
    id: Id, arm: str | None = None, stage: str | None = None, state: str | None = None, as_json: Json = False
) -> None:
    """List a study's trials."""
    study = Client().study(id)
    items = study.client.items(f"/studies/{study.id}/trials", arm=arm, stage=stage, state=state)
    tables.show({"items": list(items), "units": study.document["units"]}, as_json, tables.trials)


@app.command()
def trial(id: str, as_json: Json = False) -> None:
    """Show one trial."""
    tables.show(
        Client().trial(id), as_json, lambda document: tables.trials({"items": [document], "units": document["units"]})
    )


@app.command()
def activations(trial: str, as_json: Json = False) -> None:
    """Show what a trial's adaptive sites learned."""
    tables.show(Client().activations(trial), as_json, tables.learned)


@app.command()
def model(trial: str, output: Output = None) -> None:
    """Save a trial's trained network, for `actune.load`."""
    print(Client().save_model(trial, output))


@app.command()
def export(id: Id, format: Annotated[Name, typer.Option("--format", "-f")] = "csv", output: Output = None) -> None:
    """Save a study as a file, and print its path."""
    print(Client().study(id).export(format, output))


@app.command()
def cluster(as_json: Json = False) -> None:
    """Show the cluster's resources and its dashboard's address."""
    tables.show(Client().cluster(), as_json, tables.cluster)


@tokens.command("create")
def create_token(name: str, read_only: bool = False, as_json: Json = False) -> None:
    """Make a token and print it, this once."""
    made = Client().request("POST", "/tokens", json={"name": name, "read_only": read_only}).json()
    tables.show(made, as_json, lambda document: print(document["token"]))


@tokens.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List the named tokens."""
    page = Client().get("/tokens")
    tables.show(
        page, as_json, lambda _: tables.table(["name", "read only", "made"], (list(t.values()) for t in page["items"]))
    )


@tokens.command("revoke")
def revoke_token(name: str) -> None:
    """End a token, and the browser sessions opened with it."""
    Client().request("DELETE", f"/tokens/{quote(name, safe='')}")

"""Commands for the data sets on a server."""

import json
from pathlib import Path
from typing import Annotated

import typer

from actune.client import Client
from actune.display import Document
from service.cli import tables
from service.cli.arguments import Json

app = typer.Typer()
datasets = typer.Typer(help="List and delete the server's data sets.")
app.add_typer(datasets, name="datasets")


@app.command()
def upload(
    path: Annotated[Path, typer.Argument(help="A table, an npz, a text, a picture, a zip or a folder.")],
    name: Annotated[str | None, typer.Option(help="By default, the file's own.")] = None,
    as_json: Json = False,
) -> None:
    """Send data to the server, and print the line that names it in a study."""
    stored = Client().upload(path, name)
    tables.show(stored, as_json, lambda _: tables.line(f"dataset: {json.dumps(stored['dataset'], ensure_ascii=False)}"))


def _table(page: Document) -> None:
    def cells(item: Document) -> list[object]:
        size = None if item["bytes"] is None else f"{item['bytes'] / 1e6:,.2f}"
        return [item["name"], item["dataset"]["name"], item["path"], size, item["studies"]]

    tables.table(["name", "read as", "path", ">MB", ">studies"], map(cells, page["items"]))


@datasets.callback(invoke_without_command=True)
def list_by_default(context: typer.Context, as_json: Json = False) -> None:
    if context.invoked_subcommand is None:
        list_datasets(as_json)


@datasets.command("list")
def list_datasets(as_json: Json = False) -> None:
    """List the uploads, and the other data in the server's ACTUNE_DATA_DIR."""
    tables.show({"items": Client().datasets()}, as_json, _table)


@datasets.command("delete")
def delete_dataset(
    name: str, force: Annotated[bool, typer.Option("--force", help="Even if finished studies have used it.")] = False
) -> None:
    """Remove an upload."""
    Client().delete_dataset(name, force)

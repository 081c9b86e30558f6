"""The command that starts the nodes of a cluster."""

import os

import typer

from service.dispatch.ray_command import RAY

app = typer.Typer()


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def ray(context: typer.Context) -> None:
    """Run a `ray` command, such as `actune ray start --head`, without Ray's requests to outside addresses."""
    os.execv(RAY[0], [*RAY, *context.args])  # so that Ray alone handles the signals

"""The `actune` command. Heavy libraries are imported only by the commands that need them."""

import gc
import signal
import sys

import typer

from actune import errors
from actune.display import printable
from service.cli import datasets, local, node, remote

_EXIT_CODES: dict[type[Exception], int] = {
    errors.InvalidStudy: 2,
    errors.SettingError: 2,
    errors.NotFound: 3,
    errors.Conflict: 4,
    errors.Unauthorized: 5,
    errors.Forbidden: 5,
    errors.Unavailable: 6,
    errors.TooMany: 6,
}

app = typer.Typer(
    help="Find out which activation function, in which layers, is really better on your data.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(local.app)
app.add_typer(remote.app)
app.add_typer(datasets.app)
app.add_typer(node.app)


def main() -> None:
    gc.set_threshold(20_000)  # imports make many objects and little garbage
    for name in (signal.SIGTERM, signal.SIGHUP):  # so that a cluster is shut down in order
        if signal.getsignal(name) == signal.SIG_DFL:
            signal.signal(name, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="actune")
    except (errors.ActuneError, OSError) as error:
        for problem in getattr(error, "errors", [error]):
            print(f"error: {printable(problem)}", file=sys.stderr)
        sys.exit(_EXIT_CODES.get(type(error), 1))
    finally:
        if "triton" in sys.modules:  # torch may import it, and it would list every uncollected object as a leak
            gc.unfreeze()
        else:
            gc.freeze()  # or Python would collect, one by one, what the exit is about to free

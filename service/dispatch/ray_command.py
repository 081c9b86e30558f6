"""Ray's own command line, for nodes that send nothing outside the cluster. `actune ray` runs this."""

import os
import sys

from service.dispatch.dashboard import leave_out_usage_reports

RAY = [sys.executable, "-P", "-m", "service.dispatch.ray_command"]


def import_without_serve() -> None:
    """Ray's command line does without Serve if that cannot be imported, and is then half as large and slow."""
    sys.modules["ray.serve"] = None  # type: ignore[assignment]
    import ray.scripts.scripts  # noqa: F401

    del sys.modules["ray.serve"]


def main(*arguments: str) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if arguments[:1] == ("start",):
        import_without_serve()
    from ray.scripts.scripts import cli

    leave_out_usage_reports()
    cli(arguments, prog_name="actune ray")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Ray's own command line, for nodes that send nothing outside the cluster. `actune ray` runs this."""

import os
import sys

from service.dispatch import fork_server
from service.dispatch.dashboard import leave_out_usage_reports

RAY = [sys.executable, "-P", "-m", "service.dispatch.ray_command"]


def main() -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if sys.argv[1:2] == ["start"]:
        # Ray's command line does without Serve if that cannot be imported, and is then half as large and slow.
        sys.modules["ray.serve"] = None  # type: ignore[assignment]
    from ray.scripts.scripts import cli

    leave_out_usage_reports()
    if folder := os.environ.pop(fork_server.FOLDER_VARIABLE, None):
        fork_server.start_workers_through(folder)
    cli(prog_name="actune ray")


if __name__ == "__main__":
    main()

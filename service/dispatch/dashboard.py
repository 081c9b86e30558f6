"""Ray's dashboard without its usage reports: `python -m service.dispatch.dashboard SCRIPT ARGUMENTS`.

Even with usage statistics off, the dashboard asks three cloud metadata addresses where it is running, and tells
Ray's usage server that statistics are off. Ray has no setting for the first, so its dashboard is started through
this module. Both parts rest on Ray's private names, which tests/service/test_no_outside_requests.py holds.
"""

import runpy
import sys
from typing import Any


def leave_out_usage_reports() -> None:
    """Call this before `ray start` or `ray.init` starts a head in this process."""
    from ray._private import ray_constants, services

    start_process = services.start_ray_process

    def start(command: list[str], process_type: str, *arguments: Any, **options: Any) -> Any:
        if process_type == ray_constants.PROCESS_TYPE_DASHBOARD:
            # Whatever comes before the script is the interpreter and its options.
            script = next(index for index, word in enumerate(command) if word.endswith("dashboard.py"))
            command = [sys.executable, "-P", "-m", __name__, *command[script:]]
        return start_process(command, process_type, *arguments, **options)

    services.start_ray_process = start


async def _report_nothing(self: object) -> None:
    """The module itself stays loaded, because the dashboard's page asks it whether statistics are on."""


def main() -> None:
    from ray.dashboard.modules.usage_stats.usage_stats_head import UsageStatsHead

    UsageStatsHead.run = _report_nothing  # type: ignore[method-assign]
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()

"""Stands in for `python ARGUMENTS`, which the fork server runs: `python -I -S launcher.py SOCKET ARGUMENTS`.

It lives as long as that process and ends as it does, so whoever started it sees no difference. It imports next to
nothing, and becomes an ordinary Python if there is no server.
"""

import contextlib
import json
import os
import signal
import socket
import sys

PYTHON = [sys.executable, "-P"]
SERVER_GONE = 116  # the exit status if the server ends first, and takes the process with it


def _forked(address: str, arguments: list[str]) -> int | None:
    """The exit status, or None if the server started nothing."""
    request = {"arguments": arguments, "environment": dict(os.environ), "folder": os.getcwd()}  # noqa: PTH109
    with socket.socket(socket.AF_UNIX) as server, server.makefile() as answers:
        try:
            server.connect(address)
            socket.send_fds(server, [b"\n"], [0, 1, 2])
            server.sendall(json.dumps(request).encode() + b"\n")
            pid = int(answers.readline())
        except OSError, ValueError:
            return None

        def pass_on(number: int, _: object) -> None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

        signal.signal(signal.SIGTERM, pass_on)
        return int(answers.readline() or SERVER_GONE)


def main() -> None:
    address, *arguments = sys.argv[1:]
    status = _forked(address, arguments)
    if status is None:
        os.execv(sys.executable, [*PYTHON, *arguments])
    sys.exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()

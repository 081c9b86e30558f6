"""Runs `ray start` with the given arguments until standard input closes, then ends all that it started.

The pipe closes however the parent ends, kill -9 included. The first argument is Ray's temporary folder.
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_NICENESS = 5  # the API should answer while every core trains


def main() -> None:
    folder, *arguments = sys.argv[1:]
    if sys.platform == "linux":  # adopt orphans: jobs start sessions of their own
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.nice(_NICENESS)
    with contextlib.suppress(OSError):  # Linux may share time between sessions first, and this is a new one
        Path("/proc/self/autogroup").write_text(str(_NICENESS))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    command = [sys.executable, "-P", "-u", "-m", "service.dispatch.local_node", folder, *arguments]
    ray = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    try:
        while not select.select([sys.stdin], [], [], 0.5)[0] and ray.poll() is None:
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        while children := psutil.Process().children(recursive=True):
            for child in children:
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            psutil.wait_procs(children, timeout=0.2)
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()

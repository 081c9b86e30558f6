"""Starts the embedded cluster's workers and drivers as forks of one process: `python -m ... FOLDER`.

Each would otherwise spend seconds on importing Ray and torch, and hold a copy of them. Ray starts `launcher` in their
place. That rests on how Ray starts a worker, which tests/service/test_fork_server.py holds.
"""

import contextlib
import ctypes
import gc
import json
import os
import runpy
import selectors
import signal
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

IS_POSSIBLE = sys.platform == "linux"  # elsewhere, libraries break in a forked process
FOLDER_VARIABLE = "ACTUNE_FORK_SERVER_IN"

# Only other people's: Actune's own kernels would take a worker for a DataLoader's child, and use one thread.
_PRELOADED = (
    "ray.tune",
    "torch",
    "safetensors.torch",
    "llvmlite.binding",
    "scipy.special",
    "sqlalchemy.orm",
    "pydantic",
)
_PR_SET_PDEATHSIG = 1
_WORKER_COMMAND = "--python_worker_command="
_CONTEXT, _LANGUAGE = "--serialized-runtime-env-context=", "--language="


def _address(folder: str) -> str:
    """The folder is its owner's alone, so nobody else can ask for a process."""
    return str(Path(folder, "forks"))


def python_in(folder: str) -> list[str]:
    """What takes the place of `python -P` in a command."""
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py")), _address(folder)]


def start_workers_through(folder: str) -> None:
    """Call this before `ray start` starts a node in this process."""
    from ray._private import services

    start_process = services.start_ray_process
    plain, forked = (_WORKER_COMMAND + subprocess.list2cmdline(each) for each in ([sys.executable], python_in(folder)))

    def start(command: list[str], *arguments: Any, **options: Any) -> Any:
        return start_process([word.replace(plain, forked) for word in command], *arguments, **options)

    services.start_ray_process = start


def _preload() -> None:
    gc.disable()
    for name in _PRELOADED:
        import_module(name)
    gc.freeze()  # or each fork's collector would touch, and so copy, all of it
    gc.enable()


def _become(request: dict[str, Any], streams: list[int]) -> None:
    os.setsid()  # Ray ends a worker's whole process group
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(request["environment"])
    os.chdir(request["folder"])


class _Server:
    def __init__(self, listener: socket.socket) -> None:
        self.listener, self.selector = listener, selectors.PollSelector()
        self.launchers: dict[int, socket.socket] = {}  # by the pid of each one's process
        self.woken, self.waker = socket.socketpair()
        self.waker.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self.waker.fileno())
        for file in (listener, self.woken):
            self.selector.register(file, selectors.EVENT_READ)

    def _leave(self) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for file in (self.woken, self.waker, *self.launchers.values()):
            file.close()

    def _fork(self) -> list[str] | None:
        """In the new process, its arguments."""
        launcher, _ = self.listener.accept()
        try:
            streams = socket.recv_fds(launcher, 1, 3)[1]
            with launcher.makefile() as lines:
                request = json.loads(lines.readline())
        except OSError, ValueError:  # it was killed while it waited
            launcher.close()
            return None
        if not (pid := os.fork()):
            launcher.close()
            self._leave()
            _become(request, streams)
            return list(request["arguments"])
        for stream in streams:
            os.close(stream)
        self.launchers[pid] = launcher
        self.selector.register(launcher, selectors.EVENT_READ, pid)
        with contextlib.suppress(OSError):
            launcher.sendall(b"%d\n" % pid)
        return None

    def _forget(self, pid: int, status: int) -> None:
        with self.launchers.pop(pid) as launcher, contextlib.suppress(OSError):
            self.selector.unregister(launcher)
            launcher.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))

    def _report_the_ended(self) -> None:
        self.woken.recv(4096)
        for pid in list(self.launchers):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                self._forget(pid, status)

    def serve(self) -> list[str]:
        """Returns only in a new process, with its arguments."""
        while True:
            key, _ = self.selector.select()[0]
            if key.fileobj is self.woken:
                self._report_the_ended()
            elif key.fileobj is not self.listener:  # a launcher has gone
                os.kill(key.data, signal.SIGKILL)
                self._forget(*os.waitpid(key.data, 0))
            elif arguments := self._fork():
                return arguments


def _as_a_worker(arguments: list[str]) -> list[str]:
    """Ray's first script would set the worker's variables, and then start a new Python for the second."""
    from ray._private.runtime_env.context import RuntimeEnvContext
    from ray._private.utils import update_envs

    given = next((word.removeprefix(_CONTEXT) for word in arguments if word.startswith(_CONTEXT)), "{}")
    context = RuntimeEnvContext.deserialize(given)
    if vars(context) != vars(RuntimeEnvContext(env_vars=context.env_vars)):  # somebody's job with its own packages
        return arguments
    update_envs(context.env_vars)
    return [word for word in arguments[1:] if not word.startswith((_CONTEXT, _LANGUAGE))]


def _run(arguments: list[str]) -> None:
    if arguments[0] != "-m":
        sys.argv = _as_a_worker(arguments)
        runpy.run_path(sys.argv[0], run_name="__main__")
        return
    from ray._raylet import setproctitle  # type: ignore[attr-defined]

    sys.argv = arguments[1:]
    setproctitle(" ".join(["actune::" + sys.argv[0].rpartition(".")[2], *sys.argv[1:]]))
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


def main() -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(_address(sys.argv[1]))
        listener.listen(1024)  # launchers wait here for the imports, which they would otherwise repeat
        _preload()
        arguments = _Server(listener).serve()
    _run(arguments)


if __name__ == "__main__":
    main()

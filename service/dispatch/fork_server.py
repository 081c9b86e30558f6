"""Starts Python processes as forks of one that has made their imports already.

Each would otherwise spend seconds on importing Ray or torch, and hold a copy of them. `launcher` is started in such a
process's place. `local_node` says which servers there are.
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
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

IS_POSSIBLE = sys.platform == "linux"  # elsewhere, libraries break in a forked process

_PR_SET_PDEATHSIG = 1
_CONTEXT, _LANGUAGE = "--serialized-runtime-env-context=", "--language="


def python_at(address: Path) -> list[str]:
    """What takes the place of `python -P` in a command."""
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py")), str(address)]


def listen(address: Path) -> socket.socket:
    """Its folder must be its owner's alone, so that nobody else can ask for a process."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(address))
    listener.listen(1024)  # launchers wait here for the imports, which they would otherwise repeat
    return listener


def _become(request: dict[str, Any], streams: list[int]) -> None:
    # Ray ends a worker's whole process group. A session of its own would escape the cluster's low priority.
    os.setpgid(0, 0)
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
                with contextlib.suppress(ProcessLookupError):  # it may not have had its own group yet
                    os.killpg(key.data, signal.SIGKILL)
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
    from ray._raylet import setproctitle  # type: ignore[attr-defined]

    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        setproctitle(" ".join(["actune::" + sys.argv[0].rpartition(".")[2], *sys.argv[1:]]))
        sys.modules.pop(sys.argv[0], None)  # runpy would warn of a second copy
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = _as_a_worker(arguments) if arguments[0].endswith("setup_worker.py") else arguments
        setproctitle(" ".join(sys.argv))
        runpy.run_path(sys.argv[0], run_name="__main__")


def split_off(listener: socket.socket, prepare: Callable[[], object]) -> None:
    """Fork a server, which has all that this process has imported and then calls `prepare`."""
    gc.freeze()  # or each fork's collector would touch, and so copy, all of it
    if os.fork():
        listener.close()
        return
    gc.disable()
    environment = dict(os.environ)
    prepare()
    set_by_imports = dict(os.environ.items() - environment.items())
    gc.freeze()
    gc.enable()
    arguments = _Server(listener).serve()
    listener.close()
    os.environ.update(set_by_imports)
    _run(arguments)
    sys.exit()

"""The process that runs a caller's studies. It starts with the first, and ends with the caller, however that ends."""

import atexit
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import actune.errors
from actune.client import Client
from actune.comparison.messages import Call
from actune.errors import ActuneError, InvalidStudy, SettingError
from actune.home import data_dir, home

_MODULE = "service.companion"
_PACKAGES = ("search_spaces", "service", "workers")
_STOP_SECONDS = 30
_READ_AT_THE_START = ("ACTUNE_", "CUDA_")


def _hides_our_packages(folder: str) -> bool:
    """An editor may put a project on PYTHONPATH that has a `service.py` or `workers/` of its own."""
    if Path(folder).resolve() == Path(actune.errors.__file__).resolve().parents[1]:
        return False
    return any(Path(folder, name + end).exists() for name in _PACKAGES for end in ("/__init__.py", ".py"))


def _environment() -> dict[str, str]:
    environment = os.environ | {"ACTUNE_HOME": str(home()), "ACTUNE_DATA_DIR": str(data_dir())}
    paths = environment.pop("PYTHONPATH", "").split(os.pathsep)
    if kept := [str(Path(path).resolve()) for path in paths if path and not _hides_our_packages(path)]:
        environment["PYTHONPATH"] = os.pathsep.join(kept)
    return environment


class _Process:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.client: Client | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", _MODULE, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that Ctrl-C reaches only the caller, which then stops it in order
            )
        self.connection = Connection(ours.detach())

    def ended(self) -> ActuneError:
        code = self.child.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return ActuneError("\n".join([f"the process that runs the studies ended, with exit code {code}", *lines[-12:]]))

    def ask(self, request: Call | None) -> Any:
        try:
            self.connection.send(request)
            answer, problems = self.connection.recv()
        except (EOFError, OSError):
            raise self.ended() from None
        if problems:
            raise InvalidStudy([SettingError(rule, field) for rule, field in problems])
        return answer

    def stop(self) -> None:
        self.connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.child.wait(_STOP_SECONDS)
        self.child.kill()
        self.child.wait()


class Companion:
    """It keeps to the settings that it was made with, and starts again when it is needed after it has ended."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._lock = threading.RLock()
        self._process: _Process | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.child.poll() is None

    def ask(self, request: Call | None) -> Any:
        """See `service.companion`. Code and paths go only this way, and never over REST."""
        with self._lock:
            if not self.is_running:
                self._process = _Process(self._environment)
            assert self._process is not None
            try:
                return self._process.ask(request)
            except InvalidStudy:
                raise
            except BaseException:  # its answer would be taken for that of the next request
                self.stop()
                raise

    def client(self) -> Client:
        with self._lock:
            if not (self.is_running and self._process and self._process.client):
                address = self.ask(None)
                assert self._process is not None
                self._process.client = Client(address.url, address.token)
            return self._process.client

    def check_running(self) -> None:
        if (process := self._process) is None:
            raise ActuneError("the study was cancelled, since the process that ran it was stopped")
        if process.child.poll() is not None:
            raise process.ended()

    def stop(self) -> None:
        """Cancels the studies that it still runs."""
        process, self._process = self._process, None
        if process:
            process.stop()

    def forget(self) -> None:
        """In a fork of the caller, such as a DataLoader's worker, which must not keep it alive."""
        process, self._process, self._lock = self._process, None, threading.RLock()
        if process:
            process.connection.close()


_companions: dict[tuple[tuple[str, str], ...], Companion] = {}


def companion() -> Companion:
    """The one for the present settings."""
    environment = _environment()
    key = tuple(sorted((name, value) for name, value in environment.items() if name.startswith(_READ_AT_THE_START)))
    chosen = _companions.setdefault(key, Companion(environment))
    for other in list(_companions.values()):
        if other is not chosen:
            other.stop()
    return chosen


def shutdown() -> None:
    """End the cluster that `compare` keeps for its next call. It also ends when this process does."""
    for each in list(_companions.values()):
        each.stop()


def _forget() -> None:
    for each in _companions.values():
        each.forget()


atexit.register(shutdown)
os.register_at_fork(after_in_child=_forget)

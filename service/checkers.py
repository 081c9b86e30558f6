"""Processes that check studies which use plug-ins or pretrained models.

A plug-in's code may hang or end its process, and an extension must be checked against the plug-ins' text as its study
stored it. A process can load only one text of a plug-in, so each checker keeps to the texts that it first loaded.

A local user's code changes between any two checks. A `forking` checker does each in a copy of itself, which has torch
imported already and has seen no other code.

A checker's requests come through its standard input, which a fork server passes on.
"""

import contextlib
import multiprocessing
import os
import pkgutil
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from actune.errors import ActuneError, InvalidStudy, SettingError, TooMany
from service.dispatch.launcher import PYTHON, SERVER_GONE

MOST_SECONDS = 120
_MOST_BUSY, _MOST_IDLE = 8, 2
_ANSWERED = 117  # an exit code that tells a finished check from a plug-in that called `exit`


class Imported:
    """A function that only the checker imports, as it unpickles this: it needs torch, and its caller does not."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._name,)


class _Interrupted(Exception):
    """The checker ended with the cluster that it was forked from."""


class _Checker:
    def __init__(self, python: list[str], plugins: Mapping[str, str], forking: bool) -> None:
        self.plugins, self.forking = list(plugins.items()), forking
        ours, theirs = socket.socketpair()
        with theirs:
            command = [*python, "-m", __name__, *["forking"] * forking]
            self.process = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True)
        self.connection = Connection(ours.detach())

    def ask[T](self, work: Callable[..., T], *arguments: Any) -> T | list[tuple[str, str, list[str]]]:
        """What `work` returns, or else the rule, field and choices of each problem that it found."""
        try:
            self.connection.send((work, arguments))
            if not self.connection.poll(None if self.forking else MOST_SECONDS):  # a local user has Ctrl-C
                raise SettingError(f"the study's plug-in or model did not finish its check within {MOST_SECONDS} s")
            answer: T = self.connection.recv()
        except EOFError, ConnectionError:
            code = self.process.wait()
            if code == SERVER_GONE:
                raise _Interrupted from None
            raise SettingError(f"the study's plug-in or model ended its process, with exit code {code}") from None
        return answer

    def close(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Checkers:
    def __init__(self, python: Callable[[], list[str]] = PYTHON.copy, forking: bool = False) -> None:
        self._lock, self._python, self._forking = threading.Lock(), python, forking
        self._idle: list[_Checker] = []
        self._busy: list[_Checker] = []

    def warm_up(self) -> None:
        """Start a forking checker ahead of its first check."""
        with self._lock:
            self._idle.append(_Checker(self._python(), {}, self._forking))

    def _take(self, plugins: Mapping[str, str]) -> _Checker:
        with self._lock:
            if len(self._busy) >= _MOST_BUSY:
                raise TooMany(f"{_MOST_BUSY} studies with plug-ins are being checked already: try again shortly")
            self._idle = [checker for checker in self._idle if checker.process.poll() is None]
            suited = (idle for idle in self._idle if idle.forking or idle.plugins == list(plugins.items()))
            checker = next(suited, None)
            if checker:
                self._idle.remove(checker)
            self._busy.append(checker or _Checker(self._python(), plugins, self._forking))
            return self._busy[-1]

    @contextlib.contextmanager
    def _borrowed(self, plugins: Mapping[str, str]) -> Iterator[_Checker]:
        checker = self._take(plugins)
        try:
            yield checker
        except BaseException:
            checker.close()
            raise
        finally:
            with self._lock:
                self._busy.remove(checker)
                self._idle.append(checker)
                if len(self._idle) > _MOST_IDLE:
                    self._idle.pop(0).close()

    def run[T](self, plugins: Mapping[str, str], work: Callable[..., T], *arguments: Any) -> T:
        """Call `work`, a function that can be imported, in a process that has loaded no other `plugins`."""
        try:
            with self._borrowed(plugins) as checker:
                answer = checker.ask(work, *arguments)
        except _Interrupted:
            with contextlib.closing(_Checker(PYTHON, plugins, self._forking)) as checker:
                answer = checker.ask(work, *arguments)
        if isinstance(answer, list):
            raise InvalidStudy([SettingError(*problem) for problem in answer])
        return answer

    def close(self) -> None:
        with self._lock:
            for checker in self._idle + self._busy:
                checker.close()


def _listen(connection: Connection, requests: queue.Queue[Any]) -> None:
    """End with the server, even in the middle of a check."""
    try:
        while True:
            requests.put(connection.recv())
    finally:
        os.killpg(0, signal.SIGKILL)


def _answer(connection: Connection, work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    try:
        connection.send(work(*arguments))
    except InvalidStudy as refusal:
        connection.send([(error.rule, error.field, error.choices) for error in refusal.errors])
    except ActuneError as error:
        connection.send([(str(error), "", [])])


def _answer_in_a_copy(connection: Connection, work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    def answer() -> None:
        _answer(connection, work, arguments)
        os._exit(_ANSWERED)

    copy = multiprocessing.get_context("fork").Process(target=answer)
    copy.start()
    copy.join()
    if copy.exitcode != _ANSWERED:
        os._exit(abs(copy.exitcode or 0))


def _take_standard_input() -> Connection:
    """A plug-in that reads from it then finds it empty."""
    connection = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return connection


def _serve(connection: Connection, forking: bool) -> None:
    if forking:
        import_module("service.submission")
    requests: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=_listen, args=[connection, requests], daemon=True).start()
    while True:
        (_answer_in_a_copy if forking else _answer)(connection, *requests.get())


if __name__ == "__main__":
    _serve(_take_standard_input(), "forking" in sys.argv)

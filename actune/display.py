"""A study's progress on a terminal, in a log, or in a notebook."""

import contextlib
import html
import math
import re
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

from actune.errors import Unavailable
from actune.units import duration

if TYPE_CHECKING:
    from rich.console import Console

Document = dict[str, Any]
Show = Callable[[str, int, int | None], None]  # a line, and how much is done of how much in all
_OUTAGE_SECONDS = 300
_REFRESH_SECONDS = 0.25
_STOPPED = ("completed", "failed", "cancelled", "paused")


def printable(text: object) -> str:
    """Without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def _expected_trials(progress: Document) -> int:
    return int(progress.get("likely") or progress["total"])


def status_line(study: Document) -> str:
    progress = study["progress"]
    parts = [study["state"], f"{progress['finished']}/{_expected_trials(progress)} trials"]
    parts += [f"{progress[state]} {state}" for state in ("pruned", "diverged", "failed") if progress[state]]
    if study["position"] and not study["reason"]:
        parts.append(f"number {study['position']} in the queue")
    if progress["seconds_left"] and study["state"] == "running":
        parts.append(f"about {duration(progress['seconds_left'])} left")
    if progress["seconds_left"] and study["state"] == "queued":
        parts.append(f"to take about {duration(progress['seconds_left'])}")
    return printable(", ".join([*parts, *filter(None, (study["reason"], progress["phase"]))]))


def _patiently(fetch: Callable[[], Document], seconds: float) -> Document:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return fetch()
        except Unavailable:  # a study carries on when its server or database is back
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


@contextlib.contextmanager
def _in_a_notebook(keep: bool) -> Iterator[Show]:
    """Rich's live displays would need ipywidgets."""
    notebook = import_module("IPython.display")
    handle = notebook.display({"text/plain": ""}, raw=True, display_id=True)

    def show(line: str, done: int, total: int | None) -> None:
        amounts = f' value="{done}" max="{total}"' if total else ""
        handle.update(
            {"text/plain": line, "text/html": f"<progress{amounts}></progress> {html.escape(line)}"}, raw=True
        )

    try:
        yield show
    finally:
        if not keep:
            handle.update({"text/plain": ""}, raw=True)


@contextlib.contextmanager
def _on_a_terminal(console: "Console", keep: bool) -> Iterator[Show]:
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    # What the caller prints belongs on standard output, which may be a file.
    redirects = sys.stdout.isatty()
    with Progress(
        *columns, console=console, refresh_per_second=4, transient=not keep, redirect_stdout=redirects
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda line, done, total: bar.update(task, completed=done, total=total, description=line)


@contextlib.contextmanager
def _in_a_log(console: "Console", keep: bool) -> Iterator[Show]:
    """A line now and then, and less often as time goes on."""
    start, logged_at, logged, latest = time.monotonic(), -math.inf, "", ""

    def show(line: str, done: int, total: int | None) -> None:
        nonlocal logged_at, logged, latest
        now, latest = time.monotonic(), line
        if line != logged and now - (logged_at if keep else max(logged_at, start)) > max(3, (now - start) / 20):
            console.out(line, highlight=False)
            logged_at, logged = now, line

    yield show
    if keep and latest != logged:
        console.out(latest, highlight=False)


def _display(wanted: bool, keep: bool) -> contextlib.AbstractContextManager[Show]:
    """With `keep`, its last state stays in sight."""
    from rich.console import Console

    if not wanted:
        return contextlib.nullcontext(lambda line, done, total: None)
    console = Console(stderr=True)
    if console.is_jupyter:
        return _in_a_notebook(keep)
    return (_on_a_terminal if console.is_terminal else _in_a_log)(console, keep)


@contextlib.contextmanager
def status(show: bool) -> Iterator[Callable[[str], None]]:
    """Says what is being done, until it is. A count that changes quickly is not shown each time."""
    with _display(show, keep=False) as shown:
        shown_at, subject = -math.inf, ""

        def say(line: str) -> None:
            nonlocal shown_at, subject
            if line.partition(":")[0] != subject or time.monotonic() - shown_at > _REFRESH_SECONDS:
                shown_at, subject = time.monotonic(), line.partition(":")[0]
                shown(line, 0, None)

        yield say


def follow(fetch: Callable[[], Document], show: bool = True, timeout: float | None = None) -> Document:
    """Poll until the study stops running, and return it. Progress goes to standard error, or a notebook's cell."""
    start = time.monotonic()
    with _display(show, keep=True) as shown:
        while True:
            study, now = _patiently(fetch, min(_OUTAGE_SECONDS, timeout or _OUTAGE_SECONDS)), time.monotonic()
            shown(status_line(study), study["progress"]["finished"], _expected_trials(study["progress"]))
            if study["state"] in _STOPPED:
                return study
            if timeout is not None and now - start > timeout:
                raise TimeoutError(f"study {study['id']} is still {study['state']} after {timeout:g} s")
            time.sleep(min(1.0, 0.2 + (now - start) / 300))

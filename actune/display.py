"""A study's progress on a terminal, in a log, or in a notebook."""

import contextlib
import re
import time
from collections.abc import Callable
from typing import Any

from actune.errors import Unavailable

Document = dict[str, Any]
_OUTAGE_SECONDS = 300
_STOPPED = ("completed", "failed", "cancelled", "paused")


def printable(text: object) -> str:
    """Without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def status_line(study: Document) -> str:
    progress = study["progress"]
    parts = [study["state"], f"{progress['finished']}/{progress['total']} trials"]
    parts += [f"{progress[state]} {state}" for state in ("pruned", "diverged", "failed") if progress[state]]
    if study["position"] and not study["reason"]:
        parts.append(f"number {study['position']} in the queue")
    if progress["seconds_left"] and study["state"] == "running":
        seconds = progress["seconds_left"]
        parts.append(f"about {seconds:.0f} s left" if seconds < 120 else f"about {seconds / 60:.0f} min left")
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


def follow(fetch: Callable[[], Document], show: bool = True, timeout: float | None = None) -> Document:
    """Poll until the study stops running, and return it. Progress goes to standard error."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console, start, logged = Console(stderr=True), time.monotonic(), (0.0, "")
    live = show and (console.is_terminal or console.is_jupyter)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, refresh_per_second=4)
    task = bar.add_task("")
    with bar if live else contextlib.nullcontext():
        while True:
            study, now = _patiently(fetch, min(_OUTAGE_SECONDS, timeout or _OUTAGE_SECONDS)), time.monotonic()
            line, stopped = status_line(study), study["state"] in _STOPPED
            bar.update(
                task, completed=study["progress"]["finished"], total=study["progress"]["total"], description=line
            )
            if show and not live and line != logged[1] and (stopped or now - logged[0] > max(3, (now - start) / 20)):
                console.out(line, highlight=False)
                logged = now, line
            if stopped:
                return study
            if timeout is not None and now - start > timeout:
                raise TimeoutError(f"study {study['id']} is still {study['state']} after {timeout:g} s")
            time.sleep(min(1.0, 0.2 + (now - start) / 300))

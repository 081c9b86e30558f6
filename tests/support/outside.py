"""Runs processes as a new user would, under guard/sitecustomize.py, and reads what it recorded."""

import json
import os
from pathlib import Path

# With any of these, Ray would keep quiet by itself, a request would hide behind a proxy, or files would miss the home.
_DROPPED = ("RAY_USAGE_STATS_", "XDG_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


class Guard:
    def __init__(self, folder):
        self.home, self.log = Path(folder, "user"), Path(folder, "guard.log")
        self.home.mkdir(exist_ok=True)
        self.log.touch()

    def over(self, environment):
        """The environment, with the guard in every Python process and an empty home."""
        kept = {name: value for name, value in environment.items() if not name.upper().startswith(_DROPPED)}
        paths = filter(None, [str(Path(__file__).with_name("guard")), environment.get("PYTHONPATH")])
        return kept | {"PYTHONPATH": os.pathsep.join(paths), "GUARD_LOG": str(self.log), "HOME": str(self.home)}

    def _entries(self, key):
        entries = map(json.loads, self.log.read_text().splitlines())
        return [entry for entry in entries if key in entry]

    def refused(self):
        return self._entries("refused")

    def homes(self, title):
        """The HOME of each guarded process whose command holds the title."""
        return {entry["home"] for entry in self._entries("home") if title in entry["command"]}

"""Real servers and databases for tests. Only processes started here are ever signalled."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
from outside import Guard

from actune import Client

ACTUNE = str(Path(sys.executable).with_name("actune"))
ROOT = Path(__file__).parents[2]
FAULTS = str(ROOT / "tests/support/faulty_plugin.py")
BROWSER_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(0.2)
    return result


def alive(processes):
    living = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def descendants(pid, title=""):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if title in " ".join(child.cmdline()):
                found.append(child)
    return found


class Server:
    """`actune serve`, which can be stopped or killed and then started again on the same home and port.

    Unless `guarded` is false, a request from any of its processes to an outside address is refused and fails the test.
    """

    def __init__(self, folder, *arguments, command=None, guarded=True, **environment):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(exist_ok=True)
        self.command = command or [ACTUNE, "serve", *arguments]
        own = {"ACTUNE_HOME": self.folder / "home", "ACTUNE_DATA_DIR": self.folder / "data", "ACTUNE_CPUS": 2}
        self.environment = {**os.environ, **{name: str(value) for name, value in (own | environment).items()}}
        self.guard = Guard(self.folder)
        if guarded:
            self.environment = self.guard.over(self.environment)
        self.home, self.data = (Path(self.environment[name]) for name in ("ACTUNE_HOME", "ACTUNE_DATA_DIR"))
        self.data.mkdir(exist_ok=True)
        self.url, self.log = f"http://127.0.0.1:{self.port}", self.folder / "server.log"
        self.start()

    def start(self):
        with self.log.open("w") as log:
            command = [*self.command, "--port", str(self.port)]
            self.process = subprocess.Popen(command, env=self.environment, cwd=self.folder, stdout=log, stderr=log)
        eventually(lambda: "API token" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.link = re.search(r"Actune: +(\S+)", self.log.read_text())[1]
        self.token = self.environment.get("ACTUNE_TOKEN") or (self.home / "token").read_text()
        self.client = Client(self.url, self.token)
        self.http = httpx.Client(base_url=self.url, headers={"Authorization": f"Bearer {self.token}"}, timeout=60)

    def family(self, title=""):
        return descendants(self.process.pid, title)

    def cli(self, *arguments, **environment):
        command = [ACTUNE, *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment | environment, cwd=self.folder, capture_output=True, text=True
        )

    def stop(self):
        if self.process.poll() is None:
            family = self.family()
            self.process.terminate()
            self.process.wait(40)
            assert not alive(family)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        print(self.log.read_text()[-6000:])
        assert not self.guard.refused(), self.guard.refused()


class Postgres:
    """A private PostgreSQL server, which a test may stop and start."""

    def __init__(self):
        found = [shutil.which("pg_ctl"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True)]
        if not any(found):
            assert not os.environ.get("CI"), "PostgreSQL is not installed"
            pytest.skip("PostgreSQL is not installed")
        self.programs = Path(next(filter(None, found))).parent
        self.folder, self.port = tempfile.mkdtemp(prefix="actune-pg-"), free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self.password = uuid.uuid4().hex
        self._run("initdb", "--auth=trust", "--username=actune", "--encoding=UTF8", "--locale=C", "--no-sync")
        self.start()

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder, *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k {self.folder}")

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def new_database(self):
        name, base = f"d{uuid.uuid4().hex}", f"postgresql://actune:{self.password}@127.0.0.1:{self.port}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{base}/{name}"

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

"""A Ray cluster on this machine's loopback, which ends with the process that started it."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from actune.errors import ActuneError, Unavailable
from service.dispatch import local_node
from service.dispatch.cluster import Cluster, Node
from service.settings import Settings, secret_in

# Ray reads these as it is imported. The first keeps it on loopback, whatever the platform.
LOCAL_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
}
_START_SECONDS = 120
DASHBOARD_PORT = 8265


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _claimed(claim: socket.socket, port: int) -> bool:
    """A dashboard takes seconds to start listening. Holding the same UDP port keeps another server off it meanwhile."""
    try:
        claim.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


class EmbeddedCluster(Cluster):
    can_grow = False

    def __init__(self, settings: Settings, usual_port: bool) -> None:
        self._token_file = settings.home / "ray-token"
        super().__init__("", secret_in(self._token_file), settings.dashboard_url)
        self._settings, self._claim = settings, socket.socket(type=socket.SOCK_DGRAM)
        self._port = DASHBOARD_PORT if usual_port and _claimed(self._claim, DASHBOARD_PORT) else 0
        self._failed_starts, self._answered = 0, False
        self._start()

    @property
    def python(self) -> list[str]:
        return local_node.python_in(self._folder)

    def python_here(self) -> list[str]:
        return self.python

    @property
    def sign_in(self) -> str:
        return f"The dashboard asks for the token in {self._token_file}."

    def _environment(self) -> dict[str, str]:
        dropped = ("ACTUNE_TOKEN", "RAY_ADDRESS", "RAY_AUTH_TOKEN", "RAY_API_SERVER_ADDRESS")
        environment = {name: value for name, value in os.environ.items() if name not in dropped}
        environment |= {"ACTUNE_HOME": str(self._settings.home), "RAY_AUTH_TOKEN_PATH": str(self._token_file)}
        # The cluster runs in ACTUNE_HOME, where relative paths would mean something else.
        if data := environment.get("ACTUNE_DATA_DIR"):
            environment["ACTUNE_DATA_DIR"] = str(Path(data).expanduser().resolve())
        if paths := environment.get("PYTHONPATH"):
            environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
        own = {"ACTUNE_DATABASE_URL": self._settings.database, "ACTUNE_STORAGE": self._settings.storage_uri}
        return environment | own | LOCAL_RAY

    def _start(self) -> None:
        self._port = free_port(self._port)
        # Unix sockets go in here, and their paths may have only about a hundred characters.
        self._folder = tempfile.mkdtemp(prefix="actune-", dir=None if len(tempfile.gettempdir()) < 20 else "/tmp")
        self.id, self.url = self._folder, f"http://127.0.0.1:{self._port}"
        options = {
            "include-dashboard": "true",
            "port": 0,
            "dashboard-port": self._port,
            "dashboard-agent-listen-port": 0,
            "ray-client-server-port": free_port(),  # never opened, but Ray checks it against the others
            "min-worker-port": 0,
            "max-worker-port": 0,
            "object-store-memory": 200_000_000,  # data is shared through mapped files instead
            "num-cpus": self._settings.cpus or (len(os.sched_getaffinity(0)) if _pinned() else None),
            "num-gpus": self._settings.gpus,
        }
        arguments = ["--head", "--block", *(f"--{k}={v}" for k, v in options.items() if v is not None)]
        with Path(self._folder, "head.log").open("wb") as log:
            self._head = subprocess.Popen(
                [sys.executable, "-P", "-m", "service.dispatch.head", self._folder, *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._settings.home,
                env=self._environment(),
                start_new_session=True,  # so that Ctrl-C reaches only the parent, which then stops in order
            )
            self._log = Path(log.name).open(errors="replace")  # noqa: SIM115
        self._answered, self._heard = False, time.monotonic()

    def nodes(self) -> list[Node]:
        try:
            nodes = super().nodes()
        except Unavailable:
            if not self._answered:
                raise Unavailable("the Ray cluster is starting") from None
            raise
        self._answered, self._failed_starts, self._heard = True, 0, time.monotonic()
        return nodes

    def keep_alive(self) -> None:
        if self._head.poll() is None and time.monotonic() - self._heard < _START_SECONDS:
            return
        last_words = " ".join(self._log.read().split())[-600:]
        self._failed_starts += not self._answered
        self._stop()
        self._start()
        if self._failed_starts >= 3:
            self._failed_starts = 0
            raise ActuneError(f"Ray does not start: {last_words}")

    def _stop(self) -> None:
        assert self._head.stdin is not None
        self._head.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._head.wait(15)
        if self._head.returncode != 0:  # it was killed before it could clear up
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._head.pid, signal.SIGKILL)
            shutil.rmtree(self._folder, ignore_errors=True)
        self._log.close()

    def close(self) -> None:
        self._stop()
        self._claim.close()
        super().close()


def _pinned() -> bool:
    """Whether this process may use only some of the cores. Ray would count them all."""
    return hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) < (os.cpu_count() or 0)

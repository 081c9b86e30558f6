"""A Ray cluster, through its dashboard's REST API."""

from dataclasses import dataclass
from typing import Any

import httpx

from actune.errors import ActuneError, Unavailable
from service.dispatch.launcher import PYTHON
from service.settings import Settings


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    memory: float = 0


class Cluster:
    """One that somebody else runs. It may gain or lose nodes."""

    can_grow = True

    def __init__(self, url: str, token: str | None, dashboard_url: str | None = None) -> None:
        self.id = self.url = url
        self.dashboard_url = dashboard_url
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(headers=headers, timeout=httpx.Timeout(30, connect=3), trust_env=False)

    @property
    def dashboard(self) -> str:
        return (self.dashboard_url or self.url).rstrip("/")

    @property
    def python(self) -> list[str]:
        """The command, on its head."""
        return ["python", "-P"]

    def python_here(self) -> list[str]:
        """The command, on this machine."""
        return PYTHON

    @property
    def sign_in(self) -> str:
        return "The dashboard asks for the cluster's RAY_AUTH_TOKEN."

    def _call(self, method: str, path: str, **options: Any) -> Any:
        try:
            response = self._http.request(method, self.url + path, **options)
            if response.status_code in (401, 403):
                raise Unavailable("the Ray cluster refused the token: set RAY_AUTH_TOKEN to the cluster's")
            return None if response.status_code == 404 else response.raise_for_status().json()
        except (httpx.HTTPError, ValueError) as error:
            raise Unavailable(f"the Ray cluster is not answering ({type(error).__name__})") from None

    def nodes(self) -> list[Node]:
        alive = {"limit": 10_000, "filter_keys": "state", "filter_predicates": "=", "filter_values": "ALIVE"}
        answer = self._call("GET", "/api/v0/nodes", params=alive)
        if not answer or not (found := answer["data"]["result"]["result"]):
            raise Unavailable("the Ray cluster is starting")
        totals = (node["resources_total"] for node in found)
        return [Node(total.get("CPU", 0), total.get("GPU", 0), total.get("memory", 0)) for total in totals]

    def submit(self, job: str, entrypoint: str, metadata: dict[str, str]) -> None:
        self._call("POST", "/api/jobs/", json={"submission_id": job, "entrypoint": entrypoint, "metadata": metadata})

    def ended(self, job: str) -> str | None:
        """The job's last words, or None while it is pending or running."""
        status = self._call("GET", f"/api/jobs/{job}")
        if status is None:
            return "the cluster has no record of its job"
        return None if status["status"] in ("PENDING", "RUNNING") else status.get("message") or status["status"]

    def log_of(self, job: str) -> str | None:
        """All that the job has printed, or None if the cluster has no record of it."""
        answer = self._call("GET", f"/api/jobs/{job}/logs", timeout=5)
        return answer and str(answer["logs"])

    def stop_job(self, job: str) -> None:
        self._call("POST", f"/api/jobs/{job}/stop")

    def keep_alive(self) -> None:
        """Start or restart the cluster, if it is ours to."""

    def close(self) -> None:
        self._http.close()


def attach(settings: Settings) -> Cluster:
    """The cluster at ACTUNE_RAY_ADDRESS."""
    address = settings.ray_address or ""
    if not address.startswith(("http://", "https://")):
        raise ActuneError("ACTUNE_RAY_ADDRESS must be the cluster's dashboard address, such as http://head:8265")
    if settings.database.startswith("sqlite"):
        raise ActuneError("a remote cluster cannot reach SQLite: set ACTUNE_DATABASE_URL to a PostgreSQL database")
    token = settings.ray_token_path.read_text().strip() if settings.ray_token_path else None
    token = settings.ray_token.get_secret_value() if settings.ray_token else token
    return Cluster(address.rstrip("/"), token, settings.dashboard_url)

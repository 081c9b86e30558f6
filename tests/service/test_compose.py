"""docker-compose.yml's own commands and environments, as local processes on loopback addresses."""

import contextlib
import importlib.metadata
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from outside import Guard
from processes import FAULTS, ROOT, Server, descendants, eventually, free_port, kill
from studies import TINY, slow

from actune.errors import ActuneError, StudyStopped
from service.dispatch.cluster import attach
from service.dispatch.study_queue import REFUSAL
from service.settings import Settings

VERSION = importlib.metadata.version("actune")
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


class Compose:
    def __init__(self, postgres):
        self.folder, self.running = Path(tempfile.mkdtemp(prefix="compose-", dir="/tmp")), []
        self.guard = Guard(self.folder)
        self.words = {
            "postgresql://actune@postgres:5432/actune": postgres.new_database(),
            **dict.fromkeys(("ray-head", "0.0.0.0"), "127.0.0.2"),
            **{port: str(free_port()) for port in ("6379", "8265", "10001")},
            **{volume: f"{self.folder}{volume}" for volume in ("/state", "/data", "/storage", "/secrets")},
        }

    def local(self, text):
        return re.sub("|".join(map(re.escape, self.words)), lambda match: self.words[match[0]], text)

    def environment(self, service):
        own = {name: self.local(value) for name, value in SERVICES[service].get("environment", {}).items()}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return self.guard.over({**os.environ, **own, "PATH": path})

    def command(self, service):
        with_defaults = re.sub(r"\$\{\w+:-(\w+)\}", r"\1", SERVICES[service]["command"])
        return shlex.split(self.local(with_defaults))

    def node(self, service, *extra):
        number = len(self.running)
        command = [*self.command(service), f"--node-ip-address=127.0.0.{2 + number}", *extra]
        # Unlike in the file, no node shares the server's data folder.
        own = {"ACTUNE_HOME": f"{self.folder}/node{number}", "ACTUNE_DATA_DIR": f"{self.folder}/node{number}/data"}
        environment = self.environment(service) | own
        with (self.folder / f"node{number}.log").open("w") as log:
            self.running.append(
                subprocess.Popen(
                    command, env=environment, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
                )
            )
        return self.running[-1]

    def healthy(self, service):
        check = [self.local(word) for word in SERVICES[service]["healthcheck"]["test"][1:]]
        return subprocess.run(check, env=self.environment(service), capture_output=True).returncode == 0

    def lose(self, node):
        if node.poll() is None:
            family = descendants(node.pid)
            os.killpg(node.pid, signal.SIGKILL)
            kill(family)
            node.wait()

    def close(self):
        for node in self.running:
            self.lose(node)
        for log in self.folder.glob("node*.log"):
            print(log.name, log.read_text()[-1500:])
        shutil.rmtree(self.folder, ignore_errors=True)


def test_the_file_is_valid_and_publishes_on_loopback_alone():
    assert all(port.startswith("127.0.0.1:") for service in SERVICES.values() for port in service.get("ports", ()))
    assert all("healthcheck" in service for name, service in SERVICES.items() if name != "secrets")
    if not shutil.which("docker") or subprocess.run(["docker", "compose", "version"], capture_output=True).returncode:
        pytest.skip("docker compose is not installed")
    subprocess.run(["docker", "compose", "--profile", "gpu", "config", "--quiet"], cwd=ROOT, check=True)


@pytest.mark.recovery
@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only one loopback address")
def test_a_cluster_that_gains_and_loses_nodes(postgres, tmp_path):
    with contextlib.closing(Compose(postgres)) as compose:
        subprocess.run(compose.command("secrets"), env=compose.environment("secrets"), check=True)
        compose.node("ray-head", f"--temp-dir={compose.folder}/ray")
        eventually(lambda: compose.healthy("ray-head"))
        status = ["ray", "status", "--address", compose.local("ray-head:6379")]

        def shows(pattern):
            said = subprocess.run(status, env=compose.environment("worker"), capture_output=True, text=True).stdout
            return re.search(pattern, said)

        # One after the other: nodes that share a machine can take the same port.
        doomed = compose.node("worker", "--num-cpus=1")
        eventually(lambda: shows("/1.0 CPU"))
        compose.node("worker", "--num-cpus=1")
        eventually(lambda: shows("/2.0 CPU"))
        command = [word.replace("127.0.0.2", "127.0.0.1") for word in compose.command("api")]
        with Server(tmp_path, command=[*command, "--plugin", FAULTS], **compose.environment("api")) as server:
            assert "token=" not in server.log.read_text()
            long = server.client.submit(slow(600, seeds=5))
            eventually(lambda: shows(r"\{'CPU': 1.0\}: 3\+ pending"), 180)  # those that two cores have no room for
            long.delete()
            eventually(lambda: not shows(r"\+ pending"))

            devices = {"name": "faulty", "how": "devices", "seconds": 25}  # until all four workers are up
            rows = "\n".join(["size,target", *(f"{n * 7 % 61},{'ab'[n % 2]}" for n in range(60))])
            packed = {
                **TINY,
                "dataset": server.http.put("/api/v1/datasets/rows.csv", content=rows).json()["dataset"],
                "activations": [],
                "baseline": devices,
                "seeds": 4,
                "resources": {"cpus": 0.5, "gpus": 0.5},
            }
            on_gpus, study = server.client.submit(packed), server.client.submit(slow(2, seeds=10))
            eventually(lambda: study.refresh().document["progress"]["finished"] >= 2)
            assert on_gpus.state == "queued" and "no node can hold" in on_gpus.document["reason"]
            eventually(lambda: shows(r"'GPU': 0.5\}: 1\+ pending"))

            compose.lose(doomed)
            compose.node("gpu-worker", "--num-cpus=3", "--num-gpus=2")
            assert list(study.wait(timeout=150, progress=False).trials().state) == ["completed"] * 10
            with pytest.raises(StudyStopped):
                on_gpus.wait(timeout=120, progress=False)
            assert sorted(error[-9:] for error in on_gpus.trials().error) == ["devices=0"] * 2 + ["devices=1"] * 2
            assert study.export("model", tmp_path / "model").stat().st_size > 1000
            assert study.trials().id[0] in study.log()
        assert compose.guard.homes("dashboard.py") and compose.guard.homes("default_worker.py")
        # Python's HTTP server, which serves a node's metrics, looks up the machine's own name as it starts.
        assert {entry["refused"] for entry in compose.guard.refused()} <= {socket.gethostname()}


def test_sqlite_is_refused_for_a_remote_cluster():
    with pytest.raises(ActuneError, match="cannot reach SQLite"):
        attach(Settings(ray_address="http://127.0.0.1:1"))


@pytest.mark.parametrize(
    ("version", "cause"), [("0.0.1", "but the server has 0.0.1"), (VERSION, "ACTUNE_DATABASE_URL is not set")]
)
def test_a_driver_refuses_another_version_or_no_database(version, cause):
    driver = subprocess.run(
        [sys.executable, "-m", "service.dispatch.driver", "id", "1", version], capture_output=True, text=True
    )
    assert driver.returncode and REFUSAL in driver.stderr and cause in driver.stderr

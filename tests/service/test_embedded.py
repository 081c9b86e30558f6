import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.dispatch import embedded
from service.settings import Settings


@pytest.fixture
def usual_port(monkeypatch):
    """In place of 8265, which another server on this machine may have."""
    monkeypatch.setattr(embedded, "DASHBOARD_PORT", port := embedded.free_port())
    return port


@pytest.fixture
def start():
    """Starts that many clusters at once. None of their dashboards listens yet when it returns."""

    def started(count):
        with ThreadPoolExecutor(count) as pool:
            clusters = list(pool.map(lambda _: embedded.EmbeddedCluster(Settings(), usual_port=True), range(count)))
        return [stack.enter_context(contextlib.closing(cluster)) for cluster in clusters]

    with contextlib.ExitStack() as stack:
        yield started


def port_of(cluster):
    return int(cluster.url.rpartition(":")[2])


def test_servers_started_at_once_get_a_dashboard_port_each(start, usual_port):
    ports = [port_of(cluster) for cluster in start(3)]
    assert len(set(ports)) == 3 and usual_port in ports


def test_the_usual_port_is_free_again_once_its_server_has_stopped(start, usual_port):
    (first,) = start(1)
    first.close()
    assert port_of(first) == port_of(*start(1)) == usual_port


def test_another_programs_port_is_left_alone(start, usual_port):
    with socket.create_server(("127.0.0.1", usual_port)):
        assert port_of(*start(1)) != usual_port

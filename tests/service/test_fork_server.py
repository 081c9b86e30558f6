import os
import signal
import subprocess
import sys

import psutil
import pytest
from processes import alive, eventually

from service.dispatch import fork_server
from service.dispatch.ray_command import RAY

pytestmark = pytest.mark.skipif(not fork_server.IS_POSSIBLE, reason="it runs on Linux alone")
PROBE = """
import os, sys, time
print(os.getpid(), "torch" in sys.modules, os.environ["WORD"], os.getcwd(), flush=True)
time.sleep(float(sys.argv[1]))
sys.exit(3)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forks")
    (folder / "probe.py").write_text(PROBE)
    command = [sys.executable, "-m", fork_server.__name__, folder]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(folder)}) as process:
        eventually((folder / "forks").exists)
        yield folder
        process.kill()


def launched(folder, seconds, server_folder=None):
    command = [*fork_server.python_in(server_folder or folder), "-m", "probe", str(seconds)]
    environment = os.environ | {"WORD": "hello", "PYTHONPATH": str(folder)}
    process = subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.PIPE, text=True)
    pid, *said = process.stdout.readline().split()
    return process, int(pid), said


@pytest.mark.parametrize("has_server", [True, False])
def test_a_process_has_its_launchers_surroundings_and_gives_its_status(folder, has_server):
    process, pid, said = launched(folder, 0, None if has_server else folder / "nowhere")
    assert said == [str(has_server), "hello", str(folder)]
    assert (process.wait(), pid != process.pid) == (3, has_server)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_either_ends_with_the_other(folder, number):
    process, pid, _ = launched(folder, 600)
    forked = psutil.Process(pid)
    process.send_signal(number)
    eventually(lambda: not alive([forked]), 10)

    process, pid, _ = launched(folder, 600)
    os.kill(pid, number)
    assert process.wait(10) == 128 + number


def test_a_node_starts_without_importing_serve():
    command = [sys.executable, "-X", "importtime", *RAY[1:], "start", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--head" in ended.stdout
    assert "ray.scripts.scripts" in ended.stderr and "ray.serve.api" not in ended.stderr


def test_a_studys_workers_and_its_driver_are_forks(server, finished):
    """This fails if Ray starts its workers in another way."""
    assert server.guard.homes("service.dispatch.fork_server")
    assert not server.guard.homes("default_worker.py") and not server.guard.homes("service.dispatch.driver")

import contextlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from processes import alive, eventually, kill

from service.checkers import Checkers
from service.dispatch import fork_server
from service.dispatch.ray_command import RAY

pytestmark = pytest.mark.skipif(not fork_server.IS_POSSIBLE, reason="it runs on Linux alone")
SERVER = """
import os, pathlib, sys
from service.dispatch import fork_server

def prepare():
    import fractions
    os.environ["SET_BY_AN_IMPORT"] = "kept"

fork_server.split_off(fork_server.listen(pathlib.Path(sys.argv[1])), prepare)
os.wait()
"""
PROBE = """
import os, sys, time
print(os.getpid(), "fractions" in sys.modules, os.environ["WORD"], os.getcwd(), os.getenv("SET_BY_AN_IMPORT"))
sys.stdout.flush()
time.sleep(float(sys.argv[1]))
sys.exit(3)
"""


@contextlib.contextmanager
def serving(folder):
    command = [sys.executable, "-c", SERVER, folder / "forks"]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(folder)}) as process:
        (server,) = eventually(psutil.Process(process.pid).children)
        try:
            yield server
        finally:
            kill([server])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forks")
    (folder / "probe.py").write_text(PROBE)
    with serving(folder):
        yield folder


def launched(folder, seconds, server_folder=None):
    command = [*fork_server.python_at((server_folder or folder) / "forks"), "-m", "probe", str(seconds)]
    environment = os.environ | {"WORD": "hello", "PYTHONPATH": str(folder)}
    process = subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.PIPE, text=True)
    pid, *said = process.stdout.readline().split()
    return process, int(pid), said


@pytest.mark.parametrize("has_server", [True, False])
def test_a_process_has_its_launchers_surroundings_and_gives_its_status(folder, has_server):
    process, pid, said = launched(folder, 0, None if has_server else folder / "nowhere")
    assert said == [str(has_server), "hello", str(folder), "kept" if has_server else "None"]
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


def test_a_fork_leads_a_group_but_stays_in_its_servers_session(folder):
    process, pid, _ = launched(folder, 600)
    found = os.getpgid(pid), os.getsid(pid)
    process.kill()
    process.wait()
    assert found == (pid, os.getsid(0))


def test_a_node_starts_without_importing_serve():
    command = [sys.executable, "-X", "importtime", *RAY[1:], "start", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--head" in ended.stdout
    assert "ray.scripts.scripts" in ended.stderr and "ray.serve.api" not in ended.stderr


def test_a_check_that_its_fork_server_takes_with_it_is_done_again(tmp_path):
    begun, checkers = tmp_path / "begun", Checkers(lambda: fork_server.python_at(tmp_path / "forks"))
    slow_at_first = ["sh", "-c", 'if [ -e "$0" ]; then echo done; else touch "$0"; sleep 20; fi', begun]
    with serving(tmp_path) as server, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(checkers.run, {}, subprocess.check_output, slow_at_first)
        eventually(begun.exists)
        family = server.children(recursive=True)
        server.kill()
        assert answer.result(15) == b"done\n"
        kill(family)


def test_a_checker_has_nothing_to_read_on_its_standard_input():
    with contextlib.closing(Checkers()) as checkers:
        assert checkers.run({}, os.read, 0, 10) == b""


def test_a_studys_workers_and_its_driver_are_forks(server, finished):
    """This fails if Ray starts its workers in another way."""
    assert server.guard.homes("service.dispatch.local_node")
    assert not server.guard.homes("default_worker.py") and not server.guard.homes("service.dispatch.driver")


def test_rays_own_processes_are_forks_and_no_client_server_is_among_them(server, finished):
    for title in ("actune::dashboard", "/monitor.py", "/log_monitor.py"):
        (fork,) = [process for process in server.family(title) if "-S" not in process.cmdline()]
        assert "service.dispatch.local_node" in fork.parent().cmdline()
        assert not server.guard.homes(title)
    assert not server.family("ray.util.client")


def test_the_imports_for_studies_leave_cuda_and_openmp_to_the_forks():
    """CUDA would keep the server's view of the cards, and OpenMP would wait for the server's threads."""
    script = """
import os, signal, socket, torch
from service.dispatch import local_node

torch.set_num_threads(2)
torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: os._exit(9)
local_node._prepare_for_studies(socket.socket(socket.AF_UNIX))
if child := os.fork():
    raise SystemExit(os.waitpid(child, 0)[1])
signal.alarm(30)
from actune import nn
print(int(nn.PReLU()(torch.ones(2**22).exp().log()).sum()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{2**22}\n"


def test_a_fork_may_use_threads_only_if_its_parent_had_none():
    script = """
import os
from actune.kernels import forks
forks.parent_has_no_threads()
for generation in range(2):
    if child := os.fork():
        os.waitpid(child, 0)
        break
    print(forks.in_child, flush=True)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]

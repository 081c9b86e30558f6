"""`ray start` for the embedded cluster: `python -m service.dispatch.local_node FOLDER ARGUMENTS`.

On Linux it first splits off two fork servers. One has imported Ray, for Ray's own Python processes. The other has also
imported torch and Actune, for workers, drivers and checkers. This rests on how Ray starts its processes, which
tests/service/test_fork_server.py holds.
"""

import gc
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from service.dispatch import fork_server, ray_command
from service.dispatch.launcher import PYTHON

_WITH_RAY, _WITH_TORCH = "ray-forks", "torch-forks"  # the servers' sockets
_FOR_STUDIES = (
    "torch.fx.experimental.symbolic_shapes",  # torch imports it late, for the survey of a model's sites
    "workers.trial",
    "workers.fusion",
    "actune.kernels.cpu",
    "service.submission",
    "service.dispatch.driver",
    "service.dispatch.tuner",
)
_WORKER_COMMAND = "--python_worker_command="


def python_in(folder: str) -> list[str]:
    """The quickest `python -P` for Actune's own code, given the folder of an embedded cluster."""
    return fork_server.python_at(Path(folder, _WITH_TORCH)) if fork_server.IS_POSSIBLE else PYTHON


def _prepare_for_studies(other_listener: socket.socket) -> None:
    other_listener.close()
    for name in _FOR_STUDIES:
        import_module(name)
    import_module("actune.kernels.forks").parent_has_no_threads()


def _start_processes_as_forks(folder: str) -> None:
    """Apart from the raylet's two agents, which must be its own children."""
    from ray._private import services

    start_process = services.start_ray_process
    plain, forked = (_WORKER_COMMAND + subprocess.list2cmdline(each) for each in ([sys.executable], python_in(folder)))

    def start(command: list[str], *arguments: Any, **options: Any) -> Any:
        if command[:2] in ([sys.executable, "-u"], [sys.executable, "-P"]):
            command = [*fork_server.python_at(Path(folder, _WITH_RAY)), *command[2:]]
        return start_process([word.replace(plain, forked) for word in command], *arguments, **options)

    services.start_ray_process = start


def _split_off_fork_servers(folder: str) -> None:
    with_ray, with_torch = (fork_server.listen(Path(folder, name)) for name in (_WITH_RAY, _WITH_TORCH))
    gc.disable()  # imports make many objects and little garbage
    import_module("ray")
    fork_server.split_off(with_torch, lambda: _prepare_for_studies(with_ray))
    ray_command.import_without_serve()
    fork_server.split_off(with_ray, lambda: None)
    gc.enable()
    _start_processes_as_forks(folder)


def _leave_out_the_client_server() -> None:
    """Nothing here connects by `ray://`, and Ray's command line cannot turn that off."""
    from ray._private.node import Node

    Node.start_ray_client_server = lambda self: None  # type: ignore[method-assign]


def main(folder: str, *arguments: str) -> None:
    if fork_server.IS_POSSIBLE:
        _split_off_fork_servers(folder)
    _leave_out_the_client_server()
    ray_command.main("start", "--temp-dir", folder, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])

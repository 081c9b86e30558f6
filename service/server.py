"""`actune serve`."""

import contextlib
import gc
import logging
import socket
import threading

import uvicorn
from fastapi import FastAPI

from actune.errors import ActuneError
from service.api.app import create_app
from service.runtime import Runtime
from service.settings import Settings
from service.start import running
from service.store.tokens import OWNER, Caller
from service.studies import Studies


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise ActuneError(f"cannot listen on {host}:{port} ({error.strerror}): choose another with --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _warm_up(studies: Studies) -> None:
    with contextlib.suppress(ActuneError):
        studies.preview({"dataset": "digits"})  # the first submission then finds torch imported
    gc.freeze()  # or each full collection would walk all that was imported, and stall every request


def _server(app: FastAPI) -> uvicorn.Server:
    # No access log: it would record sign-in links.
    return uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning", timeout_graceful_shutdown=2))


def serve_in_background(runtime: Runtime) -> str:
    """On a free port of the loopback, for as long as this process lives. Returns the address."""
    listener = _listen("127.0.0.1", 0)
    threading.Thread(target=_server(create_app(runtime)).run, args=[[listener]], daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def serve(settings: Settings, host: str, port: int, link: bool) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("service").setLevel(logging.INFO)
    with _listen(host, port) as listener, running(settings) as runtime:
        if runtime.studies.plugin_sources:  # a broken one should stop the start
            runtime.studies.load_plugins()
        app = create_app(runtime)
        name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        url = f"http://{name}:{listener.getsockname()[1]}"
        note = settings.home / "url"  # how the local command line finds this server
        note.write_text(url)
        print(f"Actune:        {url}" + (f"/?token={runtime.tokens.create(Caller(OWNER), 'link')}" if link else ""))
        print(f"Ray dashboard: {runtime.cluster.dashboard}  {runtime.cluster.sign_in}")
        print("API token:     " + ("ACTUNE_TOKEN" if settings.token else f"in {settings.home / 'token'}"), flush=True)
        threading.Thread(target=_warm_up, args=[runtime.studies]).start()
        try:
            _server(app).run([listener])
        finally:
            with contextlib.suppress(OSError):
                if note.read_text() == url:
                    note.unlink()

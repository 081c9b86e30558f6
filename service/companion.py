"""The process behind `actune.compare`: an embedded cluster on the usual store, which runs only its caller's studies.

Studies come over the private socket that is its argument, since they bring code and paths. The caller reads their
progress and results over REST. The socket closes however the caller ends, and then this process cancels them and ends.
"""

import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from actune.comparison.messages import Added, Address, Call
from actune.errors import ActuneError, SettingError
from search_spaces import document
from service.checkers import Imported
from service.settings import Settings
from service.start import running
from service.store.tokens import OWNER

if TYPE_CHECKING:
    from service.runtime import Runtime


class _Companion:
    def __init__(self, runtime: Runtime, connection: Connection) -> None:
        self._runtime, self._connection = runtime, connection
        self._adding = threading.Lock()

    def _add(self, call: Call) -> Added:
        studies = self._runtime.studies
        plugins = self._runtime.settings.plugin_sources() | call.plugins
        check: Any = Imported("service.own_study:check")
        checked = studies.checkers.run(plugins, check, document.parse(call.study), plugins, call)
        with self._adding:
            added = studies.add(checked, OWNER)
        assert added is not None
        design = checked.design
        dtype = design.arms[0].model["input_dtype"]
        return Added(study=added.id, plugins=plugins, shape=design.shape, outputs=design.outputs, input_dtype=dtype)

    def _open_api(self) -> Address:
        from service import server

        return Address(url=server.serve_in_background(self._runtime), token=self._runtime.settings.owner_token())

    def _answer(self, request: Call | None) -> None:
        try:
            self._connection.send((self._open_api() if request is None else self._add(request), []))
        except ActuneError as error:
            problems = getattr(
                error, "errors", [error if isinstance(error, SettingError) else SettingError(str(error))]
            )
            self._connection.send((None, [(problem.rule, problem.field) for problem in problems]))
        except Exception:
            traceback.print_exc()
            os.kill(os.getpid(), signal.SIGTERM)

    def serve(self) -> None:
        """Until the caller has gone, which must be noticed in the middle of a check too."""
        try:
            while True:
                threading.Thread(target=self._answer, args=[self._connection.recv()], daemon=True).start()
        except EOFError, ConnectionError:
            pass
        finally:
            self._adding.acquire()  # a study that was added from now on would be left in the queue


def main(descriptor: str) -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        settings = Settings.read()
        settings.ray_address = None  # another cluster could not read the caller's copies
        with running(settings, only_own=True) as runtime:
            runtime.studies.checkers.warm_up()
            _Companion(runtime, Connection(int(descriptor))).serve()
    except ActuneError as error:
        sys.exit(str(error))
    os._exit(0)  # a request may still be in progress


if __name__ == "__main__":
    main(*sys.argv[1:])

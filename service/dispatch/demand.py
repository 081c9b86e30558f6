"""Shows an autoscaler the trials that a study could start, if there were room for them.

An autoscaler sees only what waits in Ray, and Tune is given no more trials than fit. So each of the others has a task
that waits in its place and does nothing. Those end with the driver, so no node is ever kept for a study that has gone.
"""

import time
from collections.abc import Mapping
from typing import Any

import ray

_MOST_SHOWN = 64
_WORTH_A_NODE_SECONDS = 120  # a new node takes about this long
_EVERY_SECONDS = 5


def _nothing() -> None:
    pass


class Demand:
    def __init__(self) -> None:
        self._waiting: list[Any] = []
        self._task, self._shown_at = ray.remote(_nothing), time.monotonic()

    def show(self, trials: int, resources: Mapping[str, Any], seconds_left: float | None) -> None:
        if time.monotonic() - self._shown_at < _EVERY_SECONDS:
            return
        self._shown_at = time.monotonic()
        wanted = min(max(0, trials), _MOST_SHOWN) if (seconds_left or 0) > _WORTH_A_NODE_SECONDS else 0
        _, self._waiting = ray.wait(self._waiting, num_returns=len(self._waiting) or 1, timeout=0)
        while len(self._waiting) > wanted:
            ray.cancel(self._waiting.pop())
        while len(self._waiting) < wanted:
            self._waiting.append(self._task.options(num_cpus=resources["cpus"], num_gpus=resources["gpus"]).remote())

"""Starts Actune. The cluster takes longest, so it comes before the rest is even imported."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from service.dispatch.cluster import attach
from service.dispatch.embedded import EmbeddedCluster
from service.settings import Settings

if TYPE_CHECKING:
    from service.runtime import Runtime


@contextlib.contextmanager
def running(settings: Settings, only_own: bool = False) -> Iterator[Runtime]:
    """With `only_own`, it runs just the studies that it adds itself, and cancels them if it ends first."""
    cluster = attach(settings) if settings.ray_address else EmbeddedCluster(settings, usual_port=not only_own)
    with contextlib.closing(cluster):
        from service.runtime import running_on

        with running_on(cluster, settings, only_own) as runtime:
            yield runtime

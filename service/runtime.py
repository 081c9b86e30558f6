"""A running Actune: the store, a cluster and the queue between them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from service.datasets.uploads import Uploads
from service.dispatch.cluster import Cluster, attach
from service.dispatch.embedded import EmbeddedCluster
from service.dispatch.job_logs import JobLogs
from service.dispatch.study_queue import StudyQueue
from service.settings import Settings
from service.store.database import Database
from service.store.logs import LogStore
from service.store.tokens import TokenStore
from service.studies import Studies


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    studies: Studies
    uploads: Uploads
    logs: JobLogs
    tokens: TokenStore
    cluster: Cluster
    queue: StudyQueue


@contextlib.contextmanager
def open_store(settings: Settings) -> Iterator[Database]:
    with contextlib.closing(Database(settings.database)) as database:
        database.migrate()
        yield database


@contextlib.contextmanager
def running(settings: Settings, only_own: bool = False) -> Iterator[Runtime]:
    """With `only_own`, it runs just the studies that it adds itself, and cancels them if it ends first."""
    cluster = attach(settings) if settings.ray_address else EmbeddedCluster(settings, usual_port=not only_own)
    with contextlib.closing(cluster), open_store(settings) as database:
        studies = Studies(settings, database, local=only_own)
        logs = JobLogs(cluster, LogStore(database), when_ended=studies.conclude)
        queue = StudyQueue(settings, studies.store, cluster, logs, studies.tidy, only_own)
        studies.owner = queue.owner if only_own else None
        with contextlib.closing(studies), contextlib.closing(queue):
            yield Runtime(
                settings, studies, Uploads(settings, studies.store), logs, TokenStore(database), cluster, queue
            )

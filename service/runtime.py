"""A running Actune: the store, a cluster and the queue between them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from service.checkers import Checkers
from service.datasets.uploads import Uploads
from service.dispatch.cluster import Cluster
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
def running_on(cluster: Cluster, settings: Settings, only_own: bool) -> Iterator[Runtime]:
    with open_store(settings) as database:
        studies = Studies(settings, database, Checkers(cluster.python_here, forking=only_own))
        logs = JobLogs(cluster, LogStore(database), when_ended=studies.conclude)
        queue = StudyQueue(settings, studies.store, cluster, logs, studies.tidy, only_own)
        studies.owner = queue.owner if only_own else None
        with contextlib.closing(studies), contextlib.closing(queue):
            yield Runtime(
                settings, studies, Uploads(settings, studies.store), logs, TokenStore(database), cluster, queue
            )

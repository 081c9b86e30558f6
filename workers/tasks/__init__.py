"""The table of tasks. A task owns its loss and its scores on each example."""

from actune.options import Table
from workers.tasks import classification, language, regression
from workers.tasks.task import Task, TaskEntry

TASKS: Table[Task] = Table(
    "task", {"classification": classification.ENTRY, "regression": regression.ENTRY, "language_model": language.ENTRY}
)


def task_entry(name: str) -> TaskEntry:
    entry = TASKS.find(name)
    assert isinstance(entry, TaskEntry)
    return entry

"""Settles a study's task and metric, and how its data is to be read, from its spec and its data."""

from collections.abc import Mapping
from typing import Any

from actune.errors import SettingError
from actune.models import needs_of
from actune.models.needs import Needs
from actune.options import at, unknown
from search_spaces.metrics import Metric
from search_spaces.outline import Frame, Outline
from search_spaces.spec import Spec
from workers.datasets.description import Description
from workers.datasets.source import DatasetEntry
from workers.tasks import TASKS, task_entry


def _named_task(spec: Spec) -> str | None:
    """The task that the spec names, or the only one that has its metric."""
    if spec.task is not None:
        with at("task"):
            TASKS.find(spec.task)
        return spec.task
    if spec.metric is None:
        return None
    metrics = {task: [metric.name for metric in task_entry(task).metrics] for task in TASKS}
    owners = [task for task, names in metrics.items() if spec.metric in names]
    if not owners:
        raise SettingError(unknown("metric", spec.metric, [n for names in metrics.values() for n in names]), "metric")
    built_in = [task for task in owners if TASKS[task].family != "plugin"]
    if len(built_in or owners) > 1:
        raise SettingError(f"is needed, since {' and '.join(owners)} each have the metric `{spec.metric}`", "task")
    return (built_in or owners)[0]


def reading(spec: Spec, dataset: DatasetEntry) -> dict[str, Any]:
    """What the task and the model ask of the data's reader."""
    task, model = _named_task(spec), spec.model or dataset.model
    with at("model"):
        needs = needs_of(model) if model else Needs()
    of_model = {**needs.reading, **({"picture_side": needs.picture_side} if needs.picture_side else {})}
    return {
        **of_model,
        "folds": spec.folds or "auto",
        "task": task_entry(task).targets if task else of_model.get("task"),
    }


def _metric(name: str, task: str) -> Metric:
    metrics: Mapping[str, Metric] = {metric.name: metric for metric in task_entry(task).metrics}
    if name not in metrics:
        raise SettingError(f"for the task `{task}`, {unknown('metric', name, metrics)}", "metric")
    return metrics[name]


def outline(spec: Spec, dataset: DatasetEntry, data: Description) -> Outline:
    task = _named_task(spec) or data.task
    entry = task_entry(task)
    if entry.targets not in (None, data.task):
        rule = f"`{spec.task or spec.metric}` does not suit this data, whose targets are for {data.task}"
        raise SettingError(rule, "task" if spec.task else "metric")
    usual = dataset.metric if dataset.metric and task == data.task else entry.metrics[0].name
    return Outline(
        task=task,
        metric=_metric(spec.metric or usual, task),
        frame=Frame(tuple(data.shape), data.outputs, data.tokens),
        folds=data.folds,
        examples=data.sizes["train"] if data.sizes else spec.dataset.get("train_size") or dataset.examples,
        losses=entry.losses,
        model=dataset.model,
        training={**entry.training, **dataset.training},
    )

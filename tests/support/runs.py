"""Trials run in this process."""

from search_spaces import training
from workers.loop import Run
from workers.task import Numerics, Task, Training

VGG = {"name": "vgg", "blocks": [2, 2, 2], "width": 16}


def start(data, model=VGG, activation=None, seed=0, numerics=None, test=True, **settings):
    network = {"model": model, "changes": [{"activation": activation, "placement": "late"}] if activation else []}
    numerics = Numerics(**numerics or {})
    return Run(
        Task(
            network=network, training=Training(**training.completed(settings)), seed=seed, numerics=numerics, test=test
        ),
        data,
    )


def finish(run):
    list(run.advance())
    return run.curves, run.result.get("test_correct"), run.learned()

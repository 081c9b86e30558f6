"""Trials run in this process."""

from search_spaces.training import Training, completed
from workers.assembly import assemble
from workers.messages import Numerics, Recipe

VGG = {"name": "vgg", "blocks": [2, 2, 2], "width": 16}


def start(data, model=VGG, activation=None, seed=0, numerics=None, test=True, task=None, metric="accuracy", **settings):
    changes = [{"activation": activation, "placement": settings.pop("placement", "late")}]
    network = {"model": model, "changes": changes if activation else []}
    recipe = Recipe(
        network=network,
        training=Training(**completed(settings)),
        seed=seed,
        task=task or data.prepared.task,
        metric=metric,
        numerics=Numerics(**numerics or {}),
        test=test,
    )
    return assemble(recipe, data)


def finish(run):
    list(run.advance())
    return run.progress.curves, run.result.get("examples"), run.learned()

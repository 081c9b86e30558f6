"""The settings under `training`."""

from collections.abc import Mapping
from typing import Any

from actune.options import Option

_DEFAULT_LR = {"sgd": 0.05, "adamw": 0.003}

TRAINING = {
    "epochs": Option(int, 10, "passes over the training split", low=1, high=10_000),
    "batch_size": Option(int, 128, "examples in each step", low=2, high=65_536),
    "optimizer": Option(str, "sgd", "SGD with Nesterov momentum, or AdamW", choices=tuple(_DEFAULT_LR)),
    "lr": Option(float, None, "the schedule's peak; by default 0.05 for sgd and 0.003 for adamw", above=0),
    "momentum": Option(float, 0.9, "for adamw, its first beta", low=0, below=1),
    "weight_decay": Option(float, 5e-4, "never applied to orders or gates", low=0),
    "schedule": Option(str, "one_cycle", "of the learning rate", choices=("one_cycle", "cosine", "constant")),
    "augment": Option(str, "none", "each image's own shift, and mirror", choices=("none", "crop", "crop_flip")),
    "loss": Option(
        str, "cross_entropy", "squared error is against one-hot targets", choices=("cross_entropy", "squared_error")
    ),
}


def completed(given: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: option.default for name, option in TRAINING.items()} | dict(given)
    return values | {"lr": values["lr"] or _DEFAULT_LR[values["optimizer"]]}

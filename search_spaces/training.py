"""The settings under `training`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from actune.options import Option

MOST_BATCH = 65_536
USUAL_LR = {"sgd": 0.05, "adamw": 0.003, "lbfgs": 1.0}
_SCORINGS = 10  # of a run that is counted in steps


def _setting(kind: type, default: Any, help: str, **limits: Any) -> Any:
    return field(metadata={"option": Option(kind, default, help, **limits)})


@dataclass(frozen=True, kw_only=True)
class Training:
    """One trial's values. With `steps`, an epoch is the stretch between two scorings."""

    epochs: int = _setting(int, 10, "passes over the training split", low=1, high=10_000)
    steps: int | None = _setting(int, None, "updates in all, in place of `epochs`", low=1, high=10**8)
    batch_size: int = _setting(int, 128, "examples in each step", low=2, high=MOST_BATCH)
    optimizer: str = _setting(
        str, "sgd", "SGD with Nesterov momentum, AdamW, or L-BFGS on the whole split", choices=tuple(USUAL_LR)
    )
    lr: float = _setting(
        float,
        None,
        "the schedule's peak; by default tuned, from 0.05 for sgd and 0.003 for adamw; 1 for lbfgs",
        above=0,
    )
    momentum: float = _setting(float, 0.9, "for adamw, its first beta", low=0, below=1)
    beta2: float = _setting(float, 0.999, "adamw's second beta", low=0, below=1)
    weight_decay: float = _setting(float, 5e-4, "never applied to an activation's parameters", low=0)
    schedule: str = _setting(str, "one_cycle", "of the learning rate", choices=("one_cycle", "cosine", "constant"))
    warmup_steps: int = _setting(int, 0, "steps of linear warm-up, before the schedule begins", low=0, high=10**8)
    final_lr_share: float = _setting(float, 0.0, "the share of `lr` that the schedule falls to", low=0, high=1)
    gradient_clip: float | None = _setting(float, None, "the largest norm of all gradients together", above=0)
    augment: str = _setting(str, "none", "each image's own shift, and mirror", choices=("none", "crop", "crop_flip"))
    loss: str | None = _setting(
        str,
        None,
        "by default the task's; for classes, squared error is against one-hot targets",
        choices=("cross_entropy", "squared_error", "absolute_error"),
    )

    @property
    def full_batch(self) -> bool:
        """Whether every step is on the whole training split, which is then computed `batch_size` at a time."""
        return self.optimizer == "lbfgs"


TRAINING: dict[str, Option] = {setting.name: setting.metadata["option"] for setting in fields(Training)}


def completed(given: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: option.default for name, option in TRAINING.items()} | dict(given)
    values["lr"] = values["lr"] or USUAL_LR[values["optimizer"]]
    if values["steps"]:
        values["epochs"] = min(_SCORINGS, values["steps"])
    return values

"""Trials as Ray Tune runs them. The driver imports this file too, so torch is imported only on a worker."""

import gc
import os
from typing import Any

from ray import tune

from workers.messages import Order
from workers.node import keep_freed_memory

os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"


class Trial(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpus"], "GPU": config["gpus"]}])

    def setup(self, config: dict[str, Any]) -> None:
        keep_freed_memory()
        gc.disable()  # a fifth of torch's import would go to looking for garbage
        self.reset_config(config)
        gc.freeze()
        gc.enable()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        from workers.trial import turns

        self.turns = turns(Order.from_json(new_config["order"]))
        return True

    def step(self) -> dict[str, Any]:
        return {"report": next(self.turns).to_json()}

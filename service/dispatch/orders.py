"""Turns a study's planned trials into orders for its workers."""

from typing import Any

from search_spaces.training import Training
from search_spaces.trials import Trial
from service.dispatch.ledger import Ledger
from service.provenance import provenance
from service.store.tables import Study
from workers.messages import Numerics, Order, Recipe, Sources


class Orders:
    def __init__(self, study: Study, execution: dict[str, Any], data_key: str, ledger: Ledger) -> None:
        self._study, self._data_key, self._ledger = study, data_key, ledger
        self._numerics = Numerics(**execution["numerics"])
        self._provenance = provenance(study, execution)

    def _recipe(self, trial: Trial) -> Recipe:
        plan = self._ledger.plan
        network, training = plan.design.configure(plan.arm_of(trial), trial.params)
        return Recipe(
            network=network,
            training=Training(**training),
            seed=trial.seed,
            task=plan.design.task,
            metric=plan.design.metric.name,
            fold=trial.fold,
            numerics=self._numerics,
            test=trial.stage == "confirm",
        )

    def __call__(self, trial: Trial) -> Order:
        study, ledger = self._study, self._ledger
        return Order(
            study=study.id,
            trial=trial.id,
            recipe=self._recipe(trial),
            sources=Sources(**study.sources),
            data_key=self._data_key,
            storage=ledger.storage,
            time_limit=study.spec["limits"]["trial_seconds"],
            pauses=ledger.plan.pauses(trial),
            keep_model={"arm": trial.arm, "provenance": self._provenance} if ledger.keeps_model(trial) else None,
        )

"""Turns a study's planned trials into orders for its workers."""

from dataclasses import asdict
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
        self._execution, self._provenance = execution, provenance(study, execution)
        stored = execution["numerics"]
        self._numerics = Numerics(**stored | {"converters": tuple(stored["converters"])})

    def _fall_back(self, numerics: Numerics, note: str) -> None:
        if numerics != self._numerics:  # several trials may find the same fault
            notes = [*self._execution.get("notes", []), note]
            self._numerics, self._execution = numerics, self._execution | {"numerics": asdict(numerics), "notes": notes}
            self._ledger.change(execution=self._execution)

    def give_up_graphs(self, cause: str | None) -> None:
        self._fall_back(self._numerics.without_graphs(), f"The study runs without CUDA graphs, after {cause}")

    def give_up_fused_layers(self, arm: str, cause: str | None) -> None:
        note = f"The study runs each layer as the model wrote it, and so more slowly: in {arm} when fused, {cause}."
        self._fall_back(self._numerics.unfused(), note)

    def give_up_fast_paths(self, arm: str, cause: str | None) -> None:
        note = f"The study runs on torch's plain operators, and so more slowly: with the fast paths for {arm}, {cause}."
        self._fall_back(self._numerics.plain(), note)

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

"""Finished trials as rows of Optuna's database. Its `add_trial` makes several queries for each value."""

import json
from collections.abc import Iterable
from typing import Any

from optuna import Study
from optuna.distributions import distribution_to_json
from optuna.storages import RDBStorage
from optuna.storages._rdb import models
from optuna.trial import FrozenTrial


def _rows(trial: FrozenTrial) -> Iterable[tuple[type[Any], dict[str, Any]]]:
    for objective, value in enumerate(trial.values or ()):
        stored, kind = models.TrialValueModel.value_to_stored_repr(value)
        yield models.TrialValueModel, {"objective": objective, "value": stored, "value_type": kind}
    for name, distribution in trial.distributions.items():
        param = {"param_name": name, "param_value": distribution.to_internal_repr(trial.params[name])}
        yield models.TrialParamModel, param | {"distribution_json": distribution_to_json(distribution)}
    for key, attribute in trial.user_attrs.items():
        yield models.TrialUserAttributeModel, {"key": key, "value_json": json.dumps(attribute)}
    table = models.TrialIntermediateValueModel
    for step, value in trial.intermediate_values.items():
        stored, sort = table.intermediate_value_to_stored_repr(value)
        yield table, {"step": step, "intermediate_value": stored, "intermediate_value_type": sort}


def fill(storage: RDBStorage, study: Study, trials: list[FrozenTrial]) -> None:
    """`study` has no trials yet."""
    study_id = storage.get_study_id_from_name(study.study_name)
    parents = [
        models.TrialModel(
            study_id=study_id,
            number=number,
            state=trial.state,
            datetime_start=trial.datetime_start,
            datetime_complete=trial.datetime_complete,
        )
        for number, trial in enumerate(trials)
    ]
    with storage.scoped_session() as session:
        session.add_all(parents)
        session.flush()
        tables: dict[type[Any], list[dict[str, Any]]] = {}
        for parent, trial in zip(parents, trials, strict=True):
            for table, row in _rows(trial):
                tables.setdefault(table, []).append(row | {"trial_id": parent.trial_id})
        for table, rows in tables.items():
            session.execute(table.__table__.insert(), rows)
        session.commit()

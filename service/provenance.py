"""What every export and saved model records about the study behind it."""

from typing import Any

from search_spaces.design import Design
from service.store.tables import Study


def provenance(study: Study, execution: dict[str, Any]) -> dict[str, Any]:
    return {
        "study": study.id,
        "spec": study.spec,
        "task": study.design["task"],
        "metric": study.design["metric"]["name"],
        "seeds": Design(**study.design).confirm_seeds,
        "folds": study.design.get("folds", 1),
        "fingerprint": execution.get("data", {}).get("fingerprint"),
        "versions": execution.get("versions"),
        "hardware": execution.get("hardware", {}).get("name"),
        "precision": execution.get("numerics", {}).get("precision"),
    }

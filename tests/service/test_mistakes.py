import pytest


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ("{dataset: digits, activations: [gatd], training: {lr: -1}}", ["activations.0", "training.lr"]),
        ("{dataset: digts, model: {name: mlp, depth: 0, width: 0}}", ["dataset", "model.depth", "model.width"]),
        ("{dataset: digts, sede: 1, placements: [all, erly]}", ["dataset", "placements.1", "sede"]),
        ("{baseline: rlu, references: [mpl], search: {top: 0}}", ["baseline", "dataset", "references.0", "search.top"]),
        # What follows only from another mistake is not one.
        ("{dataset: digits, mode: serch, search: {objectives: [score, latency]}}", ["mode"]),
        ("{dataset: digits, model: 5, placements: ['last:99'], training: 5}", ["model", "training"]),
        ("{dataset: digits, priority: high, activations: [{name: gelu, label: mine}]}", ["priority"]),
    ],
)
def test_validate_names_each_field_at_fault_once(server, body, fields):
    errors = server.http.post("/api/v1/studies/validate", content=body).json()["errors"]
    assert sorted(error["field"] for error in errors) == fields

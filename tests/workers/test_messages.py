import math
from dataclasses import fields

import pytest

from search_spaces.training import Training, completed
from search_spaces.trials import TrialState
from workers.messages import Numerics, Order, Recipe, Report, Sources

RECIPE = Recipe(
    network={"model": {"name": "mlp"}, "changes": [{"activation": {"name": "gated"}, "placement": "late"}]},
    training=Training(**completed({"steps": 25, "lr": 0.1 + 0.2, "gradient_clip": 1e-300})),
    seed=2**62 + 1,
    task="regression",
    metric="rmse",
    fold=3,
    numerics=Numerics(threads=2, precision="bf16", converters=("fused_layers",)),
    test=True,
)
ORDER = Order(
    study="s",
    trial="t",
    recipe=RECIPE,
    sources=Sources(dataset={"path": "é\n'.csv"}, confined=True, reading={"task": None}, plugins={"a.py": "\0\\"}),
    data_key="k",
    storage="/files",
    time_limit=1.5,
    pauses=[1, 6],
    keep_model={"arm": "gated@late"},
)
REPORTS = [
    Report(),
    Report(state=TrialState.COMPLETED, done=1, curves={"val_rmse": [1e300, 1e-300]}, result={"test_rmse": 1 / 3}),
    Report(state=TrialState.FAILED, failure="error", error="a lone \udc80 from a file's name"),
]


@pytest.mark.parametrize("message", [ORDER, *REPORTS])
def test_a_message_comes_back_as_it_was_sent(message):
    back = type(message).from_json(message.to_json())
    assert back == message
    assert all(type(getattr(back, field.name)) is type(getattr(message, field.name)) for field in fields(message))


def test_a_report_never_carries_what_the_store_would_refuse():
    with pytest.raises(ValueError, match="not JSON compliant"):
        Report(curves={"val_loss": [math.nan]}).to_json()

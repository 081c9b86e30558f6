"""Runs that are counted in steps, and the fast paths that a run records."""

import pytest
from runs import finish, start

from workers import checkpoints

MLP = {"name": "mlp", "depth": 2, "width": 16}


@pytest.mark.parametrize(("steps", "scorings"), [(1, 1), (7, 7), (10, 10), (43, 10)])
def test_a_run_takes_exactly_its_steps(digits, monkeypatch, steps, scorings):
    run, shares = start(digits, MLP, steps=steps), []
    step = run.optimizer.step
    monkeypatch.setattr(
        run.optimizer, "step", lambda gradients, share: (shares.append(share), step(gradients, share))[1]
    )
    curves, *_ = finish(run)
    assert len(shares) == steps and run.share_done == 1
    assert {len(curve) for curve in curves.values()} == {scorings}


def test_steps_train_as_the_same_number_of_epochs_does(digits):
    by_epochs = finish(start(digits, MLP, epochs=3))
    by_steps = finish(start(digits, MLP, steps=3 * digits.steps(128)))
    assert by_steps[0]["val_loss"][-1] == by_epochs[0]["val_loss"][-1] and by_steps[1] == by_epochs[1]


@pytest.mark.parametrize("turns", [3, 17, 30])
def test_a_run_in_steps_is_restored_in_the_middle_of_a_pass(digits, turns):
    cut, restored, whole = (start(digits, MLP, steps=43, warmup_steps=5) for _ in range(3))
    for _ in zip(range(turns), cut.advance(), strict=False):
        pass
    checkpoints.restore(restored, checkpoints.save(cut))
    assert finish(restored) == finish(whole)


VGG = {"name": "vgg", "blocks": [1, 1], "width": 16}


@pytest.mark.parametrize(
    ("model", "numerics", "used"),
    [
        (MLP, {}, ["channels_last", "fused_layers", "dense_stack"]),
        (MLP, {"kernels": "plain"}, ["channels_last"]),
        (VGG, {"converters": ("channels_last", "fused_layers", "dense_stack")}, ["channels_last", "fused_layers"]),
        (VGG, {"converters": ()}, []),
    ],
)
def test_a_run_records_the_converters_that_suited_it(digits, model, numerics, used):
    run = start(digits, model, numerics=numerics, steps=1)
    finish(run)
    assert run.result["converters"] == used

import itertools
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from runs import VGG, finish, start

from actune.activations import ACTIVATIONS
from actune.options import Entry
from workers import footprint, graphs, verification
from workers.batches import Data
from workers.messages import GPU_CONVERTERS

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
ALTERNATING = {"name": "fractional_softplus", "frozen_epochs": 1}


@pytest.fixture
def on_gpu(digits):
    data = Data(digits.prepared, torch.device("cuda"))
    return lambda activation, **numerics: start(
        data,
        activation=activation,
        numerics={"device": "cuda", "converters": GPU_CONVERTERS, **numerics},
        epochs=6,
        batch_size=64,
        augment="crop",
    )


@needs_gpu
@pytest.mark.parametrize("numerics", [{"kernels": "plain"}, {"precision": "bf16"}])
def test_training_on_a_gpu(on_gpu, numerics):
    finish(run := on_gpu("gated", **numerics))
    assert run.result["test_accuracy"] > 0.9 and run.passes.gradients.graph is not None


@needs_gpu
@pytest.mark.parametrize("kernels", ["plain", "fused"])
def test_a_graph_trains_as_single_launches_do(on_gpu, monkeypatch, kernels):
    replayed, *_ = finish(run := on_gpu(ALTERNATING, kernels=kernels))
    assert run.passes.gradients.graph is not None
    monkeypatch.setattr(graphs, "pays", lambda *_: False)
    launched, *_ = finish(on_gpu(ALTERNATING, kernels=kernels))
    assert replayed["train_loss"] == pytest.approx(launched["train_loss"], rel=1e-3)


@needs_gpu
def test_the_host_does_not_wait_inside_an_epoch(on_gpu):
    steps = on_gpu("fractional_softplus").advance()
    list(itertools.islice(steps, 5))
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert len(list(itertools.islice(steps, 10))) == 10
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
def test_several_small_trials_fit(on_gpu):
    run = on_gpu("gated", kernels="plain")
    assert footprint.trials_per_gpu([run.recipe], run.data.prepared) > 1


def test_no_step_reads_a_value_back(digits):
    steps = start(digits, activation="fractional_softplus", numerics={"kernels": "plain"}, augment="crop").advance()
    next(steps)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        next(steps)
    called = {event.key for event in profile.key_averages()}
    assert "aten::convolution" in called and not called & {"aten::item", "aten::nonzero"}


def test_only_small_models_are_recorded(digits, monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "mine", Entry(lambda site: torch.nn.ReLU(), ""))
    monkeypatch.setattr(graphs, "Replayed", lambda gradients, model: gradients)

    def recorded(activation, model=VGG, **settings):
        run = start(digits, model, activation, numerics={"converters": GPU_CONVERTERS}, **settings)
        return "cuda_graph" in run.passes.converters

    assert recorded("gated") and recorded("gelu", "resnet20") and recorded("mine")
    assert not recorded("gated", batch_size=65_536)


@pytest.mark.parametrize(("peak", "total", "count"), [(0.5, 80, 8), (8, 24, 2), (9, 24, 1), (30, 24, 1)])
def test_trials_that_fit(peak, total, count):
    assert footprint.trials_that_fit(peak * 2**30, total * 2**30) == count


def test_fp32_is_fp32_and_convolutions_repeat(digits):
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic = True, False
    start(digits)
    assert torch.backends.cudnn.deterministic and not torch.backends.cudnn.allow_tf32


@needs_gpu
@pytest.mark.parametrize("numerics", [{"kernels": "plain"}, {"kernels": "fused"}, {"precision": "bf16"}])
def test_a_gpus_fast_paths_agree_with_the_plain_one(on_gpu, numerics):
    run = on_gpu("fractional_softplus", **numerics)
    assert verification.disagreement(run.recipe, run.data) is None


@needs_gpu
def test_convolutional_training_repeats_exactly(on_gpu):
    first, second = (finish(on_gpu("gated"))[0] for _ in range(2))
    assert first == second


@needs_gpu
def test_a_capture_that_fails_says_so():
    script = """
import torch
from workers import graphs
model, x = torch.nn.Linear(2, 2).cuda(), torch.ones(2, 2, device="cuda")
step = graphs.Replayed(lambda x, _: torch.tensor(model(x).sum().item()), model)
try:
    [step(x, x) for _ in range(graphs.STEPS_TO_A_REPLAY)]
except graphs.CaptureFailed:
    print("refused")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "refused\n"


@needs_gpu
@pytest.mark.parametrize("habit", ["counts", "python", "numpy", "torch"])
def test_a_step_that_changes_python_state_is_not_replayed(habit):
    model, x = torch.nn.Linear(2, 2).cuda(), torch.ones(2, 2, device="cuda")
    model.calls = 0

    def gradients(x, _):
        model.calls += habit == "counts"
        scale = {"python": random.random, "numpy": np.random.rand, "torch": lambda: torch.rand(()).item()}
        return model(x).sum() * scale.get(habit, float)()

    step = graphs.Replayed(gradients, model)
    with pytest.raises(graphs.CaptureFailed, match="outside the GPU"):
        for _ in range(graphs.STEPS_TO_A_REPLAY):
            step(x, x)

import itertools

import pytest
import torch
from runs import VGG, finish, start
from studies import designed

from actune.activations import ACTIVATIONS
from actune.options import Entry
from search_spaces.heaviest import heaviest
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


def test_only_small_models_of_known_code_are_recorded(digits, monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "mine", Entry(lambda site: torch.nn.ReLU(), ""))
    monkeypatch.setattr(graphs, "Replayed", lambda gradients, model: gradients)

    def recorded(activation, model=VGG, **settings):
        run = start(digits, model, activation, numerics={"converters": GPU_CONVERTERS}, **settings)
        return "cuda_graph" in run.passes.converters

    assert recorded("gated") and recorded("gelu", "resnet20")
    assert not recorded("mine") and not recorded("gated", batch_size=65_536)


@pytest.mark.parametrize(("peak", "total", "count"), [(0.5, 80, 8), (8, 24, 2), (9, 24, 1), (30, 24, 1)])
def test_trials_that_fit(peak, total, count):
    assert footprint.trials_that_fit(peak * 2**30, total * 2**30) == count


def test_memory_is_measured_at_every_choice_with_the_highest_numbers():
    design = designed(
        model={"name": "mlp", "depth": 2, "width": {"low": 8, "high": 64}},
        activations=[{"name": "gated", "granularity": {"choices": ["layer", "node"]}}],
        placements=["all"],
        training={"batch_size": {"choices": [64, 512, 32]}},
    )
    found = [
        (
            network["model"]["width"],
            settings["batch_size"],
            *(c["activation"]["granularity"] for c in network["changes"]),
        )
        for network, settings in heaviest(design)
    ]
    assert found == [(64, 512), (64, 512, "layer"), (64, 512, "node")]


def test_the_heaviest_vit_has_the_smallest_patch_and_can_be_built():
    model = {"name": "vit", "patch": {"choices": [1, 2, 4]}, "depth": {"low": 1, "high": 3}}
    model |= {"width": {"choices": [8, 12]}, "heads": {"choices": [4, 8]}}
    found = [network["model"] for network, _ in heaviest(designed(model=model, activations=[]))]
    assert [(m["patch"], m["depth"], m["width"], m["heads"]) for m in found] == [(1, 3, 12, 4)]


def test_fp32_is_fp32_and_convolutions_repeat(digits):
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic = True, False
    start(digits)
    assert torch.backends.cudnn.deterministic and not torch.backends.cudnn.allow_tf32


@needs_gpu
@pytest.mark.parametrize("numerics", [{"kernels": "plain"}, {"kernels": "fused"}, {"precision": "bf16"}])
def test_a_gpus_fast_paths_agree_with_the_plain_one(on_gpu, numerics):
    run = on_gpu("fractional_softplus", **numerics)
    assert verification.disagreement(run.recipe, run.data) is None

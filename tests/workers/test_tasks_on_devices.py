"""Every task and kind of model, as a worker runs it: checked, cut off and resumed. On a GPU, if there is one."""

import itertools

import pytest
import safetensors.torch
import torch
from runs import VGG, finish, start

from actune import saved
from workers import checkpoints, verification
from workers.batches import Data
from workers.datasets.cache import Request
from workers.messages import CPU_CONVERTERS, GPU_CONVERTERS

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MLP = {"name": "mlp", "depth": 2, "width": 32}
GPT = {"name": "gpt", "depth": 1, "heads": 2, "width": 32}
ADAMW = {"optimizer": "adamw", "lr": 0.003}
CASES = {
    "vgg": ("digits", VGG, "fractional_softplus", "auc", {"lr": 0.05, "augment": "crop"}),
    "resnet": ("digits", {"name": "resnet20", "width": 8}, "relu", "balanced_accuracy", {"lr": 0.05}),
    "vit": ("digits", {"name": "vit", "depth": 1}, "swiglu", "accuracy", ADAMW),
    "dropout": ("five_classes", MLP | {"dropout": 0.2}, "spline", "log_loss", {"lr": 0.05}),
    "regression": ("diabetes", MLP, "rational", "r2", ADAMW),
    "lbfgs": ("diabetes", MLP, "swish", "rmse", {"optimizer": "lbfgs", "batch_size": 512}),
    "field": ("photo", MLP, "sine", "psnr", ADAMW),
    "language": ("python_reference", GPT, "gated", "loss", ADAMW | {"batch_size": 8, "gradient_clip": 1.0}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_is_right_and_resumes_to_the_same_numbers(case):
    dataset, model, activation, metric, training = CASES[case]
    data = Data(Request({"name": dataset}, confined=True).prepare(), torch.device(DEVICE))
    numerics = {"device": DEVICE, "converters": GPU_CONVERTERS if DEVICE == "cuda" else CPU_CONVERTERS}

    def started():
        return start(data, model, activation, numerics=numerics, metric=metric, placement="all", steps=30, **training)

    curves, *_ = finish(whole := started())
    assert curves["train_loss"][-1] < curves["train_loss"][0]
    assert whole.learned(kept=True)["picture"]["kind"]
    assert verification.disagreement(whole.recipe, data) is None

    cut = started()
    list(itertools.islice(cut.advance(), 25))
    state = safetensors.torch.load(saved.to_bytes(checkpoints.save(cut)))
    resumed = started()
    checkpoints.restore(resumed, state)
    assert finish(resumed)[0]["train_loss"] == pytest.approx(curves["train_loss"], rel=1e-4)
    assert resumed.result[f"test_{metric}"] == pytest.approx(whole.result[f"test_{metric}"], rel=1e-3)

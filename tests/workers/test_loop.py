import itertools
import math
import subprocess
import sys

import pytest
import safetensors.torch
import torch
from published_formats import write_all
from runs import VGG, finish, start

from actune import saved
from actune.activations import ACTIVATIONS
from actune.models import MODELS
from actune.options import Entry
from search_spaces import presets, training
from search_spaces.training import Training
from service.submission import check
from workers import batches, checkpoints, layout
from workers.assembly import assemble, scaling_for
from workers.batches import Data, crop_and_flip
from workers.datasets.cache import Request
from workers.loop import Diverged
from workers.messages import Recipe
from workers.optimizers import OPTIMIZERS
from workers.schedules import SCHEDULES


def test_digits_reaches_the_reference_accuracy(digits):
    runs = [start(digits, seed=seed, epochs=6, batch_size=64, lr=0.05) for seed in range(3)]
    assert sum(finish(run) and run.result["test_accuracy"] for run in runs) / 3 > 0.98


@pytest.mark.parametrize(
    ("model", "settings", "floor"), [("mlp", {"epochs": 60, "lr": 0.2}, 0.65), ("cnn1d", {"epochs": 15}, 0.91)]
)
def test_mnist1d_reaches_the_published_accuracy(prepare, model, settings, floor):
    run = start(Data(prepare("mnist1d"), torch.device("cpu")), model, **settings)
    finish(run)
    assert run.result["test_accuracy"] > floor


def test_a_seed_fixes_everything_whatever_ran_before(digits):
    settings = {"model": {"name": "mlp", "dropout": 0.2}, "epochs": 2, "augment": "crop_flip"}
    first = finish(start(digits, **settings))
    other = finish(start(digits, seed=1, numerics={"threads": 2, "kernels": "plain"}, **settings))
    assert finish(start(digits, **settings)) == finish(start(digits, activation="relu", **settings)) == first != other


def test_arms_start_from_the_same_weights(digits):
    plain, gated = start(digits).model.state_dict(), start(digits, activation="gated").model.state_dict()
    assert all(torch.equal(tensor, gated[name]) for name, tensor in plain.items())


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("turns", [4, 9, 10, 11, 15])  # in an epoch, at its end, in validation, after it
def test_a_restored_run_ends_with_the_same_numbers(digits, optimizer, turns):
    def fresh():
        activation = {"name": "gated", "frozen_epochs": 1, "gate_cost": 0.1}
        model = {"name": "mlp", "dropout": 0.2} if turns % 2 else {"name": "vgg", "blocks": [1, 1], "width": 4}
        return start(digits, model, activation, epochs=3, optimizer=optimizer, augment="crop")

    cut = fresh()
    list(itertools.islice(cut.advance(), turns))
    state = safetensors.torch.load(saved.to_bytes(checkpoints.save(cut)))
    whole, resumed = finish(fresh()), fresh()
    checkpoints.restore(resumed, state)
    assert finish(resumed) == whole


@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_updates_are_those_of_torch_optimizers(name, momentum):
    models = [torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)]
    models[1].load_state_dict(models[0].state_dict())
    settings = {"optimizer": name, "lr": 0.1, "schedule": "constant", "momentum": momentum}
    ours = OPTIMIZERS[name](models[0], Training(**training.completed(settings)))
    common = {"params": models[1].parameters(), "lr": 0.1, "weight_decay": 5e-4}
    if name == "sgd":
        theirs = torch.optim.SGD(**common, momentum=momentum, nesterov=momentum > 0)
    else:
        theirs = torch.optim.AdamW(**common, betas=(float(momentum), 0.999))
    for x in torch.randn(4, 5, 3):
        for model in models:
            model(x).square().sum().backward()
        ours.step(lambda: torch.zeros(()), 1)
        theirs.step()
        theirs.zero_grad()
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict())


def test_schedules_peak_at_the_learning_rate():
    assert [SCHEDULES["one_cycle"](p) for p in (0, 0.3, 1)] == pytest.approx([0.04, 1, 0])
    assert [SCHEDULES["cosine"](p) for p in (0, 0.5, 1)] == pytest.approx([1, 0.5, 0])


@pytest.mark.parametrize("lr", [1e4, 1e30, 1e300])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_any_huge_learning_rate_diverges(digits, lr, optimizer):
    with pytest.raises(Diverged, match="loss was"):
        finish(start(digits, activation="gated", lr=lr, optimizer=optimizer, epochs=2))


def test_a_tune_trial_never_touches_the_test_split(digits, monkeypatch):
    monkeypatch.delitem(digits.splits, "test")
    run = start(digits, epochs=1, test=False)
    finish(run)
    assert not [name for name in run.result if name.startswith("test")]


def test_late_gates_learn_at_the_default_scale_and_their_record_is_bounded(digits):
    run = start(digits, activation="gated", epochs=4, batch_size=64)
    finish(run)
    assert run.result["movement"] > 0.02
    learned = finish(start(digits, {"name": "mlp", "depth": 2, "width": 8}, "gated", epochs=90, batch_size=1000))[2]
    (site,) = learned["sites"]
    assert (site["site"], learned["epochs"][0], learned["epochs"][-1]) == (2, 0, 90)
    assert len(site["history"]["relu"]["mean"]) == len(learned["epochs"]) <= 42


def test_each_image_has_its_own_crop_and_flip():
    image = torch.arange(1.0, 8 * 8 * 2 + 1).view(8, 8, 2)
    padded = torch.nn.functional.pad(image, (0, 0, 1, 1, 1, 1))
    crops = [padded[top : top + 8, left : left + 8] for top in range(3) for left in range(3)]
    draws = torch.rand(400, 3, generator=torch.Generator().manual_seed(0))
    for flip, expected in ((False, crops), (True, crops + [crop.flip(1) for crop in crops])):
        seen = crop_and_flip(image.expand(400, -1, -1, -1), draws, flip).unique(dim=0)
        assert torch.equal(seen, torch.stack(expected).unique(dim=0))


@pytest.mark.parametrize("batch_size", [7, 500, 5000])
def test_batches_are_the_same_however_many_are_prepared_at_once(digits, monkeypatch, batch_size):
    monkeypatch.setattr(batches, "_VALUES_AT_ONCE", 0)
    singly = list(digits.epoch(batch_size, "crop_flip", 3))
    assert len(singly) == digits.steps(batch_size)
    monkeypatch.setattr(batches, "_VALUES_AT_ONCE", 3 * 64 * batch_size)
    for skip in (0, 1, 4, len(singly)):
        torch.testing.assert_close(list(digits.epoch(batch_size, "crop_flip", 3, skip)), singly[skip:], rtol=0, atol=0)


def test_a_model_may_change_its_batch_in_place(digits):
    shift = torch.zeros((), requires_grad=True)
    for x, _ in itertools.islice(digits.epoch(4, "none", 0), 3):
        x.add_(shift).mul(shift + 1).sum().backward()
    assert math.isfinite(shift.grad) and shift.grad != 0


class Viewing(torch.nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.convolve, self.classify = torch.nn.Conv2d(shape[0], 4, 3), torch.nn.Linear(4 * 6 * 6, classes)

    def forward(self, x):
        return self.classify(self.convolve(x).relu().view(len(x), -1))


class ViewingReLU(torch.nn.Module):
    def forward(self, x):
        return x.view(len(x), -1).relu().view(x.shape)


@pytest.mark.parametrize(("model", "activation"), [("viewing", "gated"), (VGG, "viewing")])
def test_a_users_code_may_call_view(digits, monkeypatch, model, activation):
    monkeypatch.setitem(MODELS, "viewing", Entry(Viewing, "", family="plugin"))
    monkeypatch.setitem(ACTIVATIONS, "viewing", Entry(lambda site: ViewingReLU(), ""))
    finish(run := start(digits, model, activation, epochs=2, batch_size=64))
    assert run.result["test_accuracy"] > 0.7 and "fused_layers" in run.result["converters"]


def test_a_model_that_writes_through_a_view_keeps_the_standard_order():
    class Writing(torch.nn.Conv2d):
        def forward(self, x):
            y = super().forward(x)
            y.view(len(y), -1)[:, :50] = 0
            return y

    images = torch.randn(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)
    assert not layout.try_channels_last(Writing(3, 4, 3), images)


def test_streaming_gives_the_same_numbers(digits, monkeypatch):
    monkeypatch.setattr(batches, "_RESIDENT_BYTES", 0)
    streamed = Data(digits.prepared, torch.device("cpu"))
    assert streamed.examples.resident is None
    assert finish(start(streamed, epochs=1, augment="crop")) == finish(start(digits, epochs=1, augment="crop"))


@pytest.mark.parametrize(
    ("model", "sites", "parameters"),
    [("resnet20", 19, 269_434), ("resnet56", 55, 852_730), ("resnet18", 17, 11_172_810), ("vit", 4, 136_010)],
)
def test_models_have_their_known_sizes_and_train(digits, model, sites, parameters):
    run = start(digits, model, batch_size=4, numerics={"precision": "bf16"})
    next(run.advance())
    assert (run.shapes.site_count, sum(p.numel() for p in run.model.parameters())) == (sites, parameters)
    assert math.isfinite(run.loss_sum)


def test_a_torchvision_classifier_by_name_on_grey_images(prepare, data_dir):
    write_all(data_dir)
    run = start(
        Data(prepare("mnist"), torch.device("cpu")), "mobilenet_v3_small", "gated", epochs=1, batch_size=16, lr=0.001
    )
    assert len(finish(run)[2]["sites"]) == (run.shapes.site_count + 1) // 2


@pytest.mark.parametrize("name", presets.names())
def test_every_preset_trains_on_files_in_the_real_format(name, data_dir, monkeypatch):
    monkeypatch.setenv("ACTUNE_MODELS", "timm/resnet18.a1_in1k")
    write_all(data_dir)
    checked = check(presets.load(name), {}, None)
    design, sources = checked.design, checked.sources
    dataset = {key: value for key, value in sources.dataset.items() if not key.endswith("_size")}
    prepared = Request(dataset, True, sources.reading).prepare()
    for arm in {arm.model["name"]: arm for arm in design.arms[:2]}.values():
        network, settings = design.configure(arm, {"lr": 0.01, "activation.update_scale": 1})
        training = Training(**settings | {"batch_size": 2})
        recipe = Recipe(network=network, training=training, seed=0, task=design.task, metric=design.metric.name)
        run = assemble(recipe, Data(prepared, torch.device("cpu"), scaling=scaling_for(recipe)))
        list(itertools.islice(run.advance(), 2))
        assert run.progress.step == 2 and math.isfinite(run.loss_sum)


def test_dushkoffs_placements():
    arms = check(presets.load("dushkoff_cifar100"), {}, None).design.arms
    assert [arm.sites for arm in arms[1:3]] == [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12, 13]]


def test_building_a_network_does_not_import_the_compiler():
    script = """
import sys
from actune import network
for model in ("mlp", "vgg", "resnet20"):
    network.build({"model": model, "changes": [{"activation": "gated", "placement": "all"}]}, (1, 8, 8), 10)
    assert "torch._dynamo" not in sys.modules, model
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_loop_needs_no_service_library():
    blocked = [
        "ray",
        "pydantic",
        "fastapi",
        "optuna",
        "sqlalchemy",
        "yaml",
        "llvmlite",
        "pyarrow",
        "safetensors",
        "platformdirs",
    ]
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked})); import workers.assembly"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0

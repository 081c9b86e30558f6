import copy
import functools

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from runs import finish, start
from torch import nn

import actune
from actune import network
from actune.kernels import machine_code
from actune.nn import MODULES
from workers import dense_runs, fusion
from workers.kernels import convolution, max_pool

VGG, RESNET = {"name": "vgg", "blocks": [2], "width": 5, "head": 7}, {"name": "resnet20", "width": 3}
MLP = {"name": "mlp", "width": 9, "depth": 2}
TYPED = {"name": "formula", "f": "x * sigmoid(a * x) + b", "parameters": {"a": 1, "b": 0}, "bounds": {"a": [0, 1]}}
CASES = [
    *((VGG, name) for name in ("relu", "gelu", "gated", "prelu", {"name": "gated", "granularity": "node"})),
    (VGG, {"name": "fractional_softplus", "order": 0.4, "granularity": "layer"}),
    (VGG, {"name": "fractional_tanh", "learn": False}),
    (RESNET, "silu"),
    ({"name": "resnet20", "width": 14}, "softplus"),
    ({"name": "mlp", "width": 1, "depth": 2}, "gated"),
    (RESNET, "fractional_softplus"),
    *(({"name": "mlp", "width": 400, "depth": 3}, name) for name in ("elu", "gated", "fractional_softplus")),
    ({"name": "mlp", "width": 10}, {"name": "fractional_tanh", "granularity": "layer", "learn": False}),
    ({"name": "cnn1d", "depth": 3, "width": 6}, "gated"),
    *((model, name) for model in (VGG, MLP) for name in ("squared_relu", "spline", "rational", TYPED)),
]


@pytest.fixture(autouse=True)
def whatever_the_size(monkeypatch):
    monkeypatch.setattr(fusion, "_FEWEST_VALUES", 0)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def steps_of(output):
    """The name of each node in its backward pass."""
    seen, waiting = set(), [output.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    return " ".join(node.name() for node in seen)


def trained_once(model, x, forward):
    output = forward(x)
    output.square().sum().backward()
    return {"output": output, **model.state_dict(), **{f"by {n}": p.grad for n, p in model.named_parameters()}}


@pytest.mark.parametrize(("model", "activation"), CASES, ids=str)
def test_a_fused_model_trains_as_its_modules_do(model, activation):
    torch.manual_seed(0)
    shape = (2, 130) if model["name"] == "cnn1d" else (3, 12, 10)
    apart = network.build({"model": model, "changes": [{"activation": activation, "placement": "all"}]}, shape, 4)
    fused, x = copy.deepcopy(apart), torch.randn(9, *shape) + 3
    forward = fusion.fused(fused if len(shape) == 2 else fused.to(memory_format=torch.channels_last), winograd=True)
    found, true = trained_once(fused, x, forward), trained_once(apart, x.double(), apart.double())
    for name, value in true.items():
        assert (found[name] - value).abs().max() <= 2e-3 * max(1e-2, value.abs().max()), name
    before = copy.deepcopy(fused.eval().state_dict())
    with torch.no_grad():
        torch.testing.assert_close(forward(x), fused(x), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(fused.state_dict(), before, rtol=0, atol=0)
    assert not any("forward" in vars(module) for module in fused.modules())


def test_bfloat16_and_a_mean_far_from_zero():
    torch.manual_seed(0)
    apart = nn.Sequential(nn.BatchNorm2d(20), nn.Tanh())
    fused = fusion.fused(copy.deepcopy(apart), winograd=False)
    for x in (torch.randn(8, 20, 9, 9).bfloat16(), torch.randn(8, 20, 9, 9) + 3000):
        output = fused(x)
        assert output.dtype == x.dtype and "Normalised" in output.grad_fn.name()
        torch.testing.assert_close(output.double(), apart.double()(x.double()), atol=5e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(3, 5, 4, 6), (40, 37, 16, 18), (1, 16, 2, 2), (2, 1, 6, 4), (2, 8, 7, 6)])
def test_a_pool_is_torchs_own_even_with_ties_and_nan(dtype, shape):
    torch.manual_seed(0)
    x = torch.randint(-3, 3, shape).to(dtype).contiguous(memory_format=torch.channels_last)
    x[0, 0, 1, 0], x[-1, -1, 0, 1] = torch.nan, torch.inf
    found, true = max_pool.halved(x.requires_grad_()), nn.functional.max_pool2d(x, 2)
    assert ("Pooled" in found.grad_fn.name()) == (shape[2] % 2 == 0)
    torch.testing.assert_close(found, true, rtol=0, atol=0, equal_nan=True)
    for grad in (torch.randn_like(true), torch.randn(true.shape).to(dtype)):
        assert torch.equal(*(torch.autograd.grad(y, x, grad, retain_graph=True)[0] for y in (found, true)))


@pytest.fixture(params=[16, 64], ids=["AVX2", "AVX-512"])
def either_register_budget(request, monkeypatch):
    monkeypatch.setattr(machine_code, "WIDTH", request.param)
    monkeypatch.setattr(convolution, "_kernel", functools.cache(convolution._kernel.__wrapped__))


@pytest.mark.usefixtures("either_register_budget")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 5e-6), (torch.bfloat16, 4e-3)])
@pytest.mark.parametrize(
    ("shape", "outputs"), [((1, 1, 1, 1), 1), ((3, 5, 7, 10), 19), ((9, 32, 8, 8), 16), ((2, 50, 13, 33), 33)]
)
def test_a_convolution_and_its_gradients(shape, outputs, dtype, error, threads):
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    x, weight = torch.randn(shape).to(dtype), torch.randn(outputs, shape[1], 3, 3)
    grad = torch.randn(shape[0], outputs, *shape[2:]).to(dtype)

    def results(convolve, *inputs):
        out = convolve(*(tensor.requires_grad_() for tensor in inputs))
        return out, *torch.autograd.grad(out, inputs, grad.to(out.dtype))

    true = results(lambda x, weight: nn.functional.conv2d(x, weight, padding=1), x.double(), weight.double())
    found = results(convolution.convolved, x, weight)
    assert [tensor.dtype for tensor in found] == [dtype, dtype, torch.float32]
    for one, other, bound in zip(found, true, (error, error, 5e-6), strict=True):
        assert (one - other).abs().max() <= bound * other.abs().max()
    assert torch.equal(torch.autograd.grad(convolution.convolved(x.detach(), weight), weight, grad)[0], found[2])


def test_one_images_nan_reaches_no_other():
    x = torch.ones(3, 5, 6, 6).contiguous(memory_format=torch.channels_last)
    x[1] = torch.nan
    assert convolution.convolved(x, torch.ones(4, 5, 3, 3)).isnan().any((1, 2, 3)).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("changes", "winograd", "taken"),
    [
        ({}, True, True),
        ({"bias": True, "padding": "same"}, True, True),
        ({}, False, False),
        *(
            (change, True, False)
            for change in (
                {"stride": 2},
                {"padding": 0},
                {"dilation": 2},
                {"groups": 2},
                {"padding_mode": "reflect"},
                {"out_channels": 3},
            )
        ),
    ],
)
def test_which_convolutions_are_replaced(changes, winograd, taken):
    torch.set_num_threads(1)
    usual = {"in_channels": 16, "out_channels": 16, "kernel_size": 3, "padding": 1, "bias": False}
    layer, x = nn.Conv2d(**usual | changes), torch.randn(8, 16, 8, 8)
    for bf16 in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            found, true = fusion.fused(layer, winograd)(x), layer(x)
        assert ("Convolved" in steps_of(found)) == taken
        torch.testing.assert_close(found, true, rtol=0, atol=0.03 if bf16 else 1e-5)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("dropout", [0, 0.3])
@pytest.mark.parametrize(
    "activation",
    [
        "tanh",
        "swiglu",
        {"name": "gated", "frozen_epochs": 1, "gate_cost": 0.5},
        {"name": "gated", "granularity": "layer"},
        {"name": "fractional_softplus", "bounds": [0, 0.01]},
        TYPED,
    ],
    ids=str,
)
def test_reused_buffers_follow_plain_training_step_after_step(digits, activation, dropout, threads):
    def trained(kernels):
        model, numerics = {"name": "mlp", "width": 70, "dropout": dropout}, {"kernels": kernels, "threads": threads}
        finish(run := start(digits, model, activation, numerics=numerics, epochs=2, lr=0.02))
        return run.model.state_dict()

    torch.testing.assert_close(trained("fused"), trained("plain"), rtol=0, atol=2e-3)


@pytest.mark.parametrize(
    ("activation", "placement", "scale"),
    [*(("fractional_softplus", "late", scale) for scale in (1, 300)), ("geglu", "all", 1), ("reglu", "sites:1+3", 1)],
)
def test_a_lone_stacks_loss_and_gradients_are_torchs(activation, placement, scale):
    torch.manual_seed(0)
    changes = [{"activation": activation, "placement": placement}]
    model = network.build({"model": {"name": "mlp", "width": 9}, "changes": changes}, (2, 5, 3), 7)
    apart, x, labels = copy.deepcopy(model).double(), scale * torch.randn(33, 2, 5, 3), torch.randint(7, (33,))
    (true := nn.functional.cross_entropy(apart(x.double()), labels)).backward()
    assert dense_runs.lone_stack(model, False).fits(x.flatten(1))
    found = dense_runs.lone_stack(model, False).gradients(
        x.flatten(1), lambda logits: nn.functional.cross_entropy(logits, labels)
    )
    assert found.item() == pytest.approx(true.item(), rel=1e-5)
    for found, true in zip(model.parameters(), apart.parameters(), strict=True):
        assert (found.grad - true.grad).abs().max() <= 1e-3 * true.grad.abs().max()
    assert (
        dense_runs.lone_stack(network.build({"model": {"name": "mlp", "dropout": 0.1}, "changes": []}, (4,), 2), True)
        is None
    )


@pytest.mark.parametrize("activation", [*(name for name in MODULES if name != "formula"), TYPED], ids=str)
def test_every_family_is_fused(activation):
    changes = [{"activation": activation, "placement": "all"}]
    assert dense_runs.lone_stack(network.build({"model": MLP, "changes": changes}, (4,), 2), True)
    module = actune.adapt(nn.Sequential(nn.BatchNorm1d(4), nn.ReLU()), torch.ones(2, 4), activation, preserve=True)
    assert "Normalised" in fusion.fused(module, winograd=False)(torch.randn(8, 4)).grad_fn.name()


class Mine(nn.Module):
    """A user's network, whose `tail(self, y, x)` is given a batch norm's result and its input."""

    def __init__(self, tail):
        super().__init__()
        self.convolution, self.tail = nn.Conv2d(16, 16, 3, padding=1), tail
        self.norm, self.other, self.act = nn.BatchNorm2d(16), nn.BatchNorm2d(16), nn.ReLU(inplace=True)

    def forward(self, x):
        x = self.convolution(x)
        return self.tail(self, self.norm(x), x)


def residual(self, y, x):
    y += self.other(x)
    return self.act(y)


def in_place_and_unassigned(self, y, x):
    y.relu_()
    return y * 2


def looked_at(self, y, x):
    with torch.no_grad():
        size = y.abs().mean()
    return F.relu(y) / size


TAILS = {
    "function": (lambda self, y, x: F.max_pool2d(F.relu(y), 2), 1),
    "in place after others": (lambda self, y, x: F.max_pool2d(self.convolution(y).relu_(), 2).relu_(), 0),
    "method": (lambda self, y, x: y.tanh() * y.shape[1] * y.size(0), 1),
    "settings": (lambda self, y, x: F.leaky_relu(y, 0.01, True), 1),
    "other settings": (lambda self, y, x: F.gelu(y, approximate="tanh"), 0),
    "residual": (residual, 1),
    "shortcut first": (lambda self, y, x: F.silu(x + y), 1),
    "scaled sum": (lambda self, y, x: F.silu(torch.add(x, y, alpha=2)), 0),
    "used twice": (lambda self, y, x: torch.sigmoid(y) * y + F.elu(y), 1),
    "sum and part": (lambda self, y, x: torch.cat([y, F.relu(y + x)]), 1),
    "part after sum": (lambda self, y, x: F.relu(y + x) + y, 1),
    "in place": (in_place_and_unassigned, 1),
    "doubled": (lambda self, y, x: F.relu(y + y), 0),
    "shared norm": (lambda self, y, x: F.relu(self.norm(x * x)) + y, 1),
    "unused": (lambda self, y, x: x * 1, 0),
    "measured": (lambda self, y, x: F.relu(x) / y.norm(), 0),
    "returned": (lambda self, y, x: y, 0),
    "looked at": (looked_at, 0),
    "frozen norm": (lambda self, y, x: F.relu(self.other.eval()(y)), 0),
}


@pytest.mark.parametrize("case", TAILS)
def test_a_users_model_computes_what_it_says(case):
    torch.manual_seed(0)
    tail, fusions = TAILS[case]
    apart, x = Mine(tail), torch.randn(8, 16, 8, 8).contiguous(memory_format=torch.channels_last)
    fused = copy.deepcopy(apart)
    found, true = trained_once(fused, x, fusion.fused(fused, winograd=True)), trained_once(apart, x, apart)
    assert type(found["output"]) is torch.Tensor and steps_of(found["output"]).count("Normalised") == fusions
    for name in true.keys() - {"by convolution.bias"}:  # before a norm, that is nothing but rounding
        scale = 1 if true[name] is None else max(1, float(true[name].detach().abs().max()))
        torch.testing.assert_close(found[name], true[name], rtol=0, atol=5e-3 * scale, msg=name)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, grad: -grad)


def changed_meanwhile(self, y, x):
    total = y + (shortcut := x * 2)
    shortcut.zero_()
    return F.relu(total)


@pytest.mark.parametrize("tail", [lambda self, y, x: Reversed.apply(y), changed_meanwhile])
def test_what_cannot_be_deferred_raises_and_is_never_wrong(tail):
    with pytest.raises(RuntimeError, match="batch norm's"):
        fusion.fused(Mine(tail), winograd=False)(torch.randn(8, 16, 8, 8)).sum().backward()


@pytest.mark.parametrize("activation", [None, "gelu", "gated"])
@pytest.mark.parametrize("source", ["torchvision", "timm", "by hand"])
def test_every_arm_of_anyones_network_is_fused_alike(source, activation):
    model, count = {
        "torchvision": lambda: (torchvision.models.resnet18(), 17),
        "timm": lambda: (timm.create_model("resnet10t"), 11),
        "by hand": lambda: (nn.Sequential(nn.Conv2d(3, 16, 3), Mine(TAILS["function"][0]), Mine(residual)), 2),
    }[source]()
    x = torch.randn(4, 3, 34, 34)
    model = actune.adapt(model, x, activation, placement="all") if activation else model
    assert steps_of(fusion.fused(model.train(), winograd=False)(x)).count("Normalised") == count


def test_a_users_subclass_and_hooks_still_run():
    class Doubled(nn.ReLU):
        def forward(self, x):
            return 2 * super().forward(x)

    hooked = nn.ReLU()
    hooked.register_forward_hook(lambda module, inputs, output: output + inputs[0])
    for first in (nn.BatchNorm1d(4), nn.Linear(4, 4)):
        for activation in (Doubled(), hooked, nn.LeakyReLU(0.3)):
            model, x = nn.Sequential(first, activation), torch.randn(8, 4)
            torch.testing.assert_close(fusion.fused(model, winograd=False)(x), model(x), rtol=0, atol=1e-5)


def test_linear_layers_that_run_twice_keep_both_passes():
    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.tower = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))

        def forward(self, x):
            return self.tower(x) * self.tower(x.flip(0))

    apart, x = Twice(), torch.randn(8, 4)
    fused = copy.deepcopy(apart)
    found, true = trained_once(fused, x, fusion.fused(fused, winograd=False)), trained_once(apart, x, apart)
    assert steps_of(found["output"]).count("Stacked") == 1
    torch.testing.assert_close(found, true, rtol=0, atol=1e-5)

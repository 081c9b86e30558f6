import copy

import pytest
import torch
from torch import nn

from actune import network
from actune.kernels import max_pool
from workers import fusion

VGG, RESNET = {"name": "vgg", "blocks": [2], "width": 5, "head": 7}, {"name": "resnet20", "width": 3}
CASES = [
    *((VGG, name) for name in ("relu", "gelu", "gated", "prelu", {"name": "gated", "granularity": "node"})),
    (VGG, {"name": "fractional_softplus", "order": 0.4, "granularity": "layer"}),
    (VGG, {"name": "fractional_tanh", "learn": False}),
    (RESNET, "silu"),
    (RESNET, "fractional_softplus"),
    *(({"name": "mlp", "width": 400, "depth": 3}, name) for name in ("elu", "gated", "fractional_softplus")),
    ({"name": "mlp", "width": 10}, {"name": "fractional_tanh", "granularity": "layer", "learn": False}),
    ({"name": "cnn1d", "depth": 3, "width": 6}, "gated"),
]


@pytest.fixture(autouse=True)
def whatever_the_size(monkeypatch):
    monkeypatch.setattr(fusion, "_FEWEST_VALUES", 0)


def trained_once(model, x):
    output = model(x)
    output.square().sum().backward()
    return {"output": output, **model.state_dict(), **{f"by {n}": p.grad for n, p in model.named_parameters()}}


@pytest.mark.parametrize(("model", "activation"), CASES, ids=str)
def test_a_fused_model_trains_as_its_modules_do(model, activation):
    torch.manual_seed(0)
    shape = (2, 130) if model["name"] == "cnn1d" else (3, 12, 10)
    apart = network.build({"model": model, "changes": [{"activation": activation, "placement": "all"}]}, shape, 4)
    fused, x = copy.deepcopy(apart), torch.randn(9, *shape) + 3
    fusion.fuse(fused if len(shape) == 2 else fused.to(memory_format=torch.channels_last))
    found, true = trained_once(fused, x), trained_once(apart.double(), x.double())
    for name, value in true.items():
        assert (found[name] - value).abs().max() <= 2e-3 * max(1e-2, value.abs().max()), name
    assert torch.equal(fused.eval()(x), type(fused).forward(fused, x))


def test_bfloat16_and_a_mean_far_from_zero():
    torch.manual_seed(0)
    apart = nn.Sequential(nn.BatchNorm2d(20), nn.Tanh())
    fusion.fuse(fused := copy.deepcopy(apart))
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


def test_what_a_plugin_changed_is_left_alone():
    class ReLU(nn.ReLU):
        pass

    hooked = nn.ReLU()
    hooked.register_forward_hook(lambda *_: None)
    for activation in (ReLU(), hooked, nn.LeakyReLU(0.3)):
        fusion.fuse(model := nn.Sequential(nn.BatchNorm1d(4), activation))
        assert "Normalised" not in model(torch.randn(8, 4)).grad_fn.name()

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch.utils.checkpoint import checkpoint

from actune import adapt, sites
from actune.errors import SettingError, UnsupportedModelError
from actune.nn import Adaptive, Gated

IMAGE, ROW = torch.randn(2, 3, 32, 32), torch.randn(5, 4)


class Net(nn.Module):
    """Three linear layers and a shared in-place ReLU, wired by `body`."""

    def __init__(self, body):
        super().__init__()
        self.a, self.b, self.c = (nn.Linear(4, 4) for _ in range(3))
        self.relu = nn.ReLU(inplace=True)
        self.body = body

    def forward(self, x):
        return self.body(self, x)


def shared(m, x):
    return m.c(m.relu(m.b(m.relu(m.a(x)))))


def functional(m, x):
    return m.c(m.b(F.relu(m.a(x), inplace=True)).relu())


def mixed(m, x):
    return m.c(torch.relu(input=m.b(m.relu(m.a(x)))))


def result_unused(m, x):
    x = m.a(x)
    m.relu(x)
    x = m.b(x)
    x.relu_()
    return m.c(x)


def input_overwritten(m, x):
    x = m.a(x)
    y = F.relu(x)
    x.zero_()
    return m.c(F.relu(m.b(y + x)))


each_wiring = pytest.mark.parametrize("body", [shared, functional, mixed, result_unused, input_overwritten])


def adaptive_modules(model):
    return [module for module in model.modules() if isinstance(module, Adaptive)]


@each_wiring
@pytest.mark.parametrize(
    ("placement", "first", "second"),
    [("early", torch.tanh, F.relu), ("late", F.relu, torch.tanh), ("all", torch.tanh, torch.tanh)],
)
def test_exactly_the_chosen_calls_change(body, placement, first, second):
    model = Net(body)
    before = model(ROW)
    assert len(sites(model, ROW)) == 2
    adapted = adapt(model, ROW, "tanh", placement)
    torch.testing.assert_close(adapted(ROW), model.c(second(model.b(first(model.a(ROW))))))
    assert torch.equal(model(ROW), before)


@each_wiring
def test_adapted_models_train_copy_and_adapt_again(body):
    model = adapt(adapt(Net(body), ROW, "gated", "early"), ROW, "fractional_tanh", "late", order=0.5)
    assert [site.activation for site in sites(model, ROW)] == ["gated", "fractional_tanh"]
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(twin(ROW), model(ROW))
        twin(ROW).sum().backward()
        assert all(parameter.grad.any() for parameter in twin.parameters())
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize("body", [shared, functional, mixed])
def test_adapted_models_compile_and_export(body):
    model = adapt(Net(body), ROW, "gated")
    for module in adaptive_modules(model):
        nn.init.normal_(module.weight)
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for run in (compiled, compiled, torch.export.export(model, (ROW,)).module()):
        torch.testing.assert_close(run(ROW), model(ROW))


@pytest.mark.parametrize("body", [shared, functional])
def test_threads_and_checkpointing_keep_calls_apart(body):
    model, x = adapt(Net(body), ROW, {1: "gated", 2: "tanh"}), torch.randn(2000, 4)
    with ThreadPoolExecutor(4) as pool:
        assert all(torch.equal(y, model(x)) for y in pool.map(model, [x] * 60))
    direct = torch.autograd.grad(model(x).sum(), model.a.weight)
    recomputed = torch.autograd.grad(checkpoint(model, x, use_reentrant=False).sum(), model.a.weight)
    torch.testing.assert_close(recomputed, direct)


def test_resnet18_has_17_sites_and_is_left_as_it_was():
    model = torchvision.models.resnet18()
    state, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    adapted = adapt(model, IMAGE[:1], "fractional_relu", "late")
    assert len(sites(model, IMAGE)) == len(sites(adapted, IMAGE)) == 17
    assert [m.features for m in adaptive_modules(adapted)] == [(128,)] + [(256,)] * 4 + [(512,)] * 4
    assert model.training and adapted.training and not adaptive_modules(model)
    assert torch.equal(torch.get_rng_state(), generator)
    for either in (model, adapted):
        torch.testing.assert_close({name: either.state_dict()[name] for name in state}, state)
    torch.testing.assert_close(adapted(IMAGE), model(IMAGE))  # order 0 is ReLU


def test_gates_and_softmax_are_not_sites():
    found = sites(torchvision.models.mobilenet_v3_small(), IMAGE)
    assert {site.activation for site in found} == {"relu", "hardswish"}
    gated = Net(lambda m, x: m.a((m.a(x) * m.b(x).sigmoid().view_as(x) * F.silu(m.c(x))).softmax(1).sigmoid()))
    assert [site.activation for site in sites(gated, ROW)] == ["silu", "sigmoid"]


def test_a_hand_written_activation_module_is_one_site():
    class QuickGELU(nn.Module):
        def forward(self, x):
            return x * torch.sigmoid(1.702 * x)

    class Centre(nn.Module):
        def forward(self, x):
            return x - x.square().mean(1, keepdim=True)

    model = nn.Sequential(nn.Linear(4, 4), QuickGELU(), Centre())
    assert [site.activation for site in sites(model, ROW)] == ["quick_gelu"]
    assert isinstance(adapt(model, ROW)[1], Gated)


@pytest.mark.parametrize("activation", ["relu", nn.GELU()])
def test_transformers_use_the_new_activation_in_inference_too(activation):
    layer = nn.TransformerEncoderLayer(8, 2, 6, dropout=0, activation=activation, batch_first=True)
    x, padding = torch.randn(3, 6, 8), torch.arange(6).expand(3, 6) > 4
    adapted = adapt(nn.TransformerEncoder(layer, 2), x, "gated")
    assert [(m.features, m.dim) for m in adaptive_modules(adapted)] == [((6,), -1)] * 2
    training = adapted(x, src_key_padding_mask=padding)
    with torch.no_grad():
        torch.testing.assert_close(adapted.eval()(x, src_key_padding_mask=padding), training)
        assert adapted(x[:, :4]).shape == (3, 4, 8)


def test_a_decoder_layer_keeps_its_activation_through_copies():
    layer, x = nn.TransformerDecoderLayer(8, 2, 16, dropout=0, activation=nn.GELU()), torch.randn(3, 2, 8)
    assert [site.activation for site in sites(layer, (x, x))] == ["gelu"]
    adapted = adapt(layer, {"tgt": x, "memory": x}, "gated")
    assert torch.equal(copy.deepcopy(adapted)(x, x), adapted(x, x))
    assert not torch.allclose(adapted(x, x), layer(x, x))


def test_features_are_followed_through_a_transpose():
    model = Net(lambda m, x: F.relu(m.b(F.relu(m.a(x).transpose(1, 2)))))
    assert [site.feature_dim for site in sites(model, torch.randn(2, 4, 4))] == [1, -1]


def test_granularity_and_dtype():
    model = nn.Sequential(nn.Conv2d(3, 5, 3), nn.ReLU()).double()
    for granularity, shape in (("layer", (3,)), ("channel", (3, 5)), ("node", (3, 5, 30, 30))):
        weight = adapt(model, IMAGE.double(), {"name": "gated", "granularity": granularity})[1].weight
        assert (weight.shape, weight.dtype) == (shape, torch.float64)


def listed():
    model = Net(lambda m, x: m.steps[0](m.a(x)))
    model.steps = [model.relu]
    return model


def closed_over():
    model = Net(None)
    model.body = lambda m, x: F.relu(model.a(x))
    return model


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Net(lambda m, x: F.relu(x) if x.sum() > 0 else x.tanh()), "depends on the data"),
        (lambda: Net(lambda m, x: F.relu(x) if m.training else x), "in training and in evaluation"),
        (lambda: nn.RNN(4, 4), "fused operator"),
        (lambda: nn.Linear(4, 4), "no activation"),
        (lambda: nn.Linear(9, 4), "does not run on the example"),
        (listed, "plain list"),
        (closed_over, "original's weights"),
    ],
)
def test_what_cannot_be_handled_is_refused_with_the_reason(build, message):
    with pytest.raises(UnsupportedModelError, match=message):
        adapt(build(), ROW)


def test_another_number_of_calls_is_an_error_not_a_mismatch():
    model = adapt(Net(lambda m, x: sum(F.relu(row) for row in m.a(x))), ROW, "tanh")
    for x in (ROW[:3], torch.cat([ROW, ROW])):
        with pytest.raises(UnsupportedModelError, match="the 5 activation calls"):
            model(x)
    assert model(ROW).shape == (4,)


def test_bad_names_are_refused():
    with pytest.raises(SettingError, match="did you mean `gated`"):
        adapt(Net(shared), ROW, "gatd")
    with pytest.raises(SettingError, match="names site 3"):
        adapt(Net(shared), ROW, {3: "gelu"})

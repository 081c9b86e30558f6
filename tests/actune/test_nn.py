import copy
import io

import pytest
import torch
from torch import nn

from actune import learning
from actune.errors import SettingError
from actune.nn import FractionalReLU, FractionalSoftplus, FractionalTanh, Gated, PReLU, ScaledReLU

FRACTIONAL = [FractionalReLU, FractionalSoftplus, FractionalTanh]
each_module = pytest.mark.parametrize("make", [*FRACTIONAL, Gated, PReLU, ScaledReLU])


def varied(make, *args, **settings):
    torch.manual_seed(0)
    module = make(*args, **settings)
    nn.init.uniform_(module.weight, 0.1, 0.9)
    return module


def gradients(module, x):
    x = x.detach().requires_grad_()
    y = module(x)
    return y, *torch.autograd.grad(y.square().sum(), (x, *module.parameters()))


def test_gated_starts_half_open_or_near_one_branch():
    x = torch.randn(5, 4)
    torch.testing.assert_close(Gated(4)(x), (x.sigmoid() + x.tanh() + x.relu()) / 2)
    usage = Gated(4, branches=["sine", "relu"], start="relu").usage()
    assert usage == {"sine": pytest.approx(0.047, abs=1e-3), "relu": pytest.approx(0.953, abs=1e-3)}


def test_controls():
    x = torch.randn(5, 4, 3)
    torch.testing.assert_close(PReLU(4)(x), nn.PReLU(4)(x))
    torch.testing.assert_close(ScaledReLU(4, scale=2)(x), 2 * x.relu())
    frozen = FractionalReLU(4, order=0.3, learn=False)
    assert not list(frozen.parameters())
    assert torch.equal(frozen(x), FractionalReLU(4, order=0.3)(x))


@pytest.mark.parametrize(
    ("features", "dim", "view"), [(None, 1, ()), (3, 1, (3, 1, 1)), (5, -1, (5,)), ((3, 4, 5), 1, (3, 4, 5))]
)
def test_each_unit_has_its_own_parameter(features, dim, view):
    module, x = varied(ScaledReLU, features, dim=dim), torch.randn(2, 3, 4, 5)
    torch.testing.assert_close(module(x), module.weight.view(view) * x.relu())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FractionalReLU(order=-0.5), "order: must lie within `bounds`"),
        (lambda: FractionalReLU(bounds=(0, 2)), "bounds: must be at most 1"),
        (lambda: FractionalTanh(ordr=1), "did you mean `order`"),
        (lambda: Gated(branches=["rleu"]), "did you mean `relu`"),
        (lambda: Gated(start="gelu"), "start: must be `half` or one of"),
        (lambda: Gated(0), "features"),
        (lambda: FractionalReLU(0.3), "features"),
    ],
)
def test_bad_settings_name_the_rule(build, message):
    with pytest.raises(SettingError, match=message):
        build()


def test_a_mismatched_input_names_both_shapes():
    with pytest.raises(ValueError, match=r"\(8,\) from dimension 1.*\(2, 1, 8\)"):
        Gated(8)(torch.ones(2, 1, 8))


@pytest.mark.parametrize("make", FRACTIONAL)
@pytest.mark.parametrize(
    "optimizer",
    [
        lambda p: torch.optim.SGD(p, 0.02, momentum=0.9),
        lambda p: torch.optim.AdamW(p, 0.03),
        lambda p: torch.optim.RMSprop(p, 0.01),
    ],
)
def test_an_order_leaves_a_bound_stays_within_and_comes_back(make, optimizer):
    module, x = make(bounds=(0, 0.6)), torch.linspace(-2, 4, 50)
    steps = optimizer(module.parameters())
    for wanted, reached in ((1.0, 0.6), (-0.5, 0.0), (0.3, 0.3)):
        target = make(order=wanted, bounds=(-1, 1))(x).detach()
        for _ in range(250):
            steps.zero_grad()
            (module(x) - target).square().mean().backward()
            steps.step()
            assert 0 <= module.order <= 0.6 + 1e-7
        assert module.order.item() == pytest.approx(reached, abs=0.03)


@each_module
def test_only_the_input_and_parameters_are_saved(make):
    module, x, saved = make(16), torch.randn(32, 16, 8, 8, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.nbytes) or t, lambda t: t):
        module(x)
    assert sum(saved) == x.nbytes + module.weight.nbytes


@each_module
def test_empty_inputs_and_layouts(make):
    module = varied(make, 4)
    y, by_x, by_weight = gradients(module, torch.empty(0, 4, 3, 3))
    assert y.shape == by_x.shape == (0, 4, 3, 3)
    assert not by_weight.any()
    x = torch.randn(2, 4, 9, 9)
    last = gradients(module, x.contiguous(memory_format=torch.channels_last))
    assert last[0].is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(last, gradients(module, x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("make", [FractionalSoftplus, Gated])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_keeps_the_activations_dtype_and_float32_parameters(make, dtype):
    model, x = nn.Sequential(nn.Linear(8, 8), varied(make, 8)), torch.randn(64, 8)
    with torch.autocast("cpu", dtype):
        low = gradients(model, x)
    assert (low[0].dtype, low[-1].dtype) == (dtype, torch.float32)
    torch.testing.assert_close([t.float() for t in low], list(gradients(model, x)), atol=0.1, rtol=0.05)


@each_module
def test_copies_are_whole(make):
    module, x, file = varied(make, 4), torch.randn(3, 4), io.BytesIO()
    torch.save(module, file)
    file.seek(0)
    fresh = make(4)
    fresh.load_state_dict(module.state_dict())
    for twin in (fresh, copy.deepcopy(module), torch.load(file, weights_only=False)):
        assert torch.equal(twin(x), module(x))


@each_module
def test_compile_and_export_see_one_graph(make):
    model, x = nn.Sequential(nn.Linear(4, 4), varied(make, 4)), torch.randn(6, 4)
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(gradients(compiled, x), gradients(model, x), atol=1e-4, rtol=1e-4)
    exported = torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    torch.testing.assert_close(exported.module()(x[:3]), model(x[:3]), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("make", [*FRACTIONAL, Gated])
def test_second_derivatives_train_the_shape(make):
    def residual_gradient(module, x):
        (slope,) = torch.autograd.grad(module(x).sum(), x, create_graph=True)
        (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
        return curvature, torch.autograd.grad(curvature.square().sum(), module.weight)[0]

    module, x = varied(make, 3), torch.rand(4, 3) + 0.5
    curvature, by_weight = residual_gradient(module, x.requires_grad_())
    exact, h = copy.deepcopy(module).double(), 1e-4
    wide = x.detach().double()
    finite = (exact(wide + h) - 2 * exact(wide) + exact(wide - h)) / h**2
    torch.testing.assert_close(curvature.double(), finite, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(
        by_weight.double(), residual_gradient(exact, wide.requires_grad_())[1], atol=1e-2, rtol=1e-2
    )
    hessian = torch.func.hessian(lambda x: module(x).sum())(x.detach())
    torch.testing.assert_close(hessian.view(12, 12).diag().view(4, 3), curvature, atol=1e-3, rtol=1e-3)


def test_shapes_get_their_own_rate_and_no_decay():
    model = nn.Sequential(nn.Linear(2, 2), Gated(2, update_scale=5), FractionalReLU(2, learn=False))
    weights, gates = learning.parameter_groups(model, lr=0.1, weight_decay=0.01)
    assert (len(weights["params"]), weights["lr"], weights["weight_decay"]) == (2, 0.1, 0.01)
    assert (gates["params"], gates["lr"], gates["weight_decay"]) == ([model[1].weight], 0.5, 0)


def test_frozen_epochs_alternate_with_learning_ones():
    model = nn.Sequential(nn.Linear(2, 2), FractionalTanh(2, order=0.5, frozen_epochs=2, learning_epochs=1))
    optimizer, moved = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9), []
    for epoch in range(6):
        learning.begin_epoch(model, epoch)
        before = model[1].weight.clone()
        optimizer.zero_grad(set_to_none=False)
        model(torch.ones(1, 2)).sum().backward()
        optimizer.step()
        moved.append(not torch.equal(before, model[1].weight))
    assert moved == [False, False, True, False, False, True]


def test_the_gate_cost_closes_gates():
    model = nn.Sequential(Gated(2, gate_cost=0.2), Gated(2))
    cost = learning.gate_cost(model)
    cost.backward()
    assert cost.item() == pytest.approx(0.1)
    assert (model[0].weight.grad > 0).all()
    assert model[1].weight.grad is None

"""Each family against its paper's formula in float64, and the derivatives of any order that all of them share."""

import copy
import functools
import pickle

import mpmath
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.interpolate import BSpline
from torch import func, nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from actune import kernels, learning
from actune.formulas.tables import RATIONAL_STARTS
from actune.functional import fractional_softplus
from actune.kernels import plain
from actune.nn import ACON, MODULES, XIELU, Blend, Formula, FractionalSoftplus, FractionalTanh, Rational, Sine, Spline


def rational(x, **c):
    above = sum(c[f"a{i}"] * x**i for i in range(6))
    return above / (1 + sum(c[f"b{i}"].abs() * x.abs() ** i for i in range(1, 5)))


def spline(x, **c):
    def basis(t):
        return (F.relu(2 - t.abs()) ** 3 - 4 * F.relu(1 - t.abs()) ** 3) / 6

    return F.silu(x) + sum(c[f"c{i}"] * basis((x + 3) / 1.2 + 1 - i) for i in range(8))


PAPERS = {
    "squared_relu": lambda x: F.relu(x) ** 2,
    "sine": lambda x: torch.sin(30 * x),
    "star_relu": lambda x, scale, bias: scale * F.relu(x) ** 2 + bias,
    "swish": lambda x, beta: x * torch.sigmoid(beta * x),
    "acon": lambda x, p, q, beta: (p - q) * x * torch.sigmoid(beta * (p - q) * x) + q * x,
    "snake": lambda x, frequency: x + torch.sin(frequency * x) ** 2 / frequency,
    "xielu": lambda x, p, n: torch.where(x > 0, p * x * x, n * (torch.expm1(x.clamp_max(-1e-6)) - x)) + x / 2,
    "blend": lambda x, share: x + share * (F.selu(x) - x),
    "rational": rational,
    "spline": spline,
}


def moved(name, *features, **settings):
    torch.manual_seed(0)
    module = MODULES[name](*features, **settings)
    module.weight.data += 0.2 * torch.randn_like(module.weight)
    return module


@pytest.mark.parametrize("name", PAPERS)
def test_values_and_gradients_are_the_papers(name):
    module, x = moved(name, 5), (3 * torch.randn(40, 5, 7)).requires_grad_()
    x.data[0, 0] = torch.tensor([0, 1e-7, -1e-7, 50, -50, 7, -7])
    exact, wide, grad = copy.deepcopy(module).double(), x.detach().double().requires_grad_(), torch.randn(x.shape)
    y = module(x)
    true = PAPERS[name](wide, **{key: value[:, None] for key, value in exact.values().items()})
    found = (y, *torch.autograd.grad(y, (x, *module.parameters()), grad))
    truths = (true, *torch.autograd.grad(true, (wide, *exact.parameters()), grad.double()))
    scale = 200 if name == "sine" else 1  # float32 rounds 30 x
    for one, other, tolerance in zip(found, truths, (5e-6 * scale, 2e-5 * scale, 2e-4), strict=False):
        torch.testing.assert_close(one.double(), other, atol=tolerance, rtol=tolerance)
    torch.testing.assert_close(exact(wide), true)


def test_the_papers_starts():
    def starts(name):
        return {key: round(float(value), 6) for key, value in MODULES[name]().readings().items()}

    assert starts("star_relu") == {"scale": 1, "bias": 0}
    assert starts("swish") == {"beta": 1} and starts("snake") == {"frequency": 1} and starts("blend") == {"share": 1}
    assert starts("xielu") == {"p": 0.8, "n": 0.8} and set(starts("spline").values()) == {0}
    torch.manual_seed(0)
    p, q, beta = ACON(4000).readings().values()
    assert torch.stack([p, q]).cov().flatten().tolist() == pytest.approx([1, 0, 0, 1], abs=0.08) and (beta == 1).all()
    assert learning.parameter_groups(Blend(3), lr=1)[0]["lr"] == 0.1
    assert not Sine().state_dict() and not Formula(8, f="x^2").state_dict()


def test_xielu_cannot_learn_past_its_limits():
    module = XIELU()
    nn.init.constant_(module.weight, -10)
    assert module.readings()["p"] > 0 and module.readings()["n"] > 0.5


@pytest.mark.parametrize("start", RATIONAL_STARTS)
def test_rational_starts_near_a_fixed_activation_and_all_of_it_learns(start):
    module, x = Rational(start=start), torch.linspace(-3, 3, 300) + 0.01
    error = module(x) - getattr(F, start)(x)
    assert error.abs().max() < 0.06 and error.square().mean().sqrt() < 0.015
    assert torch.autograd.grad((module(x) * x.exp()).sum(), module.weight)[0].all()


@pytest.mark.parametrize("intervals", [1, 2, 10, 25])
def test_a_spline_is_scipys(intervals):
    module, x = moved("spline", intervals=intervals, span=2).double(), torch.linspace(-2, 2, 101).double()
    knots = -2 + 4 / intervals * np.arange(-3, intervals + 4)
    true = BSpline(knots, module.weight.detach().numpy(), 3)(x.numpy())
    torch.testing.assert_close(module(x) - F.silu(x), torch.from_numpy(true))
    far = torch.tensor([-1e9, -15, 15, 1e9])
    assert torch.equal(module.float()(far), Spline()(far))


@pytest.mark.parametrize("name", ["snake", "rational", "sine"])
def test_copies_and_compiled_models_agree(name):
    model, x = nn.Sequential(nn.Linear(4, 4), moved(name, 4)), torch.randn(6, 4) / 4
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for twin in (pickle.loads(pickle.dumps(model)), compiled):
        found, true = (torch.autograd.grad(m(x).square().sum(), list(m.parameters())) for m in (twin, model))
        torch.testing.assert_close(found, true, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("method", ["exact", "grunwald"])
def test_a_function_compiles_before_its_formula_was_ever_built(method):
    function, x = functools.partial(fractional_softplus, order=0.4, method=method, terms=3), torch.randn(5)
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(function, fullgraph=True, backend="eager")(x), function(x))


@pytest.fixture
def kernels_only(monkeypatch):
    def no_plain(program, x, *rest, evaluate=plain.evaluate):
        assert x.dtype == torch.float64, "plain operators were used"
        return evaluate(program, x, *rest)

    monkeypatch.setattr(plain, "evaluate", no_plain)


@pytest.mark.usefixtures("kernels_only")
@pytest.mark.parametrize(("make", "inner"), [(FractionalSoftplus, 0), (FractionalTanh, 1)])
def test_a_fractional_derivative_is_the_family_at_a_higher_order(make, inner):
    x = torch.tensor([-6, -1.3, -0.2, 0.4, 1.1, 3, 9], requires_grad=True)
    y = make(order=0.4)(x)
    for times in (1, 2, 3):
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        order, scale = 0.4 + inner + times, 2**inner
        true = [-(scale**order) * mpmath.polylog(1 - order, -mpmath.exp(scale * v)).real for v in x.tolist()]
        assert y.tolist() == pytest.approx(list(map(float, true)), abs=1e-4 * 4**times)


def residual(model, x):
    x = x.detach().requires_grad_()
    (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    return (torch.autograd.grad(slope[:, 0].sum(), x, create_graph=True)[0] + slope).square().mean()


def plainly(model):
    """A float64 copy whose activations autograd differentiates by itself."""
    twin = copy.deepcopy(model).double()
    for m in twin.modules():
        if hasattr(m, "formula"):
            m.forward = lambda x, m=m: plain.differentiable(m.formula, x, kernels.bounded(m.weight, m.bounds))
    return twin


@pytest.mark.usefixtures("kernels_only")
@pytest.mark.parametrize("name", ["fractional_tanh", "acon", "sine"])
def test_a_physics_informed_step_runs_on_kernels(name):
    settings = {"fractional_tanh": {"order": 0.5}, "sine": {"frequency": 2}}.get(name, {})
    model = nn.Sequential(nn.Linear(2, 6), moved(name, 6, **settings), nn.Linear(6, 1, bias=False))
    x, exact = torch.randn(9, 2), plainly(model)
    true = torch.autograd.grad(residual(exact, x.double()), list(exact.parameters()))
    for create_graph in (False, True):
        found = torch.autograd.grad(residual(model, x), list(model.parameters()), create_graph=create_graph)
        torch.testing.assert_close([t.double() for t in found], list(true), atol=2e-4, rtol=2e-3)


def test_higher_derivatives_can_be_taken_again_and_under_a_checkpoint():
    module, x = moved("swish", 3), torch.randn(4, 3, requires_grad=True)
    found = []
    for y in (module(x + 1), checkpoint(lambda x: module(x + 1), x, use_reentrant=False)):
        for _ in range(2):
            (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
            found.append(torch.autograd.grad(slope.sum(), (x, module.weight)))
    for again in found[1:]:
        torch.testing.assert_close(again, found[0])


def by_forward_mode(f, w, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(w, w + 1), forward_ad.make_dual(x, x + 2))).tangent


def twice_forward(f, w, x):
    def slope(x):
        return func.jvp(functools.partial(f, w), (x,), (x + 1,))[1]

    return func.jvp(slope, (x,), (x,))[1].square().sum()


TRANSFORMS = {
    "grad": lambda f, w, x: func.grad(lambda w, x: f(w, x).square().sum(), (0, 1))(w, x),
    "jvp": lambda f, w, x: func.jvp(f, (w, x), (w + 1, x + 2)),
    "forward mode": by_forward_mode,
    "vmap of inputs": lambda f, w, x: func.vmap(f, (None, 2))(w, torch.stack([x, 2 * x], 2)),
    "vmap of shapes": lambda f, w, x: func.vmap(f, (0, None))(torch.stack([w, w / 2]), x),
    "for each example": lambda f, w, x: func.vmap(func.grad(lambda w, x: f(w, x[None]).sum()), (None, 0))(w, x),
    "hessian": lambda f, w, x: func.hessian(lambda w, x: f(w, x).square().sum(), (0, 1))(w, x),
    "jacfwd twice": lambda f, w, x: func.jacfwd(func.jacfwd(f, 1), 1)(w, x),
    "grad of jvp of jvp": lambda f, w, x: func.grad(twice_forward, 1)(f, w, x),
    "backward of jvp of jvp": lambda f, w, x: torch.autograd.grad(twice_forward(f, w.requires_grad_(), x), w),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.usefixtures("kernels_only")
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", ["snake", "xielu"])
def test_torch_func_runs_on_kernels(name, transform):
    module, x = moved(name, 3), torch.randn(2, 3)

    def ours(w, x):
        return func.functional_call(module, {"weight": w}, x)

    def papers(w, x):
        return PAPERS[name](x, w) if name == "snake" else PAPERS[name](x, F.softplus(w[0]), 0.5 + F.softplus(w[1]))

    found, true = (TRANSFORMS[transform](f, module.weight.detach(), x) for f in (ours, papers))
    torch.testing.assert_close(found, true, atol=1e-4, rtol=1e-4)


def test_functionalize_gets_plain_operators():
    module, x = moved("swish", 3), torch.randn(2, 3)
    torch.testing.assert_close(func.functionalize(module)(x), module(x))

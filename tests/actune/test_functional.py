import functools

import mpmath
import numpy as np
import pytest
import torch

from actune import kernels
from actune.errors import SettingError
from actune.functional import fractional_relu, fractional_softplus, fractional_tanh

RANGES = {fractional_relu: (-1, 1), fractional_softplus: (-1, 2), fractional_tanh: (-1, 2)}
each_family = pytest.mark.parametrize("function", RANGES, ids=lambda f: f.__name__)


@pytest.fixture(params=["fused", "plain"])
def path(request):
    kernels.use(request.param)


def fermi_dirac(a, x):
    return -mpmath.polylog(1 - a, -mpmath.exp(x)).real


def exact(function, a, x):
    if function is fractional_relu:
        return x * max(x, mpmath.mpf("0.001")) ** -a / mpmath.gamma(2 - a) if x > 0 else mpmath.mpf(0)
    if function is fractional_softplus:
        return fermi_dirac(a, x)
    return 2 ** (1 + a) * fermi_dirac(1 + a, 2 * x) - mpmath.rgamma(1 - a)


@functools.cache
def reference(function):
    """Rows of order, x, value and both derivatives, at whole orders and at random ones."""
    random = np.random.default_rng(0)
    low, high = RANGES[function]
    orders = np.concatenate([np.repeat(np.arange(low, high + 1), 8), random.uniform(low, high, 50)])
    points = random.choice([-1, 1, 1], len(orders)) * 10 ** random.uniform(-1.5, 1.5, len(orders))
    points[::8], points[3::16] = 1e4, 4e-4
    rows, h = [], mpmath.mpf("1e-7")
    with mpmath.workdps(25):
        for pair in np.float32([orders, points]).T:
            a, x = map(mpmath.mpf, pair.tolist())
            by_x = (exact(function, a, x + h) - exact(function, a, x - h)) / (2 * h)
            by_order = (exact(function, a + h, x) - exact(function, a - h, x)) / (2 * h)
            rows.append([float(value) for value in (a, x, exact(function, a, x), by_x, by_order)])
    return torch.tensor(rows, dtype=torch.float64).T


@each_family
def test_values_and_derivatives_match_mpmath(function, path):
    order, x, *truths = reference(function)
    order, x = order.float().requires_grad_(), x.float().requires_grad_()
    value = function(x, order)
    results = (value, *torch.autograd.grad(value.sum(), (x, order)))
    for result, truth, tolerance in zip(results, truths, (1e-4, 1e-3, 1e-3), strict=True):
        assert ((result - truth).abs() / truth.abs().clamp_min(1)).max() < tolerance


def test_the_order_derivative_has_the_sign_that_equation_35_lacks():
    order = torch.tensor(0.3, requires_grad=True)
    fractional_relu(torch.tensor(1.7), order).backward()
    assert order.grad == pytest.approx(-0.5139, abs=1e-4)


def test_landmarks(path):
    x = torch.linspace(-12, 12, 501)
    close = functools.partial(torch.testing.assert_close, atol=5e-5, rtol=1e-5)
    assert torch.equal(fractional_relu(x, 0), x.relu())
    close(fractional_relu(x, 1), (x > 1e-3).float() + (x * 1000).clamp(0, 1) * (x <= 1e-3))
    close(fractional_softplus(x, 0), torch.nn.functional.softplus(x))
    close(fractional_softplus(x, 1), x.sigmoid())
    close(fractional_softplus(x, 2), x.sigmoid() * (-x).sigmoid())
    close(fractional_tanh(x, 0), x.tanh())
    close(fractional_tanh(x, 1), x.cosh() ** -2)


@each_family
@pytest.mark.parametrize("method", ["exact", "grunwald"])
def test_gradcheck_to_second_order(function, method):
    low, high = RANGES[function]
    x = torch.tensor([[-2.5], [0.03], [0.77], [6.0]], dtype=torch.float64, requires_grad=True)
    order = torch.tensor([low, 0, 0.4, 1, high], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(functools.partial(function, method=method), (x, order))
    assert torch.autograd.gradgradcheck(functools.partial(function, method=method), (x, order))


@each_family
def test_extremes_are_finite_and_nan_is_kept(function, path):
    x = torch.tensor([0, -0.0, 1e-30, -1e-30, 1e4, -1e4, 1e-3])[:, None].requires_grad_()
    order = torch.linspace(*RANGES[function], 13, requires_grad=True)
    value = function(x, order)
    assert all(t.isfinite().all() for t in (value, *torch.autograd.grad(value.sum(), (x, order))))
    assert function(torch.tensor([torch.nan]), 0.5).isnan().all()


def test_the_truncated_sum_keeps_its_signs(path):
    value = fractional_softplus(torch.tensor(3.0), 1.5, method="grunwald", step=0.1, terms=10)
    assert value == pytest.approx(-0.147, abs=1e-3)
    assert fractional_softplus(torch.tensor(3.0), 1.5) == pytest.approx(0.360, abs=1e-3)


def test_an_unsupported_order_is_refused():
    with pytest.raises(SettingError, match="from -1 to 1, got 1.5"):
        fractional_relu(torch.ones(2), torch.tensor([0.5, 1.5]))
    assert torch.vmap(fractional_relu)(torch.ones(2), torch.tensor([0.5, 1.5])).isnan().tolist() == [False, True]


def test_types_and_shapes_follow_torch():
    assert fractional_relu(torch.arange(3), 0.0).tolist() == [0, 1, 2]
    assert fractional_tanh(torch.ones(3, 1), torch.zeros(4)).shape == (3, 4)
    assert fractional_tanh(torch.ones(4), torch.zeros(4, dtype=torch.float64)).dtype == torch.float64
    assert fractional_tanh(torch.ones(4, dtype=torch.bfloat16), torch.zeros(4)).dtype == torch.bfloat16

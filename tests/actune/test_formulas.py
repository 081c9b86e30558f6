"""Typed formulas against the same expressions in torch, in float64."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from actune import kernels
from actune.errors import SettingError
from actune.formulas import parser
from actune.formulas.elementary import FUNCTIONS
from actune.functional import fractional_softplus
from actune.nn import MODULES, Formula

IN_TORCH = {
    **{name: getattr(torch, name, None) or getattr(F, name, None) for name in FUNCTIONS},
    "gaussian": lambda x: torch.exp(-x * x),
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "step": lambda x: x.sign().relu(),
    "where": torch.where,
}


def in_torch(f, x, **parameters):
    return eval(f.replace("^", "**"), {**IN_TORCH, "pi": math.pi}, {"x": x, **parameters})


def with_gradients(function, x, *parameters):
    x = x.detach().requires_grad_()
    y = function(x)
    return y.detach(), *torch.autograd.grad(y.sum(), (x, *parameters), materialize_grads=True)


def both_ways(f, x, dtype=torch.float64, **starts):
    """Ours in float32, and torch's: the value and each gradient, with parameters for every element."""
    module = Formula(len(x), dim=0, f=f, parameters=starts)
    y, by_x, *by_weight = with_gradients(module, x, *module.parameters())
    each = {name: torch.full(x.shape, start).to(dtype).requires_grad_() for name, start in starts.items()}
    truths = with_gradients(lambda x: in_torch(f, x, **each), x.to(dtype), *each.values())
    return [y, by_x, *(by_weight[0].view(len(starts), -1) if starts else ())], truths


SIZES = torch.tensor([1e-42, 1e-30, 1e-8, 1e-3, 0.2, 0.4, 0.9, 1.7, 5, 20, 87.5, 88.5, 95, 103, 300, 1e4])
POINTS = torch.cat([SIZES, -SIZES, torch.linspace(-7, 7, 500)])
EXTREMES = torch.cat([POINTS, torch.tensor([0, 1, -1, 1e10, -1e10, 1e20, -1e20, 3e38, -3e38])])
OF_ONE = [name for name in FUNCTIONS if name not in ("min", "max", "clamp", "pow")]


@pytest.mark.parametrize("name", OF_ONE)
def test_each_function_is_torchs(name):
    x = POINTS[POINTS.abs() < 8] if name == "tan" else POINTS
    found, true = both_ways(f"{name}(x)", x)
    torch.testing.assert_close(found, [t.float() for t in true], atol=5e-6, rtol=1e-5, equal_nan=True)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "atan", "sigmoid", "softplus", "sinh"])
def test_small_values_are_relatively_precise(name):
    found, true = both_ways(f"{name}(x)", EXTREMES)
    torch.testing.assert_close(found[0], true[0].float(), atol=3e-45, rtol=3e-6, equal_nan=True)


@pytest.mark.parametrize("a", [0, 1, 2, -3, 0.5, -1.3])
def test_a_learned_power_is_torchs(a):
    x = torch.tensor([0, 1, -1, 0.3, -0.3, 7, -7, torch.inf, -torch.inf])
    found, true = both_ways("x ^ a", x, a=float(a))
    torch.testing.assert_close(found, [t.float() for t in true], atol=0, rtol=1e-5, equal_nan=True)


@pytest.mark.parametrize(
    "f",
    [
        "where(x > 0, sqrt(x), a * x)",
        "where(x > 0, x ^ a, a * expm1(x))",
        "where(x > 1, log(x) + a, where(x < -1, -log(-x) - a, a * x))",
        "where(x != 0, sin(a * x) / x, a)",
        "where(abs(x) < 3, exp(a * x * x), 1 / x) + where(-5 < x, where(x < 2, exp(a * x * x), 0), 1)",
        "sqrt(relu(x)) * a + relu(x) ^ a",
        "clamp(exp(x), 0.5, 4) * a",
        "x * where(a < 0, sqrt(-a), a)",
    ],
)
@pytest.mark.parametrize("path", ["fused", "plain", "traced", "transformed"])
def test_a_branch_that_is_not_taken_gives_no_nan(f, path, monkeypatch):
    monkeypatch.setattr(kernels.paths, "_path", "plain" if path == "plain" else "auto")
    monkeypatch.setattr(kernels.safety, "_recorded", lambda: path == "traced")
    module = Formula(f=f, parameters={"a": 0.7})
    x = torch.tensor([-200, -4, -0.5, 0, 0.3, 2.5, 200], requires_grad=True)
    y = torch.vmap(module)(x) if path == "transformed" else module(x)
    slope, by_a = torch.autograd.grad(y.sum(), (x, module.weight), create_graph=path == "traced")
    wide, a, h = x.detach().double(), torch.tensor(0.7).double(), 1e-6
    finite = (in_torch(f, wide + h, a=a) - in_torch(f, wide - h, a=a)) / (2 * h)
    assert slope.isfinite().all()
    torch.testing.assert_close(slope[x != 0], finite[x != 0].float(), atol=1e-5, rtol=1e-4)
    finite = (in_torch(f, wide, a=a + h) - in_torch(f, wide, a=a - h)).sum() / (2 * h)
    torch.testing.assert_close(by_a, finite.float(), atol=1e-4, rtol=1e-4)


def test_nor_in_higher_derivatives():
    module = Formula(f="where(x > 0, x ^ a, log(1 - x))", parameters={"a": 2.5})
    x = torch.tensor([-1.0, 0, 4], requires_grad=True)
    (slope,) = torch.autograd.grad(module(x).sum(), x, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
    assert curvature.tolist() == pytest.approx([-0.25, -1, 7.5])
    assert torch.autograd.grad(curvature.sum(), module.weight)[0].item() == pytest.approx(8 + 7.5 * math.log(4))


def random_formula(draw, depth):
    if not depth:
        return draw.choice(["x", "x", "x", "a", "b", "(a * x)", "(x + 0.75)", "(x * 1.5)"])
    a, b, c = (random_formula(draw, draw.randrange(depth) if turn else depth - 1) for turn in range(3))
    sign, name = draw.choice("+-*/"), draw.choice([name for name in OF_ONE if name != "tan"])
    return draw.choice(
        [
            *[f"({a} {sign} {b})", f"({b} {sign} {a})", f"{name}({a})"] * 2,
            f"({a} ^ {draw.choice(['2', '3', '-2', '1.5', 'b'])})",
            f"{draw.choice(['min', 'max'])}({a}, {b})",
            f"where({b} {draw.choice(['<', '>='])} 0.3, {a}, {c})",
        ]
    )


def check_random_formula(seed):
    f = f"{random_formula(random.Random(seed), 3)} + a * b * x"
    found, true = both_ways(f, EXTREMES, a=0.7, b=-1.3)
    _, plain = both_ways(f, EXTREMES, torch.float32, a=0.7, b=-1.3)
    _, nudged = both_ways(f, EXTREMES * (1 + 1e-6), a=0.7000007, b=-1.3000013)
    defined = true[0].isfinite() & plain[0].isfinite()
    for ours, exact, torchs, near in zip(found, true, plain, nudged, strict=True):
        assert ours[defined & (torchs.abs() < 1e30) & exact.isfinite()].isfinite().all(), f
        # Where rounding the inputs or torch's own float32 changes the result, it says little.
        tolerance = 1e-4 * exact.abs().clamp_min(1) + 30 * ((torchs - exact).abs() + (near - exact).abs())
        usual = defined & (EXTREMES.abs() <= 7) & (EXTREMES.abs() > 1e-4) & tolerance.isfinite()
        assert ((ours - exact).abs() <= tolerance)[usual].all(), f


@pytest.mark.parametrize("seed", range(25))
def test_a_random_formula_is_right_and_finite_wherever_torchs_is(seed):
    check_random_formula(seed)


@pytest.mark.parametrize(
    ("f", "value"),
    [
        ("-x^2", -4),
        ("2^-x", 0.25),
        ("x^3**2", 512),
        ("8 / x / 2 - 1 - x", -1),
        ("(x > 1) * 3 + (x == 3)", 3),
        ("1 if 0 < x < 1 else 2 if not x > 5 and (x >= 2 or x < 0) else 3", 2),
        ("max(0.5, x, 1) + min(3, x) + pow(x, 3) + 1e-1 + .5 + 2.", 14.6),
        ("\tx *\n pi - e", 2 * math.pi - math.e),
        ("x", 2),
        ("0 * x", 0),
        ("where(1 < 2 and x > 0, x, 0) + (2 < 1)", 2),
        ("swish(x) + snake(x, 2) + sine(x)", 2 / (1 + math.exp(-2)) + 2 + math.sin(4) ** 2 / 2 + math.sin(60)),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_grammar(f, value, dtype):
    x = torch.full((3,), 2, dtype=dtype, requires_grad=True)
    y = Formula(f=f)(x)
    assert y.tolist() == pytest.approx([value] * 3, rel=1e-6)
    y.mul_(2).sum().backward()
    assert x.grad.isfinite().all() and x.tolist() == [2] * 3


def test_a_formula_may_call_the_families():
    x = torch.randn(5, 4)
    for name in MODULES.keys() - {"formula", "acon"}:
        torch.testing.assert_close(
            Formula(f=f"{name}(x)").double()(x.double()), MODULES[name]()(x.double()), atol=1e-6, rtol=1e-6
        )
    module = Formula(4, f="fractional_softplus(x, a) + fractional_softplus(x, 9 * b)", parameters={"a": 0.5, "b": 1})
    torch.testing.assert_close(module(x), fractional_softplus(x, 0.5) + fractional_softplus(x, 2))
    assert module.bounds == ((-1, 2), (-math.inf, math.inf))
    varying = Formula(f="fractional_softplus(x, sigmoid(x * a))", parameters={"a": 0.5}).double()
    assert torch.autograd.gradcheck(varying, x.double().requires_grad_())


def test_each_parameter_keeps_its_own_bounds_and_comes_back():
    module = Formula(f="a * x + b * x^2", parameters={"a": 0.5, "b": 0}, bounds={"a": [0, 1]})
    x, optimizer = torch.linspace(-1, 1, 20), torch.optim.SGD(module.parameters(), 0.5)
    for wanted, reached in ((3, 1), (0.2, 0.2)):
        for _ in range(100):
            optimizer.zero_grad()
            (module(x) - wanted * x + 2 * x**2).square().mean().backward()
            optimizer.step()
        assert module.readings() == {"a": pytest.approx(reached, abs=1e-3), "b": pytest.approx(-2, abs=1e-3)}


@pytest.mark.parametrize(
    ("f", "message"),
    [
        ("x * sigmiod(a * x)", r"f: at position 5 \(x \* >>>sigmiod.*did you mean `sigmoid`"),
        ("a * x + b", "position 9 .*unknown name 'b'.*`parameters`"),
        ("a * (x + 1", r"position 11 .*`\)` for the `\(` at position 5, but the formula ends"),
        ("a * x)", r"position 6 .*found '\)'"),
        ("2x + a", r"position 2 .*such as `\*`"),
        ("a(x)", r"position 2 .*such as `\*`"),
        ("a * torch.sin(x)", "position 10 .*bare name"),
        ("__import__('os').system('true')", "position 12 .*cannot be part of a formula"),
        ("a * x +", "position 8 .*expected a number"),
        ("", "position 1 .*the formula ends"),
        ("a * sin", r"position 5 .*write sin\(x\)"),
        ("a * sin(x, 2)", r"position 5 .*sin takes \(x\), got 2"),
        ("where(x, a, 1)", "position 7 .*expected a condition"),
        ("a * x + 1 / 0", "position 11 .*no finite"),
        ("a * x + 9^9^9^9", "position 12 .*no finite"),
        ("a * x * 1e39", "position 9 .*no finite"),
        ("a * fractional_relu(x, 3)", "position 5 .*from -1 to 1, got 3"),
        ("a \N{MINUS SIGN} x", "position 3 .*write `-`"),
        ("x", "never uses `a`"),
        ("a", "never uses `x`"),
        ("(" * 33 + "a * x" + ")" * 33, "32 levels deep"),
        ("-" * 900 + "a * x", "32 levels deep"),
        ("a" + "+x" * 500, "1,000 characters at most"),
        ("a" + "+x" * 401, "401 operations, but the limit is 400"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_shown_at_its_position(f, message):
    with pytest.raises(SettingError, match=message):
        Formula(f=f, parameters={"a": 1})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"parameters": {"a": "big"}}, "parameters.a: must be a finite number"),
        ({"parameters": ["a"]}, "parameters: must be a mapping"),
        ({"parameters": {"x": 1}}, "parameters: a name is"),
        ({"parameters": {f"a{i}": 1 for i in range(17)}}, "16 names at most"),
        ({"parameters": {"a": 2}, "bounds": {"a": [0, 1]}}, "parameters.a: must lie within its bounds"),
        ({"parameters": {"a": 0}, "bounds": {"a": [1, 0]}}, "bounds.a: must be a lower"),
        ({"parameters": {"a": 0}, "bounds": {"b": [0, 1]}}, "bounds: unknown parameter 'b'"),
    ],
)
def test_bad_parameters_name_the_rule(settings, message):
    with pytest.raises(SettingError, match=message):
        Formula(f="a * x", **settings)


def test_the_largest_formulas_run():
    for f in ("sin(" * 31 + "a * x" + ")" * 31, "a * x" + "+x" * 399, "relu(1-" * 31 + "a * x" + ")" * 31):
        found, true = both_ways(f, torch.tensor([0.25, 0.5]), a=0.5)
        torch.testing.assert_close(found, [t.float() for t in true], atol=1e-4, rtol=1e-4)


WORDS = [*"xxxa()()(),+-*/^<>0 ", "**", "<=", "==", "1e38", "1e-50", "2.5", "64", *parser.KEYWORDS, "where(", "pi"]
CALLS = [f"{name}(" for name in (*FUNCTIONS, *MODULES)]


def is_read_or_refused(f):
    try:
        module = Formula(f=f, parameters={"a": 1} if "a" in f else None)
    except SettingError as error:
        assert error.field in ("f", "parameters.a") and len(str(error)) < 700
        return False
    x = torch.tensor([-2.0, 0, 3], dtype=torch.float64)
    assert all(t.shape in (x.shape, ()) for t in with_gradients(module, x, *module.parameters()))
    return True


@given(st.text(max_size=40) | st.lists(st.sampled_from(WORDS + CALLS), max_size=12).map("".join))
@settings(max_examples=200)
def test_any_text_is_read_or_refused(f):
    is_read_or_refused(f)


def damaged_formula(draw):
    tokens = [match[0] for match in parser._TOKEN.finditer(f"{random_formula(draw, 2)} * x".replace(" b", " 2"))]
    for _ in range(draw.randrange(3)):
        place = draw.randrange(len(tokens))
        tokens[place : place + draw.randrange(2)] = [draw.choice(draw.choice([WORDS, WORDS, CALLS]))]
    return " ".join({"b": "0"}.get(token, token) for token in tokens)


def test_damaged_formulas_are_read_or_refused():
    draw = random.Random(0)
    assert 100 < sum(is_read_or_refused(damaged_formula(draw)) for _ in range(600)) < 500

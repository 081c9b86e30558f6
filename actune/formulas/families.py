"""The table of families. Each row becomes a module, a name for studies, and a function that formulas can call."""

import functools
import re
from collections.abc import Mapping

from actune.errors import SettingError
from actune.formulas import fractional
from actune.formulas.elementary import BRANCHES, FUNCTIONS, leaky_relu, sigmoid, silu
from actune.formulas.expression import ZERO, Expression, X, call, parameter, polynomial
from actune.formulas.family import UNBOUNDED, Definition, Family, Parameter, written
from actune.formulas.parser import KEYWORDS, NAME, parse
from actune.formulas.spline import spline
from actune.formulas.tables import RATIONAL_STARTS
from actune.options import Option, at, show, unknown

MOST_PARAMETERS = 16
_LARGE = 1e30  # a start must fit float32
_NEARLY_OPEN = 3.0  # 95% open; further out a gate's gradient vanishes
_LEAST_FREQUENCY = 1e-3  # snake divides by it

METHOD_OPTIONS = {
    "method": Option(str, "exact", "the closed form, or a truncated sum", choices=("exact", "grunwald")),
    "step": Option(float, 0.1, "the spacing of the `grunwald` sum", low=1e-4, high=10),
    "terms": Option(int, 5, "the length of the `grunwald` sum", low=1, high=128),
}


def _start(default: float | None, help: str) -> Option:
    return Option(float, default, help, low=-_LARGE, high=_LARGE)


def _define_fractional(
    base: str, order: float | None, bounds: list[float], method: str, step: float, terms: int
) -> Definition:
    low, high = bounds
    if low >= high:
        raise SettingError(f"must be a lower and then a higher order, got {[low, high]}", "bounds")
    if order is None:
        order = min(max(0.0, low), high)
    if not low <= order <= high:
        raise SettingError(f"must lie within `bounds` {[low, high]}, got {order}", "order")
    value = fractional.fractional_value(base, method, step, terms)
    return Definition(value, {"order": Parameter(order, (low, high), supported=fractional.ORDER_RANGES[base])})


def _fractional(title: str, help: str, base: str, bounds: list[float], update_scale: float) -> Family:
    low, high = fractional.ORDER_RANGES[base]
    options = {
        "order": Option(float, None, "the starting order; by default 0, or the nearer bound", low, high),
        "bounds": Option(float, bounds, "the lowest and highest order", low, high, length=(2, 2)),
        **METHOD_OPTIONS,
    }
    return Family(title, help, functools.partial(_define_fractional, base), options, update_scale, kind="fractional")


def _gated(branches: list[str], start: str, gate_cost: float) -> Definition:
    """sum_i sigmoid(g_i) f_i(x): Dushkoff's equations 1 to 4."""
    if len(set(branches)) < len(branches):
        raise SettingError(f"must not repeat, got {list(branches)}", "branches")
    if start != "half" and start not in branches:
        raise SettingError(f"must be `half` or one of {list(branches)}, got {start!r}", "start")

    def value(x: Expression, *gates: Expression) -> Expression:
        return sum((sigmoid(gate) * BRANCHES[name](x) for name, gate in zip(branches, gates, strict=True)), ZERO)

    closed = 0.0 if start == "half" else -_NEARLY_OPEN
    return Definition(value, {name: Parameter(_NEARLY_OPEN if name == start else closed) for name in branches})


def _acon(p: float | None, q: float | None, beta: float) -> Definition:
    return written(
        "(p - q) * x * sigmoid(beta * (p - q) * x) + q * x",
        p=Parameter(1.0 if p is None else p, drawn=p is None),
        q=Parameter(q or 0.0, drawn=q is None),
        beta=Parameter(beta),
    )


def _rational(start: str) -> Definition:
    def value(x: Expression, *c: Expression) -> Expression:
        below = polynomial(call("abs", x), [1, *(call("abs", b) for b in c[6:])])
        return polynomial(x, c[:6]) * (1 / below)

    names = [*(f"a{power}" for power in range(6)), *(f"b{power}" for power in range(1, 5))]
    return Definition(value, dict(zip(names, map(Parameter, RATIONAL_STARTS[start]), strict=True)))


def _spline(intervals: int, span: float) -> Definition:
    coefficients = {f"c{place}": Parameter(0.0) for place in range(intervals + 3)}
    return Definition(lambda x, *c: silu(x) + spline(x, c, span), coefficients)


def _limits(starts: Mapping[str, float], bounds: Mapping[str, list[float]]) -> dict[str, tuple[float, float]]:
    for name, (low, high) in bounds.items():
        if name not in starts:
            raise SettingError(unknown("parameter", name, starts), "bounds")
        if low >= high:
            raise SettingError(f"must be a lower and then a higher value, got {[low, high]}", f"bounds.{name}")
    return dict.fromkeys(starts, UNBOUNDED) | {name: (low, high) for name, (low, high) in bounds.items()}


def _typed(f: str, parameters: Mapping[str, float] | None, bounds: Mapping[str, list[float]] | None) -> Definition:
    starts = parameters or {}
    for name in starts:
        if not re.fullmatch(NAME, name) or name in ("x", *KEYWORDS):
            rule = f"a name is letters, digits and `_`, and none of x, {', '.join(KEYWORDS)}"
            raise SettingError(f"{rule}: got {show(name)}", "parameters")
    limits = _limits(starts, bounds or {})

    def value(*values: Expression) -> Expression:
        names = dict(zip(["x", *starts], values, strict=True))

        def held(argument: Expression, within: Parameter) -> bool:
            """A parameter that is a fractional order takes on its range as bounds, so that it can always learn."""
            own = [name for name in starts if names[name] is argument]
            for name in own:
                limits[name] = max(limits[name][0], within.supported[0]), min(limits[name][1], within.supported[1])
            return bool(own)

        families = {name: family.as_function(held) for name, family in FAMILIES.items() if name != "formula"}
        with at("f"):
            return parse(f, names, FUNCTIONS | families)

    value(X, *map(parameter, range(len(starts))))
    for name, (low, high) in limits.items():
        if not low <= starts[name] <= high:
            raise SettingError(f"must lie within its bounds {[low, high]}, got {starts[name]}", f"parameters.{name}")
    return Definition(value, {name: Parameter(start, limits[name]) for name, start in starts.items()})


FAMILIES: dict[str, Family] = {
    "squared_relu": Family(
        "SquaredReLU", "The square of ReLU.", lambda: written("relu(x)^2"), update_scale=None, kind="fixed"
    ),
    "sine": Family(
        "Sine",
        "sin(30 x), as in SIREN. A study also initialises the layers next to it as SIREN does.",
        lambda frequency: Definition(lambda x: call("sin", frequency * x)),
        {"frequency": Option(float, 30.0, "what the input is multiplied by", above=0, high=1e6)},
        update_scale=None,
        kind="fixed",
    ),
    "fractional_relu": _fractional(
        "FractionalReLU",
        "ReLU differentiated a learned number of times: ReLU at order 0, a step at 1.",
        "relu",
        [0.0, 1.0],
        # Its slope near zero grows fast with the order, so larger steps make networks without batch norm diverge.
        update_scale=1.0,
    ),
    "fractional_softplus": _fractional(
        "FractionalSoftplus",
        "Softplus differentiated a learned number of times: softplus at order 0, sigmoid at 1, a bell at 2.",
        "softplus",
        [0.0, 2.0],
        update_scale=10.0,
    ),
    "fractional_tanh": _fractional(
        "FractionalTanh",
        "Tanh differentiated a learned number of times: tanh at order 0, sech^2 at 1.",
        "tanh",
        [0.0, 1.0],
        update_scale=10.0,
    ),
    "gated": Family(
        "Gated",
        "A sum of fixed activations, each behind its own learned sigmoid gate.",
        _gated,
        {
            "branches": Option(
                str, ["sigmoid", "tanh", "relu"], "the functions to mix", choices=tuple(BRANCHES), length=(1, 12)
            ),
            "start": Option(str, "half", "all gates half open, or close to one branch", choices=("half", *BRANCHES)),
            "gate_cost": Option(float, 0.0, "the loss added when all of this site's gates are open", low=0),
        },
        update_scale=100.0,
        kind="gated",
    ),
    # Two controls: they add parameters, but no shape that ReLU's family lacks.
    "prelu": Family(
        "PReLU",
        "ReLU with a learned slope below zero.",
        lambda slope: Definition(leaky_relu, {"slope": Parameter(slope)}),
        {"slope": Option(float, 0.25, "the starting slope")},
        kind="fixed",
        landmarks=[{"slope": 0.0}, {"slope": 0.01}],
    ),
    "scaled_relu": Family(
        "ScaledReLU",
        "ReLU times a learned scale: as many parameters as a fractional activation, and no new shape.",
        lambda scale: written("scale * relu(x)", scale=Parameter(scale)),
        {"scale": Option(float, 1.0, "the starting scale")},
        kind="fixed",
    ),
    "star_relu": Family(
        "StarReLU",
        "The square of ReLU, with a learned scale and bias.",
        lambda scale, bias: written("scale * relu(x)^2 + bias", scale=Parameter(scale), bias=Parameter(bias)),
        {"scale": Option(float, 1.0, "the starting scale"), "bias": _start(0.0, "the starting bias")},
        granularity="layer",
    ),
    "swish": Family(
        "Swish",
        "x sigmoid(beta x) with a learned beta: SiLU at 1, and towards ReLU as it grows.",
        lambda beta: written("x * sigmoid(beta * x)", beta=Parameter(beta)),
        {"beta": _start(1.0, "the starting sharpness")},
    ),
    "acon": Family(
        "ACON",
        "ACON-C: a smooth maximum of two lines, with learned slopes and sharpness.",
        _acon,
        {
            "p": _start(None, "one line's starting slope; by default from N(0, 1)"),
            "q": _start(None, "the other line's; by default from N(0, 1)"),
            "beta": _start(1.0, "the starting sharpness"),
        },
        landmarks=[{"p": 1.0, "q": 0.0}],
    ),
    "snake": Family(
        "Snake",
        "x + sin(a x)^2 / a, with a learned frequency a.",
        lambda frequency: written(
            "x + sin(frequency * x)^2 / frequency", frequency=Parameter(frequency, (_LEAST_FREQUENCY, UNBOUNDED[1]))
        ),
        {"frequency": Option(float, 1.0, "the starting frequency; 5 to 50 for periodic data", _LEAST_FREQUENCY, 1e6)},
    ),
    "xielu": Family(
        "XIELU",
        "The integral of ELU, with a learned curvature on each side of zero.",
        lambda p, n: written(
            "where(x > 0, p * x^2, n * (expm1(min(x, -1e-6)) - x)) + x / 2",
            p=Parameter(p, above=0.0),
            n=Parameter(n, above=0.5),
        ),
        {
            "p": Option(float, 0.8, "the starting factor above zero", above=0, high=_LARGE),
            "n": Option(float, 0.8, "the starting factor below zero", above=0.5, high=_LARGE),
        },
        granularity="layer",
    ),
    "blend": Family(
        "Blend",
        "x + share (f(x) - x), as in RealMLP: each unit learns how far from linear it is.",
        lambda function, share: Definition(
            lambda x, share: (1 - share) * x + share * BRANCHES[function](x), {"share": Parameter(share)}
        ),
        {
            "function": Option(str, "selu", "f; RealMLP takes `mish` for regression", choices=tuple(BRANCHES)),
            "share": _start(1.0, "the starting share"),
        },
        update_scale=0.1,
        landmarks=[{"function": name} for name in BRANCHES],
    ),
    "rational": Family(
        "Rational",
        "A learned polynomial of degree 5 over one of degree 4 that is never below 1.",
        _rational,
        {"start": Option(str, "leaky_relu", "what it starts as a fit to", choices=tuple(RATIONAL_STARTS))},
        granularity="layer",
    ),
    "spline": Family(
        "Spline",
        "SiLU plus a learned cubic B-spline, which starts at zero.",
        _spline,
        {
            "intervals": Option(int, 5, "between the spline's knots", low=1, high=25),
            "span": Option(float, 3.0, "the intervals cover -span to span", low=1e-3, high=1e6),
        },
    ),
    "formula": Family(
        "Formula",
        "Any function of x and of learned parameters that you type.",
        _typed,
        {
            "f": Option(str, None, "the formula, such as x * sigmoid(a * x)", required=True),
            "parameters": Option(
                float, None, "each one's start, such as {a: 1}", -_LARGE, _LARGE, names=MOST_PARAMETERS
            ),
            "bounds": Option(
                float,
                None,
                "a parameter's lowest and highest value, such as {a: [0, 2]}",
                -_LARGE,
                _LARGE,
                length=(2, 2),
                names=MOST_PARAMETERS,
            ),
        },
    ),
}

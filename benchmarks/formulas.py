"""Typed formulas and the built-in families against their plain torch forms, on one thread, in processor time.

python benchmarks/formulas.py [typed] [rational] [first] [physics] [vgg]
"""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time

import timing
import torch
import torch.nn.functional as F
import training_step
from activations import inputs, step
from plain_formulas import PlainFormula, PlainRational
from timing import machine, print_header, print_row
from torch import nn

import actune
from actune.models import MODELS
from actune.nn import MODULES, Formula, Rational
from workers import fusion

interleaved = functools.partial(timing.interleaved, clock=time.thread_time)

TYPED = {
    "x * sigmoid(a * x)": (lambda x, a: x * torch.sigmoid(a * x), {"a": 1.0}),
    "x * tanh(exp(a * x))": (lambda x, a: x * torch.tanh(torch.exp(a * x)), {"a": 1.0}),
    "a * x * erf(softplus(x)) + b": (lambda x, a, b: a * x * torch.erf(F.softplus(x)) + b, {"a": 1.0, "b": 0.0}),
    "x * cos(a * x) * exp(-b * x^2)": (
        lambda x, a, b: x * torch.cos(a * x) * torch.exp(-b * x**2),
        {"a": 2.0, "b": 0.1},
    ),
    "x * log1p(sigmoid(a * x))": (lambda x, a: x * torch.log1p(torch.sigmoid(a * x)), {"a": 1.0}),
    "where(x > 0, x, a * expm1(x / a))": (lambda x, a: torch.where(x > 0, x, a * torch.expm1(x / a)), {"a": 1.0}),
    "x / sqrt(1 + a * x^2)": (lambda x, a: x / torch.sqrt(1 + a * x**2), {"a": 1.0}),
    "max(x, a * x) + b": (lambda x, a, b: torch.maximum(x, a * x) + b, {"a": 0.1, "b": 0.0}),
}
SHAPES = [(128, 16, 28, 28), (512, 1024)]
NETWORKS = [(8, 20, 10_000), (4, 64, 2048), (3, 128, 4096), (4, 32, 256)]  # depth, width and points
FIRST_CALL = """
import sys, time, torch
x, start = torch.randn(64, 32, 8, 8, requires_grad=True), time.process_time()
import actune.nn
actune.nn.Formula(32, f=sys.argv[1], parameters=dict.fromkeys(sys.argv[2:], 1.0))(x).sum().backward()
print(time.process_time() - start)
"""


def spread(ratios):
    return f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"


def typed():
    print_header("times as fast: median (range) over shapes and layouts", "as eager torch", "as torch.compile")
    for f, (function, parameters) in TYPED.items():
        runs = []
        for _, x in inputs(SHAPES, "cpu"):
            torch.compiler.reset()
            plain = PlainFormula(x.shape[1], function, parameters)
            modules = {
                "ours": Formula(x.shape[1], f=f, parameters=parameters),
                "eager": plain,
                "compiled": torch.compile(plain, dynamic=False),
            }
            runs.append(interleaved({key: step(module, x) for key, module in modules.items()}, seconds=0.5))
        print_row(f"`{f}`", *(spread([run[key] / run["ours"] for run in runs]) for key in ("eager", "compiled")))


def rational():
    print_header("rational", "ms", "times as fast as plain")
    for label, x in inputs(SHAPES, "cpu"):
        ours = Rational()
        times = interleaved({"ours": step(ours, x), "plain": step(PlainRational(ours.weight.detach()), x)})
        print_row(label, f"{times['ours'] * 1e3:.2f}", f"{times['plain'] / times['ours']:.1f}")


def first():
    print_header("first forward and backward pass in a new process", "seconds, with all imports after torch")
    for f, (_, parameters) in TYPED.items():
        with tempfile.TemporaryDirectory() as home:
            command = [sys.executable, "-c", FIRST_CALL, f, *parameters]
            seconds = float(subprocess.check_output(command, env={**os.environ, "ACTUNE_HOME": home}))
        print_row(f"`{f}`", f"{seconds:.2f}")


def burgers_step(model, points):
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def run():
        at = points.clone().requires_grad_()
        u = model(at)
        u_t, u_x = torch.autograd.grad(u.sum(), at, create_graph=True)[0].unbind(1)
        u_xx = torch.autograd.grad(u_x.sum(), at, create_graph=True)[0][:, 1]
        optimizer.zero_grad()
        (u_t + u[:, 0] * u_x - 0.01 / torch.pi * u_xx).square().mean().backward()
        optimizer.step()

    return run


def physics():
    names = ["fractional_tanh", "fractional_softplus"]
    print_header("a step on Burgers' equation: depth x width, points", "tanh, ms", *names)
    for depth, width, count in NETWORKS:
        points = 2 * torch.rand(count, 2) - 1
        layers = [module for n in (2, *[width] * (depth - 1)) for module in (nn.Linear(n, width), nn.Tanh())]
        models = {"tanh": nn.Sequential(*layers, nn.Linear(width, 1))}
        models |= {name: actune.adapt(models["tanh"], points[:1], name, order=0.3) for name in names}
        times = interleaved({name: burgers_step(model, points) for name, model in models.items()}, seconds=3)
        ratios = (f"{times[name] / times['tanh']:.2f}" for name in names)
        print_row(f"{depth} x {width}, {count}", f"{times['tanh'] * 1e3:.1f}", *ratios)


def vgg():
    """As a study runs it, and as `adapt` leaves it."""
    names, columns = [name for name in MODULES if name != "formula"], {}
    for shape, width in training_step.CASES:
        x = torch.randn(shape).to(memory_format=torch.channels_last)
        for label, wrap in (("study", functools.partial(fusion.fused, winograd=True)), ("adapt", None)):
            plain = MODELS.build({"name": "vgg", "width": width}, shape[1:], 10)
            models = {"relu": plain, **{name: actune.adapt(plain, x[:1], name, initialise=True) for name in names}}
            steps = {name: training_step.step(model, x, False, wrap) for name, model in models.items()}
            times = interleaved(steps, seconds=len(steps))
            cells = [f"{times[name] / times['relu']:.2f}" for name in names]
            columns[f"{'x'.join(map(str, shape))}, {label}"] = [f"{times['relu'] * 1e3:.1f}", *cells]
    print_header("a vgg step over ReLU's", *columns)
    for row in zip(["ReLU, ms", *names], *columns.values(), strict=True):
        print_row(*row)


def main():
    tables = {table.__name__: table for table in (typed, rational, first, physics, vgg)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    torch.set_num_threads(1)
    print(machine())
    for name in parser.parse_args().tables:
        tables[name]()


if __name__ == "__main__":
    main()

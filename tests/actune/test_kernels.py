import os
import subprocess
import sys

import pytest
import torch
from agreement import assert_agrees_with_float64
from hypothesis import given
from hypothesis import strategies as st

from actune import nn as modules
from actune.formulas.elementary import BRANCHES
from actune.kernels import cpu, machine_code, plain

GATES, POWER = modules.Gated().formula, modules.FractionalReLU().formula
FORMULAS = {name: modules.MODULES[name]().formula for name in ("fractional_softplus", "fractional_tanh", "prelu")} | {
    "fractional_relu": POWER,
    "gated": GATES,
    "grunwald": modules.FractionalTanh(method="grunwald").formula,
    "spline": modules.Spline(intervals=7).formula,
}


@st.composite
def tensors_and_parameter_shapes(draw):
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 7, 16, 65]), max_size=4).filter(lambda s: s.count(65) < 3))
    order = draw(st.permutations(range(len(shape))))
    torch.manual_seed(0)
    x = 3 * torch.randn([shape[dim] for dim in order]).permute([order.index(d) for d in range(len(shape))])
    if shape and draw(st.booleans()):
        x = x[..., ::2]
    kept = [size if draw(st.booleans()) else 1 for size in x.shape]
    return x, kept[draw(st.integers(0, len(kept))) :]


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
@given(tensors_and_parameter_shapes())
def test_compiled_code_agrees_in_every_layout_and_broadcast(formula, case):
    x, shape = case
    stacked = [formula.arity] * (formula.arity > 1)
    assert_agrees_with_float64(cpu.run, formula, x, torch.rand(stacked + shape))


@pytest.mark.parametrize("has_avx2_alone", [True, False])
@pytest.mark.parametrize("shape", [(70, 6, 7, 7), (9, 6, 7, 7), (70, 5, 5, 5), (70, 3, 8, 8)])
def test_small_planes_agree_however_they_are_swept(shape, has_avx2_alone, monkeypatch):
    monkeypatch.setattr(machine_code, "HAS_AVX2_ALONE", has_avx2_alone)
    monkeypatch.setattr(cpu, "_plan", cpu._plan.__wrapped__)
    assert_agrees_with_float64(cpu.run, POWER, torch.randn(shape), torch.rand(shape[1], 1, 1))
    assert_agrees_with_float64(cpu.run, GATES, torch.randn(shape), torch.rand(3, shape[1], 1, 1))


@pytest.mark.parametrize("name", BRANCHES)
def test_each_branch_is_the_torch_function_of_that_name(name):
    own = {"sine": torch.sin, "gaussian": lambda x: torch.exp(-x * x)}
    function = own.get(name) or getattr(torch.nn.functional, name)
    x = torch.cat([torch.linspace(-30, 30, 2000), torch.tensor([-1e4, -300, 1e-30, 300, 1e4])])
    exact_x = x.double().requires_grad_()
    value = function(exact_x) / 2
    (slope,) = torch.autograd.grad(value.sum(), exact_x)
    for run in (cpu.run, plain.run):
        for grad, truth in ((None, value.detach()), (torch.ones_like(x), slope)):
            result, _ = run(modules.Gated(branches=[name]).formula, x, torch.zeros(()), grad)
            torch.testing.assert_close(result.double(), truth, atol=5e-6, rtol=5e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 2**-8), (torch.float16, 2**-10)])
def test_half_precision_is_rounded_once(dtype, tolerance):
    x = torch.randn(5, 7, 9, 9).to(dtype)
    for layout in (torch.contiguous_format, torch.channels_last):
        laid_out = x.contiguous(memory_format=layout)
        assert_agrees_with_float64(cpu.run, GATES, laid_out, torch.randn(3, 7, 1, 1), tolerance)


def test_long_sums_stay_accurate_and_do_not_depend_on_threads():
    x, order, threads = torch.full((3_000_001,), 1.7), torch.tensor(0.3), torch.get_num_threads()
    sums = []
    for count in (1, 2):
        torch.set_num_threads(count)
        sums.append(cpu.run(POWER, x, order, torch.ones_like(x))[1])
    torch.set_num_threads(threads)
    assert sums[0] == sums[1]
    assert sums[0] / len(x) == pytest.approx(-0.5139, abs=1e-4)


def test_a_new_shape_does_not_recompile():
    cpu.run(GATES, torch.randn(2, 3), torch.zeros(3, 3), None)
    compiled = cpu._kernel.cache_info().misses
    cpu.run(GATES, torch.randn(9, 5, 20, 20), torch.zeros(3, 5, 1, 1), None)
    assert cpu._kernel.cache_info().misses == compiled


def test_kernels_are_cached_across_processes_and_need_no_compiler(tmp_path):
    def run(prelude=""):
        script = (
            f"{prelude}\nimport torch, actune.functional as f\nprint(f.fractional_relu(torch.tensor(4.), .5).item())"
        )
        environment = {**os.environ, "ACTUNE_HOME": str(tmp_path), "PATH": ""}
        output = subprocess.check_output([sys.executable, "-c", script], env=environment)
        assert float(output) == pytest.approx(2.256758, abs=1e-5)

    run()
    (cached,) = (tmp_path / "kernels").iterdir()
    run("import actune.kernels.machine_code as m; m._compile = None")
    cached.write_bytes(cached.read_bytes()[:200])
    run()
    run("import sys; sys.modules['llvmlite'] = None")

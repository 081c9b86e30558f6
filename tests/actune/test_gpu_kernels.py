"""Without a card, the kernels run in Triton's interpreter, and are compiled for two kinds of card."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from agreement import EVERY_FORMULA, assert_agrees_in_every_layout

from actune import kernels, nn

triton = pytest.importorskip("triton")
gpu = pytest.importorskip("actune.kernels.gpu")

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
PLANES, CHANNELS_LAST = torch.contiguous_format, torch.channels_last
SHAPES = [((40, 48, 14, 14), (48, 1, 1), PLANES), ((40, 48, 14, 14), (48, 1, 1), CHANNELS_LAST)]
ODD_SHAPES = [
    ((901, 33, 7, 7), (33, 1, 1), PLANES),
    ((9, 200), (200,), PLANES),
    ((2, 3, 5, 4), (3, 5, 4), CHANNELS_LAST),
    ((7_000_001,), (), PLANES),
    ((), (), PLANES),
]


def test_every_formula_agrees_in_the_interpreter():
    script = Path(__file__).parents[1] / "support/interpreted.py"
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout[-100:] + ended.stderr[-3000:]
    assert ended.stdout.splitlines() == list(EVERY_FORMULA)


@pytest.mark.parametrize(("capability", "planes", "kind"), [(80, True, "*fp32"), (90, False, "*bf16")])
@pytest.mark.parametrize("name", ["fractional_softplus", "gated", "pow(abs(x) +"])
def test_kernels_compile_ahead_of_time(name, capability, planes, kind, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {"PLANES": planes, "HEIGHT": 64, "WIDTH": 8}
    signature = dict.fromkeys(("xs", "grads", "results"), kind) | dict.fromkeys(("parameters", "sums"), "*fp32")
    signature |= dict.fromkeys(("lines", "units", "run", "tiles"), "i32") | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(gpu.kernel(EVERY_FORMULA[name].backward), signature, constants)
    card = triton.backends.compiler.GPUTarget("cuda", capability, 32)
    compiled = triton.compile(source, target=card, options={"enable_fp_fusion": True})
    assert f".target sm_{capability}" in compiled.asm["ptx"] and compiled.asm["cubin"]


def test_a_kernel_that_does_not_compile_runs_unfused(monkeypatch):
    def no_compiler(program):
        raise OSError("no compiler")

    monkeypatch.setattr(gpu, "_broken", False)
    monkeypatch.setattr(gpu, "kernel", no_compiler)
    x = torch.tensor([[-1.0, 2.0]])
    with pytest.warns(UserWarning, match="did not compile"):
        values, _ = gpu.run(nn.PReLU().formula, x, torch.zeros(1, 2), None)
    torch.testing.assert_close(values, x.relu())


@needs_gpu
@pytest.mark.parametrize("name", EVERY_FORMULA)
def test_every_formula_agrees_on_a_gpu(name):
    assert_agrees_in_every_layout(gpu.launch, EVERY_FORMULA[name], "cuda", SHAPES)


@needs_gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-4), (torch.bfloat16, 2**-8), (torch.half, 2**-10)])
def test_every_shape_and_precision_agrees_on_a_gpu(dtype, tolerance):
    assert_agrees_in_every_layout(gpu.launch, EVERY_FORMULA["gated"], "cuda", SHAPES + ODD_SHAPES, dtype, tolerance)


@needs_gpu
@pytest.mark.parametrize("name", ["fractional_relu", "fractional_softplus", "fractional_tanh", "gated", "spline"])
def test_extreme_inputs_stay_finite_and_nan_stays_nan_on_a_gpu(name):
    module = nn.MODULES[name]().cuda()
    x = torch.tensor([-1e4, -100, -1e-30, 0, 1e-30, 100, 1e4, torch.nan], device="cuda")
    for grad in (None, torch.ones_like(x)):
        found, _ = gpu.launch(module.formula, x, module.weight.detach(), grad)
        truth, _ = kernels.plain.run(module.formula, x.double(), module.weight.detach().double(), grad)
        torch.testing.assert_close(found.double(), truth, atol=1e-5, rtol=1e-4, equal_nan=True)


@needs_gpu
@pytest.mark.parametrize("path", ["plain", "fused"])
def test_first_and_second_derivatives_match_the_cpus(path):
    x, gates = torch.randn(8, 6, 5, 5, requires_grad=True), torch.randn(3, 6, 1, 1, requires_grad=True)

    def derivatives(device):
        values = kernels.apply(EVERY_FORMULA["gated"], x.to(device)[..., ::2], gates.to(device))
        first = torch.autograd.grad(values.square().sum(), (x, gates), create_graph=True)
        return *first, *torch.autograd.grad(first[0].square().sum(), (x, gates))

    truths = derivatives("cpu")
    kernels.use(path)
    torch.testing.assert_close(derivatives("cuda"), truths, atol=1e-3, rtol=1e-3)
    assert not gpu._broken

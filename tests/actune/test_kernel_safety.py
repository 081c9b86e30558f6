import copy
import os
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode

from actune.errors import ActuneError
from actune.functional import fractional_tanh
from actune.kernels import safety
from actune.nn import FractionalSoftplus, Gated, PReLU
from workers import fusion


class Subclass(torch.Tensor):
    pass


KINDS = {
    "negated": lambda x: torch._neg_view(-x),
    "zero": lambda x: torch._efficientzerotensor(x.shape),
    "expanded": lambda x: x[:1].expand(x.shape),
    "subclass": lambda x: x.as_subclass(Subclass),
}
IMAGES = (8, 16, 8, 8)
MODELS = {
    "activation": (lambda: [Gated(16)], IMAGES),
    "batch norm": (lambda: [nn.BatchNorm2d(16), Gated(16)], IMAGES),
    "batch norm, one shape": (lambda: [nn.BatchNorm2d(16), FractionalSoftplus(order=0.5)], IMAGES),
    "batch norm, fixed": (lambda: [nn.BatchNorm2d(16), nn.GELU()], IMAGES),
    "pool": (lambda: [nn.MaxPool2d(2)], IMAGES),
    "convolution": (lambda: [nn.Conv2d(16, 16, 3, padding=1, bias=False)], IMAGES),
    "dense": (lambda: [nn.Linear(6, 5), PReLU(5), nn.Linear(5, 3)], (4, 6)),
}


@pytest.fixture(autouse=True)
def whatever_the_size(monkeypatch):
    monkeypatch.setattr(fusion, "_FEWEST_VALUES", 0)
    torch.manual_seed(0)


def values_of(x):
    return torch.empty(x.shape, dtype=torch.float64).copy_(x.detach().to_dense()).as_subclass(torch.Tensor)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("role", "kind"), [*((role, kind) for role in ("input", "gradient") for kind in KINDS), ("parameter", "negated")]
)
def test_an_unusual_tensor_gives_the_result_of_its_values(name, role, kind):
    layers, shape = MODELS[name]
    model, x = nn.Sequential(*layers()), torch.randn(shape)
    exact = copy.deepcopy(model).double()
    if len(shape) == 4:
        x = x.contiguous(memory_format=torch.channels_last)
    if role == "parameter":
        model.load_state_dict({key: KINDS[kind](value) for key, value in model.state_dict().items()}, assign=True)
    x = (KINDS[kind](x) if role == "input" else x).requires_grad_()
    exact_x = values_of(x).requires_grad_()
    found, true = fusion.fused(model, True)(x), exact(exact_x)
    grad = KINDS[kind](torch.randn(true.shape)) if role == "gradient" else torch.randn(true.shape)
    found.backward(grad)
    true.backward(values_of(grad))
    torch.testing.assert_close(values_of(found), true, atol=1e-3, rtol=1e-3)
    for one, other in zip([x, *model.parameters()], [exact_x, *exact.parameters()], strict=True):
        torch.testing.assert_close(values_of(one.grad), other.grad, atol=5e-3, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:.*(nested|[Ss]parse).*")
def test_only_plain_memory_is_ordinary():
    x = torch.randn(3, 4)
    with torch.inference_mode():
        assert all(map(safety.ordinary, [x, x.T, x[1:, ::2], x[:0], nn.Parameter(x), x.clone(), x.bfloat16()]))
    others = [x.to_sparse(), x.to_sparse_csr(), x.to("meta"), x.long(), torch.nested.nested_tensor([x])]
    others += [FakeTensorMode().from_tensor(x), torch._to_functional_tensor(x), x.cfloat().conj().imag]
    others += [x.to_mkldnn()] if torch.backends.mkldnn.is_available() else []
    assert not any(map(safety.ordinary, others))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_eight_bit_floats(dtype):
    x = torch.tensor([-4.0, -1, 0.5, 3]).to(dtype).requires_grad_()
    y = PReLU()(x)
    y.float().sum().backward()
    assert (y.dtype, y.tolist(), x.grad.tolist()) == (dtype, [-1, -0.25, 0.5, 3], [0.25, 0.25, 1, 1])
    assert torch.equal(fractional_tanh(x.float(), torch.tensor(0.5).to(dtype)), fractional_tanh(x.float(), 0.5))


def test_a_gradient_penalty():
    def penalty_gradient(dtype):
        x = torch.linspace(-2, 2, 12, dtype=dtype).view(4, 3).requires_grad_()
        (slope,) = torch.autograd.grad(FractionalSoftplus(3)(x).abs().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)[0].float()

    torch.testing.assert_close(penalty_gradient(torch.float32), penalty_gradient(torch.float64), atol=1e-4, rtol=0)


def test_what_no_operator_can_take_is_refused():
    freed = torch.randn(50, 4).T
    freed.untyped_storage().resize_(400)
    with pytest.raises(ActuneError, match="storage was freed"):
        PReLU()(freed)
    with pytest.raises(ActuneError, match="real numbers"):
        PReLU()(torch.tensor(1j))


@pytest.mark.parametrize("name", ["batch norm", "convolution", "dense"])
def test_the_wrong_number_of_channels_is_torchs_error(name):
    layers, (count, channels, *rest) = MODELS[name]
    with pytest.raises(RuntimeError, match=r"running_mean|channels|cannot be multiplied"):
        fusion.fused(nn.Sequential(*layers()), True)(torch.randn(count, 2 * channels, *rest))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("first", "mean"), [(0, 0), (300, 0), (3e4, 0), (0, 1e4), (-1e6, 1e3)])
def test_batch_norm_is_about_as_precise_as_torchs(layout, first, mean):
    x = (torch.randn(32, 12, 24, 24) + mean).contiguous(memory_format=layout)
    x[0, :, 0, 0] += first
    model, grad = nn.Sequential(nn.BatchNorm2d(12), nn.SiLU()), torch.randn(x.shape)

    def results(forward, x):
        y = forward(x.requires_grad_())
        return y.detach(), torch.autograd.grad(y, x, grad.to(y.dtype))[0]

    truths = results(copy.deepcopy(model).double(), x.double())
    fused = results(fusion.fused(copy.deepcopy(model), False), x)
    for ours, torchs, true in zip(fused, results(model, x), truths, strict=True):
        assert (ours - true).abs().max() <= 10 * (torchs - true).abs().max()


FORKING = """
import os, signal, threading, torch
from actune.functional import fractional_relu, fractional_tanh
from actune.kernels import forks

torch.set_num_threads(2)
x = torch.ones(200_000)  # enough to start OpenMP's threads

def fork_and_run():
    if not (child := os.fork()):
        signal.alarm(40)
        os._exit(int(fractional_relu(x, 0.0)[-1] != 1))
    assert os.waitpid(child, 0)[1] == 0

for method in ("exact", "grunwald"):  # the first is caught importing LLVM, and the second building a kernel
    thread = threading.Thread(target=fractional_tanh, args=(x, 0.3), kwargs={"method": method})
    thread.start()
    while thread.is_alive() and not forks.BUILDING.locked():
        pass
    fork_and_run()
    thread.join()
"""


def test_a_process_forked_while_kernels_are_built_can_use_them(tmp_path):
    subprocess.run([sys.executable, "-c", FORKING], env={**os.environ, "ACTUNE_HOME": str(tmp_path)}, check=True)

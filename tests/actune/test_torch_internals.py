"""Torch's private names whose change would raise no error in any other test."""

import platform
import sys

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import actune
from actune.adaptation.frames import open_module_calls
from actune.errors import UnsupportedModelError
from actune.kernels import cpu
from actune.kernels.safety import traced


class Watching(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return operator(*args, **kwargs or {})


def within(context):
    def call(function, x):
        with context():
            function(x)

    return call


TRACERS = {
    "vmap": lambda function, x: torch.vmap(function)(x),
    "dispatch mode": within(Watching),
    "forward mode": within(forward_ad.dual_level),
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_each_kind_of_tracing_is_noticed(tracer):
    seen = []
    TRACERS[tracer](lambda x: (seen.append(traced()), x + 1)[1], torch.ones(2))
    assert seen == [True] and not traced()


def test_module_calls_are_counted():
    class Depth(nn.Module):
        def forward(self):
            return open_module_calls()

    class Outer(nn.Module):
        def forward(self):
            return Depth()()

    assert (open_module_calls(), Depth()(), Outer()()) == (0, 1, 2)


def test_a_compiled_module_is_recognised():
    model = nn.Sequential(nn.Linear(2, 2), torch.compile(nn.ReLU()))
    with pytest.raises(UnsupportedModelError, match="`1` is scripted or compiled"):
        actune.sites(model, torch.ones(1, 2))


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="torch may have another OpenMP")
def test_kernels_find_torchs_threads():
    """Without them they would still be right, but use one core."""
    assert cpu._parallel is not None

"""Runs the GPU kernels in Triton's interpreter, which must be asked for before Triton is imported."""

import os
from types import SimpleNamespace

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch
import triton.language as tl
from agreement import EVERY_FORMULA, assert_agrees_in_every_layout
from triton.runtime.interpreter import TensorHandle

from actune.kernels import gpu

PLANES, CHANNELS_LAST = torch.contiguous_format, torch.channels_last
SOME = [((3, 5, 6, 6), (5, 1, 1), PLANES), ((3, 5, 6, 6), (5, 1, 1), CHANNELS_LAST)]
MORE = [
    ((90, 3, 7, 7), (3, 1, 1), PLANES),
    ((9, 200), (200,), PLANES),
    ((2, 3, 2, 2), (3, 1, 1), PLANES),
    ((2, 3, 5, 4), (3, 5, 4), CHANNELS_LAST),
    ((5000,), (), PLANES),
    ((), (), PLANES),
]


def by_numpy(function):
    """The interpreter lacks the card's own mathematical library."""

    def call(*blocks):
        values = function(*(block.handle.data for block in blocks))
        return tl.tensor(TensorHandle(values, tl.float32), tl.block_type(tl.float32, list(values.shape)))

    return call


if __name__ == "__main__":
    functions = {name: getattr(np, name) for name in ("exp", "expm1", "log1p", "tanh", "atan", "pow")}
    gpu.libdevice = SimpleNamespace(**{name: by_numpy(f) for name, f in (functions | {"fast_logf": np.log}).items()})
    gpu._INSTANCES = 4  # so that small tensors take several tiles each
    for name, formula in EVERY_FORMULA.items():
        print(name)
        assert_agrees_in_every_layout(gpu.launch, formula, "cpu", SOME + MORE * (name in ("gated", "prelu")))

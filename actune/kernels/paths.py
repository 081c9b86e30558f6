"""Chooses what runs a formula: CPU kernels, compiled GPU code, or plain operators."""

import functools
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Literal

import torch
from torch import Tensor

from actune.errors import SettingError
from actune.formulas import tables
from actune.formulas.formula import Formula
from actune.kernels import forks, plain
from actune.options import unknown

Path = Literal["auto", "fused", "plain"]
Runner = Callable[[Formula, Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor | None]]
PATHS = ("auto", "fused", "plain")

# Compiling for a GPU takes about a second, so `auto` waits until unfused calls have cost about as much.
_GPU_CALLS_BEFORE_COMPILING = 2000

_path: Path = "auto"
_gpu_calls: Counter[Formula] = Counter()


def use(path: Path) -> None:
    """Choose this process's kernels. The paths round differently, so reproducible GPU runs name one."""
    global _path
    if path not in PATHS:
        raise SettingError(unknown("kernel path", path, PATHS))
    _path = path


@functools.cache
def _cpu() -> Runner:
    with forks.BUILDING:
        return import_module("actune.kernels.cpu").run if find_spec("llvmlite") else plain.run


@functools.cache
def _gpu() -> Runner:
    with forks.BUILDING:
        return import_module("actune.kernels.gpu").run if find_spec("triton") else plain.run


def runner(formula: Formula, x: Tensor, parameters: Tensor) -> Runner:
    """For ordinary tensors."""
    if x.is_cuda:
        tables.keep_on(x.device)
    if _path == "plain" or parameters.dtype != torch.float32 or x.numel() == 0:
        return plain.run
    if x.is_cpu and parameters.is_cpu:
        return _cpu()
    if x.is_cuda and parameters.is_cuda:
        _gpu_calls[formula] += 1
        if _path == "fused" or _gpu_calls[formula] > _GPU_CALLS_BEFORE_COMPILING:
            return _gpu()
    return plain.run

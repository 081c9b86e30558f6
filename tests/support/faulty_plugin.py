"""An activation that misbehaves, or is slow, while training."""

import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch import nn

from actune.kernels import paths
from actune.options import Option


def _gpu_share():
    import ray

    return ray.get_runtime_context().get_assigned_resources()["GPU"]


class Faulty(nn.ReLU):
    def __init__(self, site, how, seconds):
        super().__init__()
        self.how, self.seconds = how, seconds

    def forward(self, x):
        if torch.is_grad_enabled():
            time.sleep(self.seconds)
            if self.how == "raise":
                raise ValueError("<b>broken</b> on purpose")
            if self.how == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.how == "memory":
                torch.empty(2**58)
            if self.how == "cuda":
                raise RuntimeError(f"CUDA error: an illegal memory access in process {os.getpid()}")
            if self.how == "devices":
                raise RuntimeError(f"devices={os.environ.get('CUDA_VISIBLE_DEVICES')}")
            if self.how == "gpu_memory" and _gpu_share() < 0.5:
                raise torch.OutOfMemoryError("CUDA out of memory")
            if self.how == "wrong_kernels" and paths._path == "fused":
                return -x
            if self.how == "nan":
                return x * torch.nan
        return super().forward(x)


class Unbuildable(nn.Sequential):
    """A model that misbehaves as soon as it is run."""

    def __init__(self, shape, classes, how, mark):
        super().__init__(nn.Flatten(), nn.ReLU())
        self.how, self.mark = how, Path(mark)

    def forward(self, x):
        if self.how == "exit":
            sys.exit("no GPU found")
        if self.how == "abort":
            os._exit(3)
        self.mark.touch()
        while self.mark.exists():
            time.sleep(0.1)
        sys.exit("woken")


def register(registry):
    registry.model("unbuildable", Unbuildable, how=Option(str, "sleep", ""), mark=Option(str, "", ""))
    registry.activation("faulty", Faulty, how=Option(str, "slow", ""), seconds=Option(float, 0.0, "for each step"))

"""An activation that misbehaves, or is slow, while training."""

import os
import signal
import time

import torch
from torch import nn

from actune.options import Option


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
            if self.how == "nan":
                return x * torch.nan
        return super().forward(x)


def register(registry):
    registry.activation("faulty", Faulty, how=Option(str, "slow", ""), seconds=Option(float, 0.0, "for each step"))

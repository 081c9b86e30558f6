"""What a worker is asked to train, and what it reports. Both are plain data."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Training:
    """search_spaces.training documents each setting and holds its default."""

    epochs: int
    batch_size: int
    optimizer: str
    lr: float
    momentum: float
    weight_decay: float
    schedule: str
    augment: str
    loss: str


@dataclass(frozen=True, kw_only=True)
class Numerics:
    """Whatever changes rounding. A study chooses it once."""

    device: str = "cpu"
    threads: int = 1
    precision: str = "fp32"
    kernels: str = "fused"
    winograd: bool = True  # for 3x3 convolutions on a CPU


@dataclass(frozen=True, kw_only=True)
class Task:
    network: dict[str, Any]  # as actune.network.build takes it
    training: Training
    seed: int
    numerics: Numerics = field(default_factory=Numerics)
    test: bool = False  # only a confirm trial may see the test split

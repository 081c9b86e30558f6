"""Trained models as safetensors files that describe themselves."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from actune import network
from actune.errors import DataError

FORMAT = 1


def to_bytes(tensors: Mapping[str, Tensor], description: Mapping[str, Any] | None = None) -> bytes:
    flat = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    return safetensors.torch.save(flat, {"actune": json.dumps({"format": FORMAT, **(description or {})})})


class Classifier(nn.Module):
    """A trained network behind its normalisation. It takes examples in the data's own units, and gives logits."""

    mean: Tensor
    scale: Tensor

    def __init__(self, description: dict[str, Any]) -> None:
        super().__init__()
        data = description["data"]
        self.description = description
        self.classes: list[str] = data["classes"]
        self.shape = tuple(data["shape"])
        with torch.random.fork_rng([]):
            self.network = network.build(description["network"], self.shape, len(self.classes))
        by_channel = (-1, *[1] * (len(self.shape) - 1))
        for name in ("mean", "scale"):
            self.register_buffer(name, torch.tensor(data[name]).view(by_channel))
        self.offset = torch.tensor(data["offset"], dtype=torch.float64).view(by_channel) if data.get("offset") else None

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] != self.shape:
            raise ValueError(f"expected a batch of examples of shape {self.shape}, got {tuple(x.shape)}")
        if self.offset is not None:
            x = x - self.offset.to(x.device)
        logits: Tensor = self.network(((x.to(self.mean.dtype) - self.mean) * self.scale).nan_to_num(0))
        return logits

    def predict(self, x: Any) -> list[str]:
        """The class name of each example."""
        with torch.no_grad():
            best = self(torch.as_tensor(np.asarray(x) if isinstance(x, list) else x, device=self.mean.device)).argmax(1)
        return [self.classes[index] for index in best.tolist()]


def load(path: str | Path) -> Classifier:
    """Open a model that a study saved, in evaluation mode. Nothing in the file is run as code."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})["actune"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise DataError(f"{path} is not a model saved by Actune") from error
    if description["format"] > FORMAT:
        raise DataError(f"{path} was saved by a newer Actune: upgrade to open it")
    model = Classifier(description)
    model.network.load_state_dict(safetensors.torch.load_file(path))
    return model.eval()

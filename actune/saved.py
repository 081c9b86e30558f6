"""Trained models as safetensors files that describe themselves."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from actune import network
from actune import plugins as registered
from actune.errors import DataError
from actune.predictors import PREDICTORS, Predictor

FORMAT = 2


def to_bytes(tensors: Mapping[str, Tensor], description: Mapping[str, Any] | None = None) -> bytes:
    flat = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    return safetensors.torch.save(flat, {"actune": json.dumps({"format": FORMAT, **(description or {})})})


def _description(path: str | Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            description: dict[str, Any] = json.loads((file.metadata() or {})["actune"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise DataError(f"{path} is not a model saved by Actune") from error
    if description["format"] > FORMAT:
        raise DataError(f"{path} was saved by a newer Actune: upgrade to open it")
    return _from_format_1(description) if description["format"] == 1 else description


def _from_format_1(description: dict[str, Any]) -> dict[str, Any]:
    data = description["data"]
    return description | {
        "task": "classification",
        "metric": "accuracy",
        "test_score": description["test_accuracy"],
        "network": description["network"] | {"first_rules": True},
        "data": data | {"outputs": len(data["classes"]), "tokens": False},
    }


def load(path: str | Path, plugins: Iterable[str | Path] = ()) -> Predictor:
    """Open a model that a study saved, in evaluation mode. Nothing in the file is run as code.

    `plugins` are the files that define its model or its activations, if those are not built in or installed.
    """
    description = _description(path)
    data = description["data"]
    registered.load(registered.read(plugins), first_wins=True)
    with torch.random.fork_rng([]):
        built = network.build(description["network"], tuple(data["shape"]), data["outputs"], tokens=data["tokens"])
    built.load_state_dict(safetensors.torch.load_file(path))
    return PREDICTORS.get(description["task"], Predictor)(description, built).eval()

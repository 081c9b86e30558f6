"""Trained models as safetensors files that describe themselves."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from actune import network
from actune import plugins as registered
from actune.comparison import own_code
from actune.comparison.own_code import Factory, OwnActivation
from actune.errors import DataError, SettingError, UnsupportedModelError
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


def _own_network(description: Mapping[str, Any], make_model: Factory) -> nn.Module:
    shape, choice = description["data"]["shape"], description["network"]["model"]
    model = own_code.made(make_model, shape, description["data"]["outputs"], own_code.settings_of(choice))
    model = own_code.for_training(model, shape, choice[own_code.INPUT_DTYPE])
    example = own_code.example_for(model, shape, choice[own_code.INPUT_DTYPE])
    return own_code.changed(model, example, description["network"]["changes"], initialise=False)


def _network(description: Mapping[str, Any], make_model: Factory | None) -> nn.Module:
    data, name = description["data"], description["network"]["model"]["name"]
    if make_model is None:
        if name == own_code.MODEL:
            raise SettingError("is needed for a model of `actune.compare`: the file holds no code", "make_model")
        return network.build(description["network"], tuple(data["shape"]), data["outputs"], tokens=data["tokens"])
    if name != own_code.MODEL:
        raise SettingError(f"is only for a model of `actune.compare`, but this one is `{name}`", "make_model")
    return _own_network(description, make_model)


def load(
    path: str | Path,
    plugins: Iterable[str | Path] = (),
    *,
    make_model: Factory | None = None,
    activations: Iterable[OwnActivation] = (),
) -> Predictor:
    """Open a model that a study saved, in evaluation mode. Nothing in the file is run as code.

    `plugins` are the files that define its model or its activations, if those are not built in or installed.
    For a study of `compare`, give the same `make_model`, and any modules of your own that were among its `activations`.
    """
    description = _description(path)
    registered.load(registered.read(plugins), first_wins=True)
    own_code.register_activations(registered.Registry(last_wins=True), activations)
    with own_code.seeded(0):
        built = _network(description, make_model)
    try:
        built.load_state_dict(safetensors.torch.load_file(path))
    except RuntimeError as error:
        raise UnsupportedModelError(f"the model's code is not as it was when {path} was saved: {error}") from None
    return PREDICTORS.get(description["task"], Predictor)(description, built).eval()

"""Models from timm and Hugging Face, by id. Their libraries are imported only to build one."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from actune import extras, model_files
from actune.errors import SettingError
from actune.models.needs import ModelEntry, Needs, context_reading
from actune.options import Option

_USUAL_SIDE = 224
_TRAINING = {"optimizer": "adamw", "epochs": 3, "batch_size": 32, "weight_decay": 0.01, "gradient_clip": 1.0}
_NEW_WEIGHTS_LR, _PICTURES_LR, _TEXT_LR = 1e-3, 2e-4, 5e-5

_OPTIONS = {
    "id": Option(str, None, "its name on the Hugging Face hub, perhaps with @revision, or its folder", required=True),
    "pretrained": Option(bool, True, "start from its weights; false trains the same network from scratch"),
    "freeze": Option(bool, False, "train only the head and the activations' own parameters"),
    "size": Option(int, None, "scale pictures to a square with this side; by default the model's", low=8, high=1024),
}
_CONTEXT = Option(int, None, "tokens in a window of running text, or the most kept of a row's text", low=8, high=8192)


def _timm(shape: tuple[int, ...], outputs: int, load: bool = False, /, **settings: Any) -> nn.Module:
    extras.require("timm")
    from actune.models import from_timm

    model_files.check_unchanged(settings["id"])
    return from_timm.build(shape, outputs, load and settings["pretrained"], **settings)


def _huggingface(shape: tuple[int, ...], outputs: int, load: bool = False, /, **settings: Any) -> nn.Module:
    extras.require("huggingface")
    from actune.models import from_transformers

    model_files.check_unchanged(settings["id"])
    return from_transformers.build(shape, outputs, load and settings["pretrained"], **settings)


def _training(settings: Mapping[str, Any], lr: float) -> dict[str, Any]:
    only_new_weights = settings["pretrained"] is False or settings["freeze"] is True
    return _TRAINING | {"lr": _NEW_WEIGHTS_LR if only_new_weights else lr}


def _picture_needs(settings: Mapping[str, Any]) -> Needs:
    side = settings["size"] if type(settings["size"]) is int else _USUAL_SIDE
    return Needs(training=_training(settings, _PICTURES_LR), scaling="unit", picture_side=side)


def _huggingface_needs(settings: Mapping[str, Any]) -> Needs:
    first, *others = settings["id"]["choices"] if isinstance(settings["id"], dict) else [settings["id"]]
    if model_files.has(first, model_files.PICTURE_CONFIG):
        return _picture_needs(settings)
    for other in others:
        if model_files.text(other, model_files.TOKENIZER) != model_files.text(first, model_files.TOKENIZER):
            raise SettingError("lists models with different tokenizers: give each a study of its own", "id")
    reading = {"tokenizer": first, **context_reading(_CONTEXT, settings["context"])}
    return Needs(reading=reading, training=_training(settings, _TEXT_LR) | {"batch_size": 16})


ENTRIES = {
    "timm": ModelEntry(
        _timm,
        "An image classifier from timm, with its own preprocessing and a new head.",
        _OPTIONS,
        family="pretrained",
        needs=_picture_needs,
    ),
    "huggingface": ModelEntry(
        _huggingface,
        "A text encoder or image classifier from Hugging Face with a new head, or a causal language model.",
        {**_OPTIONS, "context": _CONTEXT},
        family="pretrained",
        needs=_huggingface_needs,
    ),
}

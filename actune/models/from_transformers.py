"""Hugging Face's text encoders, causal language models and image classifiers, built by transformers' own code."""

import inspect
import os
from typing import Any

import safetensors.torch
import torch
import transformers
from torch import Tensor, nn
from transformers.models.auto import modeling_auto

from actune import model_files
from actune.errors import SettingError
from actune.models.fine_tuned import FineTuned, Pictures
from actune.options import show
from actune.subwords import PADDING

# Otherwise transformers downloads compiled kernels for some layers, and runs them.
os.environ["USE_HUB_KERNELS"] = "NO"
_ALWAYS_FETCH_KERNELS = ("rwkv", "yoso", "mra")
_NAMING_CODE = ("auto_map", "attn_implementation", "experts_implementation")
_RESIZING = "interpolate_pos_encoding"
_BICUBIC = 3  # as Pillow numbers its filters

_FOR_TEXT = {
    *modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
    *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
}
_FOR_PICTURES = set(modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES)


def _refusal(id: str, reason: str) -> SettingError:
    return SettingError(f"{show(model_files.name_of(id))} {reason}", "id")


def _config(id: str, shape: tuple[int, ...]) -> Any:
    settings = {key: value for key, value in model_files.settings(id).items() if key not in _NAMING_CODE}
    kind = settings.pop("model_type", None)
    if "architecture" in settings and kind in (None, "timm_wrapper"):
        raise _refusal(id, "is a timm model: use `name: timm`")
    if kind not in transformers.CONFIG_MAPPING or kind in _ALWAYS_FETCH_KERNELS:
        raise _refusal(id, f"is a {show(kind)} model, which needs code from outside transformers: none is ever run")
    if settings.get("quantization_config"):
        raise _refusal(id, "is quantised, so it cannot be trained: use the model that it was made from")
    parts = [value for value in settings.values() if isinstance(value, dict) and "model_type" in value]
    if parts or settings.get("per_layer_config"):  # each could name code of its own
        raise _refusal(id, "has several parts with a config each, which is not supported")
    if kind not in _FOR_TEXT | _FOR_PICTURES:
        raise _refusal(id, "is not a text encoder, a causal language model or an image classifier")
    if len(shape) != (1 if kind in _FOR_TEXT else 3):
        wanted = "text" if kind in _FOR_TEXT else "images"
        raise _refusal(id, f"needs {wanted}, but the data's examples have shape {list(shape)}")
    return transformers.AutoConfig.for_model(kind, **settings | {"use_cache": False})


def _network(auto: Any, config: Any, id: str, load: bool, new: tuple[str, ...] = ()) -> Any:
    """Weights whose names start with one of `new` are not loaded. All others must be there."""
    if not load:
        return auto.from_config(config, dtype=torch.float32, trust_remote_code=False)
    transformers.logging.set_verbosity_error()  # or each trial would report the head that it replaces
    transformers.logging.disable_progress_bar()
    state: dict[str, Tensor] = {}
    for file in model_files.weights(id):
        state |= safetensors.torch.load_file(file)
    with torch.device("meta"):
        kind = type(auto.from_config(config, trust_remote_code=False))
    # Given the tensors, transformers opens no file of its own choice, such as an adapter.
    network, found = kind.from_pretrained(
        None,
        config=config,
        state_dict={name: tensor for name, tensor in state.items() if not name.startswith(new)},
        dtype=torch.float32,
        use_kernels=False,
        output_loading_info=True,
    )
    if missing := sorted(name for name in found["missing_keys"] if not name.startswith(new)):
        raise _refusal(id, f"lacks {len(missing)} of the weights that its config.json calls for, such as {missing[0]}")
    return network


class _Pooled(nn.Module):
    """A linear head on the mean of a text's last hidden states. Padding reaches neither attention nor the mean."""

    def __init__(self, body: nn.Module, width: int, outputs: int, filler: int) -> None:
        super().__init__()
        self.body, self.head, self.filler = body, nn.Linear(width, outputs), filler

    def forward(self, tokens: Tensor) -> Tensor:
        present = tokens != PADDING
        filled = tokens.where(present, self.filler)
        states = self.body(input_ids=filled, attention_mask=present.long()).last_hidden_state
        total = states.where(present[..., None], 0).sum(1)
        result: Tensor = self.head(total / present.sum(1, keepdim=True).clamp(min=1))
        return result


def _text_encoder(config: Any, id: str, outputs: int, load: bool) -> tuple[nn.Module, nn.Module]:
    body = _network(transformers.AutoModel, config, id, load, new=("pooler.",))
    if config.is_encoder_decoder:
        body = body.get_encoder()
    for name, _ in list(body.named_children()):
        if name.startswith("pooler"):  # it feeds only the head that transformers would add
            setattr(body, name, None)
    network = _Pooled(body, config.hidden_size, outputs, getattr(config, "pad_token_id", None) or 0)
    return network, network.head


def _is_causal(config: Any) -> bool:
    """BERT and its kin also have a class that predicts the next token, but see the whole text unless told not to."""
    named = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type)
    is_masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return bool(named) and not config.is_encoder_decoder and (not is_masked or getattr(config, "is_decoder", False))


def _language_model(config: Any, id: str, load: bool, freeze: bool) -> tuple[nn.Module, nn.Module]:
    if not _is_causal(config):
        raise _refusal(id, "is not a causal language model: it would see the tokens that it is to predict")
    network = _network(transformers.AutoModelForCausalLM, config, id, load)
    head = network.get_output_embeddings()
    if freeze:  # the head usually shares its weights with the embeddings
        head.weight = nn.Parameter(head.weight.detach().clone())
    return network, head


def _check_length(config: Any, network: nn.Module, length: int) -> None:
    most = getattr(config, "max_position_embeddings", None) or length
    for name, module in network.named_modules():
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None) is not None:
            most -= module.padding_idx + 1  # RoBERTa and its kin number the positions from there
    if 0 < most < length:
        raise SettingError(f"must be at most {most}, the model's positions, but the examples have {length}", "context")


def _pictures(config: Any, id: str, shape: tuple[int, ...], size: int | None) -> Pictures:
    own = model_files.settings(id, model_files.PICTURE_CONFIG)
    sides = own.get("crop_size") if own.get("do_center_crop") else own.get("size")
    sides = size or sides or config.image_size
    if isinstance(sides, dict):
        sides = sides.get("shortest_edge") or (sides["height"], sides["width"])
    channels = getattr(config, "num_channels", 3)
    normalises = own.get("do_normalize", True)
    mean, spread = (own.get("image_mean", 0.5), own.get("image_std", 0.5)) if normalises else (0.0, 1.0)
    return Pictures(
        shape,
        (sides, sides) if isinstance(sides, int) else sides,
        mean if isinstance(mean, list) else [mean] * channels,
        spread if isinstance(spread, list) else [spread] * channels,
        cubic=own.get("resample") == _BICUBIC,
    )


def _image_classifier(config: Any, id: str, outputs: int, load: bool) -> tuple[nn.Module, nn.Module]:
    config.num_labels, config.problem_type = outputs, None
    network = _network(transformers.AutoModelForImageClassification, config, id, load, new=("classifier.",))
    return network, network.classifier


def build(
    shape: tuple[int, ...],
    outputs: int,
    load: bool,
    id: str,
    pretrained: bool,
    freeze: bool,
    size: int | None,
    context: int | None,
) -> nn.Module:
    config = _config(id, shape)
    if size and len(shape) == 1:
        raise SettingError("is for pictures: the length of a text is set by `context`", "size")
    if context and len(shape) == 3:
        raise SettingError("is for text: the side of a picture is set by `size`", "context")
    preprocessing: nn.Module = nn.Identity()
    if len(shape) == 3:
        preprocessing = _pictures(config, id, shape, size)
        network, head = _image_classifier(config, id, outputs, load)
    elif outputs == config.vocab_size:  # as for running text that was read with its tokenizer
        network, head = _language_model(config, id, load, freeze)
    else:
        network, head = _text_encoder(config, id, outputs, load)
    if len(shape) == 1:
        _check_length(config, network, shape[0])
    # A vision transformer refuses pictures of another size, unless told to fit its position embeddings to them.
    may_resize = size and _RESIZING in inspect.signature(network.forward).parameters
    arguments = {_RESIZING: True} if may_resize else {}
    return FineTuned(preprocessing, network, list(head.parameters()), pretrained, freeze, **arguments)

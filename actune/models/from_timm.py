"""timm's image classifiers."""

from typing import Any

import timm
from timm.data.config import resolve_model_data_config
from torch import nn

from actune import model_files
from actune.errors import SettingError
from actune.models.fine_tuned import FineTuned, Pictures
from actune.models.shapes import image_shape
from actune.options import show, unknown


def hub_id(name: str) -> str:
    """Of one of timm's own names, such as `resnet18.a1_in1k` or `resnet18`."""
    known = timm.list_pretrained()
    if name not in known and not timm.is_model_pretrained(name):
        raise SettingError(unknown("timm model", name, known))
    config = timm.models.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        raise SettingError(f"the weights of {show(name)} are not on the Hugging Face hub")
    return config.hf_hub_id


def _config(id: str) -> dict[str, Any]:
    settings = model_files.settings(id)
    if "architecture" not in settings:
        hint = ": use `name: huggingface`" if "model_type" in settings else ""
        raise SettingError(f"{show(model_files.name_of(id))} is not a timm model{hint}", "id")
    if not timm.is_model(settings["architecture"]):
        raise SettingError(f"timm {timm.__version__} has no architecture {show(settings['architecture'])}", "id")
    return dict(settings.get("pretrained_cfg", settings))


def build(
    shape: tuple[int, ...], outputs: int, load: bool, id: str, pretrained: bool, freeze: bool, size: int | None
) -> nn.Module:
    image_shape("timm", shape)
    is_fixed = _config(id).get("fixed_input_size")
    if load and [file.name for file in model_files.weights(id)] != [model_files.WEIGHTS]:
        raise SettingError(f"timm reads weights from one file, {model_files.WEIGHTS}", "id")
    # The old head is loaded too. Given another number of classes, timm would pass over any weight that is missing.
    try:
        network: Any = timm.create_model(
            f"local-dir:{model_files.folder(id)}", pretrained=load, img_size=size if is_fixed else None
        )
    except RuntimeError as error:
        if not load:
            raise
        cause = " ".join(str(error).split())[:500]
        raise SettingError(f"its weights could not be loaded: {cause}", "id") from error
    body = set(network.parameters())
    network.reset_classifier(outputs)
    head = set(network.parameters()) - body

    own = resolve_model_data_config(network)
    sides = (size, size) if size else own["input_size"][1:]
    pictures = Pictures(shape, sides, own["mean"], own["std"], cubic=own["interpolation"] == "bicubic")
    return FineTuned(pictures, network, head, pretrained, freeze)

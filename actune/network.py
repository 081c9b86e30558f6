"""Builds a study's network from plain data: a model, and the activations to put in it."""

import contextlib
import functools
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

from actune import model_files
from actune.activations import entry_of
from actune.adaptation.survey import Survey, survey
from actune.adaptation.swap import swap
from actune.errors import SettingError, UnsupportedModelError
from actune.models import MODELS, is_from_library
from actune.options import Choice
from actune.placement import select
from actune.workload import Workload, counted

MOST_PARAMETERS = 700_000_000
# A survey on shapes alone costs seconds of imports, so a model with no more values than this is simply run.
_FEW_VALUES = 2**24
_MOST_VALUES_TO_RUN = 2**27  # for a model whose code needs real values
_TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def _is_meta_and_number(args: Any) -> bool:
    match args:
        case (torch.Tensor(is_meta=True) as tensor, int() | float()):
            return tensor.is_floating_point()
    return False


class _NoDraws(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.normal_:
            return args[0]
        if getattr(func, "__name__", "") in ("mul", "div") and _is_meta_and_number(args):
            return args[0].new_empty(args[0].shape)
        return kwargs["tensor"] if func is nn.init.normal_ else func(*args, **kwargs or {})


@contextlib.contextmanager
def weightless() -> Iterator[None]:
    """Modules built in here have shapes but no values. Drawing or scaling weights would import torch's compiler."""
    with torch.device("meta"), _NoDraws():
        yield


class _EmptyIsMeta(torch.overrides.TorchFunctionMode):
    """Torch's layers make their weights with `torch.empty`. All other tensors keep their values."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}) | ({"device": "meta"} if func is torch.empty else {}))


def _outline(model: Choice, shape: tuple[int, ...], outputs: int) -> nn.Module:
    """The model without its weights."""
    try:
        with weightless():
            return MODELS.build(model, shape, outputs)
    except (RuntimeError, TypeError):  # it computes with tensors as it is built, as RegNet does for its widths
        with _EmptyIsMeta(), _NoDraws():
            return MODELS.build(model, shape, outputs).to("meta")


def _values_to_run(outline: nn.Module, shape: tuple[int, ...]) -> int:
    """Roughly the most values in its weights, in its widest layer at full resolution, or in an attention map."""
    weights = sum(tensor.numel() for tensor in (*outline.parameters(), *outline.buffers()))
    widths = [len(parameter) for parameter in outline.parameters() if parameter.dim()]
    widths += [module.embedding_dim for module in outline.modules() if isinstance(module, nn.Embedding)]
    widths += [module.out_channels for module in outline.modules() if isinstance(module, _TRANSPOSED)]
    widest = max(widths, default=1)
    may_attend = any(not type(m).__module__.startswith(("torch.", "actune.")) for m in outline.modules())
    return max(weights, math.prod(shape) * widest, may_attend * max(shape, default=1) ** 2)


def _example(shape: tuple[int, ...], tokens: bool) -> torch.Tensor:
    return torch.zeros(1, *shape, dtype=torch.int64 if tokens else None)


def _measured(model: nn.Module, shape: tuple[int, ...], tokens: bool, first_rules: bool) -> tuple[Survey, Workload]:
    with counted(model) as workload:
        return survey(model, _example(shape, tokens), first_rules), workload


def _survey_outline(
    outline: nn.Module, shape: tuple[int, ...], tokens: bool, first_rules: bool
) -> tuple[Survey, Workload]:
    with torch.device("meta"):
        found, workload = _measured(outline, shape, tokens, first_rules)
    for call in found.calls:
        call.device = torch.device("cpu")  # where `build` makes the real model
    return found, workload


@functools.lru_cache(maxsize=256)
def _survey(
    text: str, shape: tuple[int, ...], outputs: int, tokens: bool, first_rules: bool
) -> tuple[Survey, Workload]:
    model = json.loads(text)
    outline = _outline(model, shape, outputs)
    count = sum(p.numel() for p in outline.parameters())
    if count > MOST_PARAMETERS:
        raise SettingError(f"the model would have {count:,} parameters, but the limit is {MOST_PARAMETERS:,}")
    values = _values_to_run(outline, shape)
    if values > _FEW_VALUES:
        try:
            return _survey_outline(outline, shape, tokens, first_rules)
        except (UnsupportedModelError, RuntimeError) as error:
            if values > _MOST_VALUES_TO_RUN:
                raise UnsupportedModelError(
                    f"{error}. A model this large is checked on shapes alone, so its code cannot read a tensor's values"
                ) from error
    return _measured(MODELS.build(model, shape, outputs), shape, tokens, first_rules)


def measure_model(
    model: Choice, shape: tuple[int, ...], outputs: int, tokens: bool, first_rules: bool
) -> tuple[Survey, Workload]:
    with torch.random.fork_rng([]):
        return _survey(json.dumps(model, sort_keys=True), tuple(shape), outputs, tokens, first_rules)


def survey_model(
    model: Choice, shape: tuple[int, ...], outputs: int, *, tokens: bool = False, first_rules: bool = False
) -> Survey:
    """The model's sites, found without allocating a large model. With `tokens`, its inputs are integers."""
    return measure_model(model, shape, outputs, tokens, first_rules)[0]


def survey_network(network: Mapping[str, Any], shape: tuple[int, ...], outputs: int, tokens: bool) -> Survey:
    return survey_model(network["model"], shape, outputs, tokens=tokens, first_rules=network.get("first_rules", False))


def activations_by_site(network: Mapping[str, Any], count: int) -> dict[int, Choice]:
    """The sites that do not keep the model's own activation. Later `changes` override earlier ones."""
    return {
        number: change["activation"] for change in network["changes"] for number in select(change["placement"], count)
    }


def build(network: Mapping[str, Any], shape: tuple[int, ...], outputs: int, *, tokens: bool = False) -> nn.Module:
    """`network` has `model`, and `changes`: a list of `activation` and `placement`.

    It may have `first_rules`, if its sites were numbered by those (see `survey`), and `files` (see `self_contained`).
    The weights depend on torch's random state and the model alone, so arms that share a seed start alike,
    but for the layers that an activation initialises in its own way. It never does so in a model marked `pretrained`.
    """
    if "files" not in network:
        return _adapted(network, tuple(shape), outputs, tokens, load=is_from_library(network["model"]))
    with model_files.unpacked(network["files"]) as id:
        model = {**network["model"], "id": id}
        return _adapted({**network, "model": model}, tuple(shape), outputs, tokens, load=False)


def self_contained(network: Mapping[str, Any]) -> Mapping[str, Any]:
    """For a saved model, which has its own weights: `build` then needs neither the hub nor the model's folder."""
    if not is_from_library(network["model"]):
        return network
    return {**network, "files": model_files.packed(network["model"]["id"])}


def _adapted(network: Mapping[str, Any], shape: tuple[int, ...], outputs: int, tokens: bool, load: bool) -> nn.Module:
    """A library's model reads its weights only when its factory is told to `load` them, so a survey reads none."""
    found = survey_network(network, shape, outputs, tokens)
    model = MODELS.build(network["model"], shape, outputs, *([True] if load else []))
    choices = activations_by_site(network, len(found.sites))
    if not choices:
        return model
    return swap(model, _example(shape, tokens), found, choices, **_adapt_keywords(network, model))


def is_pretrained(model: nn.Module) -> bool:
    return bool(getattr(model, "pretrained", False))


def how_to_adapt(network: Mapping[str, Any], model: nn.Module) -> dict[str, Any]:
    """What a call of `adapt` must allow for to build `model`, besides the network's `changes`."""
    resized = any(entry_of(change["activation"]).resizes for change in network["changes"])
    return {"adapt_keywords": _adapt_keywords(network, model), "resized": resized}


def _adapt_keywords(network: Mapping[str, Any], model: nn.Module) -> dict[str, bool]:
    """What `adapt` must be told to start these activations as a study does."""
    if is_pretrained(model):
        return {} if network.get("first_rules") else {"preserve": True}  # those stored no parameters for it
    has_rule = any(entry_of(change["activation"]).initialise for change in network["changes"])
    return {"initialise": True} if has_rule else {}

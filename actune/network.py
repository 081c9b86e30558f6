"""Builds a study's network from plain data: a model, and the activations to put in it."""

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

from actune.adaptation.survey import Survey, survey
from actune.adaptation.swap import swap
from actune.errors import SettingError
from actune.models import MODELS
from actune.options import Choice
from actune.placement import select

MOST_PARAMETERS = 700_000_000


class _NoDraws(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.normal_:
            return args[0]
        return kwargs["tensor"] if func is nn.init.normal_ else func(*args, **kwargs or {})


@contextlib.contextmanager
def weightless() -> Iterator[None]:
    """Modules built in here have shapes but no values. Drawing their normal weights would import torch's compiler."""
    with torch.device("meta"), _NoDraws():
        yield


def _example(shape: tuple[int, ...]) -> torch.Tensor:
    return torch.zeros(1, *shape)


@functools.lru_cache(maxsize=256)
def _survey(model: str, shape: tuple[int, ...], classes: int) -> Survey:
    with weightless():
        count = sum(p.numel() for p in MODELS.build(json.loads(model), shape, classes).parameters())
    if count > MOST_PARAMETERS:
        raise SettingError(f"the model would have {count:,} parameters, but the limit is {MOST_PARAMETERS:,}")
    with torch.random.fork_rng([]):
        return survey(MODELS.build(json.loads(model), shape, classes), _example(shape))


def survey_model(model: Choice, shape: tuple[int, ...], classes: int) -> Survey:
    return _survey(json.dumps(model, sort_keys=True), tuple(shape), classes)


def activations_by_site(network: Mapping[str, Any], count: int) -> dict[int, Choice]:
    """The sites that do not keep the model's own activation. Later `changes` override earlier ones."""
    return {
        number: change["activation"] for change in network["changes"] for number in select(change["placement"], count)
    }


def build(network: Mapping[str, Any], shape: tuple[int, ...], classes: int) -> nn.Module:
    """`network` has `model`, and `changes`: a list of `activation` and `placement`.

    The weights depend on torch's random state and the model alone, so arms that share a seed start alike.
    """
    found = survey_model(network["model"], shape, classes)
    model = MODELS.build(network["model"], tuple(shape), classes)
    choices = activations_by_site(network, len(found.sites))
    return swap(model, _example(shape), found, choices) if choices else model

"""Builds a caller's own model and activations, in the same way for a worker, a result and a saved file."""

import contextlib
import copy
import functools
import inspect
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from actune.adaptation.survey import duplicate, survey
from actune.adaptation.swap import swap
from actune.errors import SettingError, UnsupportedModelError
from actune.network import activations_by_site, is_pretrained
from actune.plugins import Registry

MODEL = "own_model"  # its name in a study
INPUT_DTYPE = "input_dtype"  # the one setting of it that is not the factory's
_FROM_THE_DATA = ("shape", "outputs")

Factory = Callable[..., nn.Module]
OwnActivation = nn.Module | type[nn.Module]


class DoesNotRun(UnsupportedModelError):
    """The model raised on inputs like the data's."""


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draws in here are the same each time, and leave the caller's generators as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def asked_of_the_data(make_model: Factory, settings: Iterable[str]) -> list[str]:
    """Which of `shape` and `outputs` the factory needs."""
    parameters = inspect.signature(make_model).parameters
    needed = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
    return [name for name in _FROM_THE_DATA if name in needed and name not in settings]


def settings_of(choice: Mapping[str, Any]) -> dict[str, Any]:
    """The factory's own, out of a study's model."""
    return {name: value for name, value in choice.items() if name not in ("name", INPUT_DTYPE)}


def made(make_model: Factory, shape: Sequence[int], outputs: int, settings: Mapping[str, Any]) -> nn.Module:
    known = {"shape": tuple(shape), "outputs": outputs}
    model = make_model(**{name: known[name] for name in asked_of_the_data(make_model, settings)}, **settings)
    if not isinstance(model, nn.Module):
        raise UnsupportedModelError(f"`make_model` must return a torch.nn.Module, but returned {type(model).__name__}")
    return model


def example_for(model: nn.Module, shape: Sequence[int], input_dtype: str, count: int = 1) -> Tensor:
    """A batch of zeros on the model's device. Real numbers take the model's dtype."""
    weight = next((p for p in model.parameters() if p.is_floating_point()), torch.empty(0))
    dtype = weight.dtype if input_dtype == "float32" else getattr(torch, input_dtype)
    return torch.zeros(count, *shape, dtype=dtype, device=weight.device)


def output_for(model: nn.Module, example: Tensor) -> Any:
    try:
        return model(example)
    except Exception as error:
        raise DoesNotRun(
            f"the model does not run on a batch of shape {tuple(example.shape)} and dtype {example.dtype}: "
            f"{type(error).__name__}: {error}"
        ) from error


def _cast(dtype: torch.dtype, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].to(dtype)


def for_training(model: nn.Module, shape: Sequence[int], input_dtype: str) -> nn.Module:
    """Make `model` one that a worker can count, copy and feed. Workers hold inputs as float32 or int64."""
    model = model.cpu().train()
    example = example_for(model, shape, input_dtype)
    if example.dtype not in (torch.float32, torch.int64):
        model.register_forward_pre_hook(functools.partial(_cast, example.dtype))
    if any(map(nn.parameter.is_lazy, (*model.parameters(), *model.buffers()))):
        with torch.no_grad():
            output_for(model.eval(), example)
    return model.train()


def changed(model: nn.Module, example: Tensor, changes: Sequence[Mapping[str, Any]], initialise: bool) -> nn.Module:
    """A copy of `model` with a trial's `changes`. As in a study, one that is marked `pretrained` is preserved."""
    if not changes:
        return duplicate(model)
    found = survey(model, example)
    choices = activations_by_site({"changes": changes}, len(found.sites))
    return swap(duplicate(model), example, found, choices, initialise=initialise, preserve=is_pretrained(model))


def is_own_activation(choice: object) -> bool:
    return isinstance(choice, nn.Module) or (isinstance(choice, type) and issubclass(choice, nn.Module))


def activation_name(activation: OwnActivation) -> str:
    if not is_own_activation(activation):
        raise SettingError(f"must be a torch.nn.Module or its class, got {type(activation).__name__}", "activations")
    if isinstance(activation, type):
        return activation.__name__
    return type(activation).__name__ + (f"({activation.extra_repr()})" if activation.extra_repr() else "")


def new_activation(activation: OwnActivation) -> nn.Module:
    return activation() if isinstance(activation, type) else copy.deepcopy(activation)


def register_activations(registry: Registry, activations: Iterable[OwnActivation]) -> None:
    for activation in activations:
        registry.activation(activation_name(activation), lambda site, own=activation: new_activation(own))

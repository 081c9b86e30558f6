"""Carries a caller's classes to other processes: a pickle in a private file, and a plug-in's text that names it."""

import contextlib
import functools
import hashlib
import inspect
import io
import os
import pickle
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import torch
from torch import nn

from actune.comparison import copies, own_code
from actune.comparison.own_code import INPUT_DTYPE, MODEL, Factory, OwnActivation
from actune.errors import ActuneError, SettingError, UnsupportedModelError
from actune.options import Option
from actune.plugins import Registry

PLUGIN = "actune.compare"  # what a study calls the text
_PYTHON = "{}.{}".format(*sys.version_info)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_OF_THE_IMPORT_SYSTEM = ("__builtins__", "__loader__", "__spec__")


@functools.cache  # a process has thousands of modules
def _is_callers_place(name: str) -> bool:
    place = Path(name)
    if not place.is_absolute() or place.suffix in (".so", ".pyd") or place.is_relative_to(_STANDARD_LIBRARY):
        return False
    return not {"site-packages", "dist-packages"} & set(place.parts)


def _is_callers(module: object) -> bool:
    """Whether it is loaded from a file or folder of the caller's, and not from an installed package."""
    names = vars(module) if isinstance(module, types.ModuleType) else {}
    return _is_callers_place(names.get("__file__") or next(iter(names.get("__path__", ())), ""))


@contextlib.contextmanager
def _callers_modules_by_value() -> Iterator[None]:
    """A worker may not find these by name, or may find a later text, or Actune's own `service` or `workers`."""
    passed_over = {"actune", "__main__", "__mp_main__", *cloudpickle.list_registry_pickle_by_value()}
    modules = [
        module
        for name, module in sys.modules.copy().items()
        if name.partition(".")[0] not in passed_over and name not in passed_over
        if _is_callers(module) and module.__name__ == name
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _empty_module(name: str) -> types.ModuleType:
    return types.ModuleType(name)


def _fill_module(module: types.ModuleType, names: Mapping[str, Any]) -> None:
    vars(module).update(names)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.ModuleType) and obj.__name__ in cloudpickle.list_registry_pickle_by_value():
            # In two steps, since a package and its modules often refer to each other.
            names = {name: value for name, value in vars(obj).items() if name not in _OF_THE_IMPORT_SYSTEM}
            return _empty_module, (obj.__name__,), names, None, None, _fill_module
        return super().reducer_override(obj)


def _kept(what: str, value: object) -> str:
    stream = io.BytesIO()
    try:
        with _callers_modules_by_value():
            _Pickler(stream).dump(value)
    except Exception as error:
        raise UnsupportedModelError(
            f"{what} cannot be sent to the workers ({type(error).__name__}: {error}). It travels with every variable "
            "and module of yours that it uses: create or import the one at fault inside the function instead"
        ) from error
    content = stream.getbuffer()
    return copies.keep(hashlib.sha256(content).hexdigest(), ".pickle", lambda file: file.write(content)).name


def _kind(make_model: Factory, name: str, value: Any) -> str:
    """What a setting's values must be. Only a range needs to know."""
    if isinstance(value, list | tuple):
        return "list"
    if not isinstance(value, Mapping) or "choices" in value:
        return "any"
    parameter = inspect.signature(make_model).parameters.get(name)
    numbers = [value.get(key, 1) for key in ("low", "high", "step")]
    is_float = parameter and (isinstance(parameter.default, float) or parameter.annotation in (float, "float"))
    return "float" if is_float or any(isinstance(number, float) for number in numbers) else "int"


_OPTIONS = {
    "int": Option(int, None, ""),
    "float": Option(float, None, ""),
    "list": Option(object, None, "", length=(0, 1000)),
    "any": Option(object, None, ""),
}


@dataclass(frozen=True, kw_only=True)
class Packed:
    """A plug-in. Studies store the text that makes one, so these fields are a stored format."""

    model: str  # the name of a copy
    settings: dict[str, str]  # each one's kind
    activations: str | None
    python: str
    folder: str  # where the caller was
    paths: list[str]  # where the caller imports from

    def text(self) -> str:
        return f"from {__name__} import Packed\n\nregister = {self!r}\n"

    @contextlib.contextmanager
    def as_the_caller(self) -> Iterator[None]:
        """The caller's code may read a file, or import a module, from beside its script."""
        sys.path += [path for path in self.paths if path not in sys.path]
        with contextlib.chdir(self.folder) if Path(self.folder).is_dir() else contextlib.nullcontext():
            yield

    def unpacked(self, name: str) -> Any:
        if self.python != _PYTHON:
            raise ActuneError(f"the study's code was copied from Python {self.python}, but this is Python {_PYTHON}")
        try:
            content = (copies.folder() / name).read_bytes()
        except FileNotFoundError:
            raise ActuneError(
                f"the copy of the study's code is not in {copies.folder()}: call `actune.compare` again"
            ) from None
        with self.as_the_caller():
            return pickle.loads(content)

    def build(self, shape: tuple[int, ...], outputs: int, *, input_dtype: str, **settings: Any) -> nn.Module:
        """Unpacked anew each time, so that no trial sees what another did to a layer that the factory refers to."""
        device = torch.empty(
            0
        ).device  # `meta` for a count of its weights, where a call such as `.to("cpu")` would fail
        with torch.device("cpu"), self.as_the_caller():
            model = own_code.made(self.unpacked(self.model), shape, outputs, settings)
            return own_code.for_training(model, shape, input_dtype).to(device)

    def __call__(self, registry: Registry) -> None:
        options = {name: _OPTIONS[kind] for name, kind in self.settings.items()}
        registry.model(MODEL, self.build, **options, **{INPUT_DTYPE: Option(str, "float32", "of the caller's inputs")})
        if self.activations:
            own_code.register_activations(registry, self.unpacked(self.activations))


def _check_factory(make_model: Any, settings: Mapping[str, Any]) -> None:
    if isinstance(make_model, nn.Module):
        raise SettingError(
            f"must be a function that builds a new model for each run, such as `lambda: {type(make_model).__name__}()`"
            ", and not a model. To start every run from this one's weights, pass `lambda: copy.deepcopy(model)`",
            "make_model",
        )
    if not callable(make_model):
        raise SettingError(f"must be a function or class that builds the model, got {make_model!r:.80}", "make_model")
    if taken := {"name", "label", "factory", INPUT_DTYPE, "shape", "outputs"} & set(settings):
        raise SettingError(f"holds `make_model`'s arguments, of which none may be called `{min(taken)}`", "model")
    try:
        inspect.signature(make_model).bind(
            **dict.fromkeys(own_code.asked_of_the_data(make_model, settings)), **settings
        )
    except TypeError as error:
        raise SettingError(
            f"{error}. It is given only the settings under `model=`, and `shape` and `outputs` if it has arguments of "
            "those names",
            "make_model",
        ) from None


def pack(make_model: Factory, settings: Mapping[str, Any], activations: Sequence[OwnActivation]) -> Packed:
    _check_factory(make_model, settings)
    return Packed(
        model=_kept("`make_model`", make_model),
        settings={name: _kind(make_model, name, value) for name, value in settings.items()},
        activations=_kept("an activation", list(activations)) if activations else None,
        python=_PYTHON,
        folder=str(Path.cwd()),
        paths=[os.path.abspath(path) for path in sys.path],  # noqa: PTH100
    )

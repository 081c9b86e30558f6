"""Checks a study of `actune.compare`. The caller's model has a say in how the caller's targets are read."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from actune.comparison import own_code
from actune.comparison.messages import Call
from actune.comparison.own_code import INPUT_DTYPE, MODEL
from actune.comparison.packing import Packed
from actune.errors import DataError, SettingError, UnsupportedModelError
from actune.models import MODELS
from search_spaces import ranges
from search_spaces.buildable import built_corners
from search_spaces.problems import Problems
from search_spaces.spec import Spec, validate
from service import submission, understanding
from service.checked import Checked
from service.model_endings import Ending, check_ending, ending_of
from service.submission import Understood
from workers.datasets import dataset_entry
from workers.datasets.array_targets import is_one_hot
from workers.datasets.npz_file import NpzFile
from workers.datasets.source import Array

_BATCH = 3


@contextlib.contextmanager
def _refusing(field: str) -> Iterator[None]:
    problems = Problems()
    with problems.at(field):
        yield
    problems.refuse()


class _OwnModel:
    def __init__(self, choice: Mapping[str, Any]) -> None:
        self._packed: Packed = MODELS[MODEL].factory.__self__  # type: ignore[attr-defined]
        self._settings = ranges.checked(MODELS[MODEL].options, own_code.settings_of(choice))
        self._make = self._packed.unpacked(self._packed.model)
        self.class_name = ""

    @property
    def needs_outputs(self) -> bool:
        return "outputs" in own_code.asked_of_the_data(self._make, self._settings)

    def _new(self, shape: tuple[int, ...], outputs: int, settings: Mapping[str, Any]) -> torch.nn.Module:
        """Each run must get a model of its own, which depends on that run's seed."""
        with self._packed.as_the_caller():
            seed = torch.seed()
            first, second = (own_code.made(self._make, shape, outputs, settings) for _ in range(2))
            if first is second:
                raise UnsupportedModelError(
                    "`make_model` returns the same object each time: build a new model inside it. To start every run "
                    "from one model's weights, return `copy.deepcopy(model)`"
                )
            if torch.initial_seed() != seed:
                raise UnsupportedModelError(
                    "`make_model` sets torch's seed, so that every run would start from the same weights and the "
                    "intervals would be too narrow: remove that line, since each run is seeded for you"
                )
            apart = own_code.made(self._packed.unpacked(self._packed.model), shape, outputs, settings)
        if {id(parameter) for parameter in first.parameters()} & {id(parameter) for parameter in apart.parameters()}:
            raise UnsupportedModelError(
                "`make_model` uses layers that an imported module keeps, so each run would go on from the last one's "
                "weights: build them inside it, or take `copy.deepcopy` of them"
            )
        self.class_name = type(apart).__name__
        return apart

    def endings(self, shape: tuple[int, ...], outputs: int, input_dtype: str) -> list[Ending]:
        """In training and in evaluation, at each corner of its settings."""

        def of_corner(settings: dict[str, Any]) -> list[Ending]:
            model = own_code.for_training(self._new(shape, outputs, settings), shape, input_dtype)
            if not any(parameter.requires_grad for parameter in model.parameters()):
                raise UnsupportedModelError("the model has no parameter to train")
            batch = own_code.example_for(model, shape, input_dtype, _BATCH)
            return [ending_of(model.train(mode), batch) for mode in (True, False)]

        return [ending for both in built_corners(self._settings, of_corner) for ending in both]


def _task_for(y: Array, given: tuple[int, ...]) -> str:
    """What the targets `y` are for, if a model gives the shape `given` for each example."""
    rows = y.reshape(len(y), -1)
    if y.dtype.kind == "U" or (y.ndim == 2 and is_one_hot(rows)):
        return "classification"
    if y.dtype.kind == "i" and y.ndim == 2 and given[:-1] == y.shape[1:]:
        return "language_model"
    is_flag = bool(np.isin(rows, (0, 1)).all())
    if rows.shape[1] > 1:
        if is_flag or y.dtype.kind == "i":
            raise DataError(
                f"each target has shape {y.shape[1:]} and holds whole numbers, but the model gives shape {given}. "
                "Classification takes one label for each example, and a language model gives (length, vocabulary). "
                "To fit them by squared error, set `task='regression'`"
            )
        return "regression"
    if (rows != rows.round()).any():
        return "regression"
    if math.prod(given) > 1 or is_flag:
        return "classification"
    if y.dtype.kind == "i":
        raise DataError(
            f"the targets are integers from {y.min()} to {y.max()}, but the model gives one output: set "
            "`task='regression'` if they are amounts, or give the model an output for each class"
        )
    return "regression"


def _fitted_to_the_model(document: dict[str, Any], model: _OwnModel, file: NpzFile) -> None:
    """Settle the task, and the number of classes, by what the model gives."""
    spec, (shape, dtype) = validate(Spec, document), file.header("x_train")
    with _refusing(""):
        task = understanding.reading(spec, dataset_entry("npz"))["task"]
    if model.needs_outputs or not shape[1:] or (spec.task and not task):  # the last is a plug-in's task
        return
    with _refusing("model"):
        given = model.endings(shape[1:], 0, dtype.name)[0].shape
    if task is None:
        with _refusing("dataset"):
            task = document["task"] = _task_for(file.whole("y_train"), given)
    if task != "regression":
        document["dataset"].setdefault("outputs", max([2, *given[-1:]]))


def _endings(model: _OwnModel, study: Understood, input_dtype: str) -> list[Ending]:
    frame = study.outline.frame
    try:
        return model.endings(frame.shape, frame.outputs, input_dtype)
    except own_code.DoesNotRun as error:
        if study.sources.dataset["name"] != "table":
            raise
        raise SettingError(
            f"{error}. Encoded, each row has {frame.shape[0]} features: start the model with nn.LazyLinear, or give "
            "`make_model` an argument `shape`"
        ) from None


def check(document: dict[str, Any], plugin_sources: dict[str, str], call: Call) -> Checked:
    validate(Spec, document)
    submission.load_plugins(plugin_sources)
    with _refusing("model"):
        model = _OwnModel(document["model"])
    input_dtype, folders = None, [Path(call.folder)]
    if call.has_tensors:
        file = NpzFile(Path(document["dataset"]["path"]))
        input_dtype = file.header("x_train")[1].name
        _fitted_to_the_model(document, model, file)

    study = submission.understand(document, plugin_sources, folders)
    frame, task = study.outline.frame, study.outline.task
    input_dtype = input_dtype or ("int64" if frame.tokens else "float32")
    with _refusing("model"):
        endings = _endings(model, study, input_dtype)
    # A model that shapes its own output, as with a last sigmoid, was written for the targets as they are.
    if call.has_tensors and task == "regression" and not all(ending.is_a_layer for ending in endings):
        document["dataset"].setdefault("scale_targets", False)
        study = submission.understand(document, plugin_sources, folders)
    with _refusing("model"):
        for ending in endings:
            check_ending(ending, task, frame, document["dataset"].get("scale_targets", True))

    settled = {
        "name": study.spec.name or f"{model.class_name} on {call.data_label}"[:200],
        "model": document["model"] | {INPUT_DTYPE: input_dtype},
    }
    return submission.designed(replace(study, spec=study.spec.model_copy(update=settled)))

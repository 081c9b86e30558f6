"""`actune.compare`."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from actune import plugins as registered
from actune.client import as_json
from actune.comparison import own_code, packing, tensors
from actune.comparison.companion import companion
from actune.comparison.messages import Call
from actune.comparison.own_code import Factory, OwnActivation
from actune.comparison.result import Result
from actune.display import status
from actune.errors import SettingError


def _named(choice: Any, field: str, own: list[OwnActivation]) -> Any:
    """A module of the caller's is added to `own`, and its name stands for it."""
    if own_code.is_own_activation(choice):
        own.append(choice)
        return own_code.activation_name(choice)
    if callable(choice):
        raise SettingError("takes names, and torch modules or their classes: wrap this function in a module", field)
    return choice


def _with_activations_named(study: Mapping[str, Any]) -> tuple[dict[str, Any], list[OwnActivation]]:
    document, own = dict(study), list[OwnActivation]()
    for field in document.keys() & {"baseline", "activations"}:
        given = document[field]
        is_several = isinstance(given, list | tuple)
        document[field] = [_named(each, field, own) for each in given] if is_several else _named(given, field, own)
    return document, list({id(each): each for each in own}.values())


def _is_table(data: Any) -> bool:
    if "pandas" not in sys.modules:
        return False
    from actune.comparison import frames

    return frames.is_table(data)


def _dataset(splits: Mapping[str, Any], target: Any, say: Callable[[str], None]) -> tuple[dict[str, Any], str]:
    """The study's `dataset`, and what to call it."""
    data = splits["train"]
    if isinstance(data, str | Mapping):
        if len(splits) > 1 or target is not None:
            raise SettingError("is a study's data set, so it takes no `validation`, `test` or `target`", "dataset")
        named = {"name": data} if isinstance(data, str) else dict(data)
        if "name" not in named:
            raise SettingError("as a mapping, it needs a `name`: pass your own arrays as a pair, (x, y)", "dataset")
        return named, str(named["name"])
    if _is_table(data):
        from actune.comparison import frames

        return frames.copy(splits, target), "a DataFrame"
    path = tensors.copy(splits, target, say)
    return {"name": "npz", "path": str(path), "raw": True}, "arrays" if type(data) is tuple else type(data).__name__


def prepare(
    make_model: Factory,
    dataset: Any,
    say: Callable[[str], None],
    /,
    *,
    validation: Any = None,
    test: Any = None,
    target: Any = None,
    model: Mapping[str, Any] | None = None,
    dataset_settings: Mapping[str, Any] | None = None,
    plugins: Iterable[str | os.PathLike[str]] = (),
    **study: Any,
) -> tuple[Call, list[OwnActivation]]:
    """Copy the caller's code and data, and describe the study of them. Also gives the caller's own activations."""
    if not isinstance(model or {}, Mapping):
        raise SettingError("must be a mapping of `make_model`'s arguments: the model itself comes first", "model")
    document, activations = _with_activations_named(study)
    document["model"] = {"name": own_code.MODEL, **(model or {})}
    as_json(document)  # what cannot be sent should be refused before the data is copied
    plugin_sources = registered.read(map(Path, [plugins] if isinstance(plugins, str | os.PathLike) else plugins))
    packed = packing.pack(make_model, model or {}, activations)

    given = {"train": dataset, "val": validation, "test": test}
    splits = {split: data for split, data in given.items() if data is not None or split == "train"}
    described, label = _dataset(splits, target, say)
    call = Call(
        study=as_json(document | {"dataset": described | dict(dataset_settings or {})}),
        plugins=plugin_sources | {packing.PLUGIN: packed.text()},
        folder=packed.folder,
        has_tensors=not isinstance(dataset, str | Mapping) and not _is_table(dataset),
        data_label=label,
    )
    return call, activations


def compare(
    make_model: Factory,
    dataset: Any,
    *,
    validation: Any = None,
    test: Any = None,
    target: str | list[str] | None = None,
    model: Mapping[str, Any] | None = None,
    dataset_settings: Mapping[str, Any] | None = None,
    plugins: Iterable[str | os.PathLike[str]] = (),
    progress: bool = True,
    **study: Any,
) -> Result:
    """Train your own model on your own data with each of several activations, and return which is better.

    `make_model()` builds a new model. It is given the settings under `model`, of which any may be a range to search,
    and `shape` and `outputs` if it has arguments of those names.
    `dataset` is a torch Dataset of (input, target), a pair of arrays, a DataFrame with its `target` column, or a data
    set as a study names it. Without `validation` or `test`, that split is drawn from it. `dataset_settings` are further
    settings of its reader, such as `train_size`.
    Every other keyword is a study's, such as `activations`, `seeds` or `training`. docs/tutorial.md has the rest.
    """
    data = {"validation": validation, "test": test, "target": target, "dataset_settings": dataset_settings}
    runner = companion()
    try:
        with status(progress) as say:
            call, activations = prepare(make_model, dataset, say, model=model, plugins=plugins, **data, **study)
            say("checking the model" if runner.is_running else "starting the cluster")
            added = runner.ask(call)
        return Result(runner, added, make_model, activations).wait(progress)
    except KeyboardInterrupt:
        runner.stop()
        raise

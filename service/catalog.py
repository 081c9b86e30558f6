"""Every name and setting that a study may use, from the tables that validation uses."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, get_args

from actune.activations import ACTIVATIONS
from actune.models import MODELS
from actune.options import Option, Table
from actune.placement import PLACEMENTS
from search_spaces import presets
from search_spaces.arms import EACH
from search_spaces.metrics import Metric
from search_spaces.spec import Pruner, Sampler, Spec
from search_spaces.training import TRAINING
from workers.datasets import DATASETS
from workers.tasks import TASKS, task_entry

_JSON_TYPES = {int: "integer", float: "number", str: "string", bool: "boolean"}
_PLACEMENTS = {**PLACEMENTS, EACH: "one arm for each site"}


def _settings(options: Mapping[str, Option]) -> dict[str, Any]:
    return {name: {**asdict(option), "kind": _JSON_TYPES[option.kind]} for name, option in options.items()}


def _rows(table: Table[Any]) -> list[dict[str, Any]]:
    return [
        {"name": name, "family": entry.family, "help": entry.help, "settings": _settings(entry.options)}
        for name, entry in table.whole().items()
    ]


def _task(name: str) -> dict[str, Any]:
    entry = task_entry(name)
    return {
        "name": name,
        "family": entry.family,
        "help": entry.help,
        "metrics": [metric.name for metric in entry.metrics],
        "losses": list(entry.losses),
        "training": dict(entry.training),
    }


def _metrics() -> list[Metric]:
    return list(dict.fromkeys(metric for name in TASKS for metric in task_entry(name).metrics))


def catalog() -> dict[str, Any]:
    return {
        "activations": _rows(ACTIVATIONS),
        "models": _rows(MODELS),
        "datasets": _rows(DATASETS),
        "tasks": [_task(name) for name in TASKS],
        "metrics": [{"name": metric.name, **asdict(metric.units)} for metric in _metrics()],
        "placements": [{"name": name, "help": help} for name, help in _PLACEMENTS.items()],
        "training": _settings(TRAINING),
        "samplers": list(get_args(Sampler)),
        "pruners": list(get_args(Pruner)),
        "presets": [
            {"name": name, "help": presets.summary(name), "study": presets.load(name)} for name in presets.names()
        ],
    }


def _object(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _value_schema(option: Option, may_vary: bool) -> dict[str, Any]:
    if option.names:
        each = _value_schema(option.of_one_name(), may_vary)
        named = {"type": "object", "additionalProperties": each, "maxProperties": option.names}
        return {"anyOf": [named, {"type": "null"}], "description": option.help, "default": option.default}
    limits = {
        "minimum": option.low,
        "maximum": option.high,
        "exclusiveMinimum": option.above,
        "exclusiveMaximum": option.below,
    }
    one: dict[str, Any] = {"type": _JSON_TYPES[option.kind], **{k: v for k, v in limits.items() if v is not None}}
    one |= {"enum": list(option.choices)} if option.choices else {}
    alone = [one] if option.or_one else []
    if option.length:
        one = {"type": "array", "items": one, "minItems": option.length[0], "maxItems": option.length[1]}
    forms = [*alone, one, *[{"type": "null"}] * (option.default is None and not option.required)]
    if may_vary:
        forms.append(
            _object({"choices": {"type": "array", "items": {"anyOf": list(forms)}, "minItems": 1}}, ["choices"])
        )
        if one["type"] in ("integer", "number"):
            span = {"low": one, "high": one, "log": {"type": "boolean"}, "step": {"type": one["type"]}}
            forms.append(_object(span, ["low", "high"]))
    return {"anyOf": forms, "description": option.help, "default": option.default}


def _choice_schema(table: Table[Any], may_vary: bool) -> dict[str, Any]:
    forms: list[dict[str, Any]] = [{"enum": list(table.whole())}]
    for name, entry in table.items():
        settings = {key: _value_schema(option, may_vary) for key, option in entry.options.items()}
        label = {"label": {"type": "string"}} if may_vary else {}
        required = [key for key, option in entry.options.items() if option.required]
        forms.append(_object({"name": {"const": name}, **label, **settings}, ["name", *required]))
    return {"anyOf": forms}


def study_schema() -> dict[str, Any]:
    """JSON Schema of a study file, for editors."""
    schema = Spec.model_json_schema()
    tables: dict[str, Table[Any]] = {"Dataset": DATASETS, "Model": MODELS, "Activation": ACTIVATIONS}
    schema["$defs"] |= {name: _choice_schema(table, table is not DATASETS) for name, table in tables.items()}
    dataset, model, activation = ({"$ref": f"#/$defs/{name}"} for name in tables)
    schema["properties"] |= {
        "task": schema["properties"]["task"] | {"enum": [*TASKS, None]},
        "metric": schema["properties"]["metric"] | {"enum": [*dict.fromkeys(m.name for m in _metrics()), None]},
        "dataset": dataset,
        "model": model,
        "baseline": activation,
        "activations": {"type": "array", "items": activation},
        "references": {"type": "array", "items": model},
        "training": _object({name: _value_schema(option, True) for name, option in TRAINING.items()}, []),
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "Actune study"}

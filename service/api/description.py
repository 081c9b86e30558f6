"""The OpenAPI document. examples.json holds real answers: scripts/record_examples.py renews it."""

import json
from importlib.resources import files
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from service.api.problems import MEDIA_TYPE, Problem

_REFERENCE = "#/components/schemas/{model}"
_BODIES: list[type[BaseModel]] = [Problem]


def request_body(model: type[BaseModel]) -> dict[str, Any]:
    """For a route that reads its own body, so as to take YAML and keep to its limits."""
    _BODIES.append(model)
    schema = {"$ref": _REFERENCE.format(model=model.__name__)}
    content = {kind: {"schema": schema} for kind in ("application/json", "application/yaml")}
    return {"requestBody": {"required": True, "content": content}}


def describe(app: FastAPI) -> dict[str, Any]:
    document = FastAPI.openapi(app)
    schemas, examples = (
        document["components"]["schemas"],
        json.loads(files(__package__).joinpath("examples.json").read_bytes()),
    )
    for model in _BODIES:
        schema = model.model_json_schema(ref_template=_REFERENCE)
        schemas |= schema.pop("$defs", {}) | {model.__name__: schema}
    problem = {
        "description": "A problem",
        "content": {MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}},
    }
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": problem, "503": problem}
            example = examples.get(f"{method.upper()} {path}", {})
            for content in operation.get("requestBody", {}).get("content", {}).values():
                content["example"] = example.get("request")
            for parameter in operation.get("parameters", []):
                if parameter["name"] in example.get("parameters", {}):
                    parameter["example"] = example["parameters"][parameter["name"]]
            if "response" in example:
                next(iter(operation["responses"].values()))["content"].setdefault(example["type"], {})["example"] = (
                    example["response"]
                )
    return document

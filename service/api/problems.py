"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from actune.errors import STATUSES, ActuneError, InvalidStudy, SettingError
from actune.options import show
from workers.datasets.upload_limits import TooLarge

MEDIA_TYPE = "application/problem+json"
_STATUSES = STATUSES | {TooLarge: 413}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "5"}}


class FieldError(BaseModel):
    field: str
    message: str
    choices: list[str] = []  # the values that would do, such as a table's columns


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldError] = []


def _response(status: int, detail: str, errors: Any = (), headers: Mapping[str, str] | None = None) -> JSONResponse:
    fields = [FieldError(field=error.field, message=error.rule, choices=error.choices) for error in errors]
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=fields)
    return JSONResponse(problem.model_dump(), status, headers or _HEADERS.get(status), MEDIA_TYPE)


async def _respond(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return _response(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, RequestValidationError):
        error = InvalidStudy(
            [SettingError(f"{e['msg']}, got {show(e.get('input'))}", str(e["loc"][-1])) for e in error.errors()]
        )
    elif isinstance(error, SettingError):
        error = InvalidStudy([error])
    if isinstance(error, ActuneError):
        return _response(_STATUSES.get(type(error), 422), str(error), getattr(error, "errors", ()))
    return _response(500, "something went wrong in the server: its log has the details")


def install(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, ActuneError, Exception):
        app.add_exception_handler(kind, _respond)

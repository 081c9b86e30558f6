"""Routes that create, change and list studies."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from pydantic import ConfigDict, Field
from sse_starlette import EventSourceResponse

from actune.errors import ActuneError
from search_spaces.spec import Extension, Section, Spec
from search_spaces.spec import validate as validate_section
from service.api.dependencies import Cursor, Document, Limit, Running, Service, Writer, writer
from service.api.description import request_body
from service.documents import Page, Preview, StudyDetail, StudySummary
from service.states import StudyState

router = APIRouter(prefix="/studies", tags=["studies"])
_writes = [Depends(writer)]
_SEARCH_HELP = "Words that must each be in a study's name, data set, model, state or id"
_Search = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$", description=_SEARCH_HELP)]


class Renaming(Section):
    model_config = ConfigDict(str_strip_whitespace=True)

    name: str = Field(min_length=1, max_length=200)


@router.post("", status_code=201, openapi_extra=request_body(Spec))
def submit(
    caller: Writer,
    document: Document,
    studies: Service,
    response: Response,
    idempotency_key: Annotated[str | None, Header(max_length=200, pattern=r"^[ -~]+$")] = None,
) -> StudyDetail:
    """Queue a study. A repeat with the same `Idempotency-Key` returns the first one's study."""
    study = studies.submit(document, caller.name, idempotency_key)
    response.headers["Location"] = f"/api/v1/studies/{study.id}"
    return study


@router.post("/validate", openapi_extra=request_body(Spec))
def validate(document: Document, studies: Service) -> Preview:
    """Check a study without queueing it: how its data was read, its arms and its trial count."""
    from service import mistakes  # it imports torch

    return mistakes.preview(studies, document)


@router.get("")
def list_studies(
    studies: Service, cursor: Cursor = None, limit: Limit = 50, state: StudyState | None = None, search: _Search = ""
) -> Page[StudySummary]:
    """Newest first."""
    return studies.page(cursor, limit, state, search)


@router.get("/{id}")
def get_study(id: str, studies: Service) -> StudyDetail:
    return studies.get(id)


@router.patch("/{id}", dependencies=_writes, openapi_extra=request_body(Renaming))
def rename(id: str, document: Document, studies: Service) -> StudyDetail:
    """Give it another name."""
    return studies.rename(id, validate_section(Renaming, document).name)


@router.get("/{id}/log", response_class=PlainTextResponse)
def log(id: str, runtime: Running) -> str:
    """What its Ray Jobs printed. It is kept for as long as the study is."""
    return runtime.logs.read(id)


@router.get("/{id}/events", response_class=EventSourceResponse, responses={200: {"content": {"text/event-stream": {}}}})
def events(id: str, studies: Service) -> EventSourceResponse:
    """Server-sent events: the study whenever it changes, until it has finished."""
    first = studies.get(id)

    async def changes() -> AsyncIterator[dict[str, str]]:
        study, sent = first, None
        while True:
            if study != sent:
                yield {"event": "study", "data": (sent := study).model_dump_json()}
            if study.state.is_finished():
                return
            await asyncio.sleep(0.5)
            try:
                study = await run_in_threadpool(studies.get, id)
            except ActuneError:
                return

    return EventSourceResponse(changes())


@router.post("/{id}/cancel", dependencies=_writes)
def cancel(id: str, studies: Service) -> StudyDetail:
    """Stop it, keeping finished trials."""
    return studies.move(id, "cancel")


@router.post("/{id}/pause", dependencies=_writes)
def pause(id: str, studies: Service) -> StudyDetail:
    """Free its resources, keeping finished trials and checkpoints."""
    return studies.move(id, "pause")


@router.post("/{id}/resume", dependencies=_writes)
def resume(id: str, studies: Service) -> StudyDetail:
    """Queue a paused, cancelled or failed study again."""
    return studies.move(id, "resume")


@router.post("/{id}/extend", dependencies=_writes, openapi_extra=request_body(Extension))
def extend(id: str, document: Document, studies: Service) -> StudyDetail:
    """Add seeds, arms or tune trials to a finished study. Only what is new is trained."""
    return studies.extend(id, document)


@router.delete("/{id}", status_code=204, dependencies=_writes)
def delete(id: str, studies: Service) -> None:
    """Stop it, and remove its trials and files."""
    studies.delete(id)

"""Routes that upload, list and delete data sets."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from starlette.requests import ClientDisconnect

from search_spaces.spec import Named, Section, validate
from service.api.dependencies import Cursor, Document, Limit, Running, writer
from service.api.description import request_body
from service.datasets import samples
from service.datasets.listing import Dataset
from service.datasets.samples import Sample
from service.datasets.uploads import DatasetPage

router = APIRouter(prefix="/datasets", tags=["data sets"])
_writes = [Depends(writer)]
_BLOCK = 2**21
_FILE = {"required": True, "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


class Sampled(Section):
    dataset: Named


async def _blocks(request: Request) -> AsyncIterator[bytes]:
    """The body, in pieces that are worth a thread's while."""
    block = bytearray()
    try:
        async for chunk in request.stream():
            block += chunk
            if len(block) >= _BLOCK:
                yield bytes(block)
                block.clear()
    except ClientDisconnect:
        raise HTTPException(400, "the upload was cut off") from None
    yield bytes(block)


@router.get("")
def list_datasets(runtime: Running, cursor: Cursor = None, limit: Limit = 200) -> DatasetPage:
    """The uploads, and then the other files and folders in ACTUNE_DATA_DIR; with the limits on an upload."""
    return runtime.uploads.page(cursor, limit)


@router.put("/{name:path}", status_code=201, dependencies=_writes, openapi_extra={"requestBody": _FILE})
async def upload(name: str, request: Request, runtime: Running) -> Dataset:
    """The body is the file itself. A zip is unpacked. An upload that a study uses is not replaced."""
    if request.headers.get("Content-Type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, as `curl -T FILE` does, and not a form")
    arriving = runtime.uploads.arriving(name, int(request.headers.get("Content-Length", 0)))
    async with contextmanager_in_threadpool(arriving) as arrival:
        async for block in _blocks(request):
            await run_in_threadpool(arrival.write, block)
        return await run_in_threadpool(runtime.uploads.keep, arrival)


@router.delete("/{name:path}", status_code=204, dependencies=_writes)
def delete_dataset(
    name: str, runtime: Running, force: Annotated[bool, Query(description="Even if finished studies used it")] = False
) -> None:
    """Remove an upload, unless a study uses it."""
    runtime.uploads.delete(name, force)


@router.post("/sample", dependencies=_writes, openapi_extra=request_body(Sampled))
def sample(document: Document) -> Sample:
    """A few rows, pictures or lines of a study's `dataset`. A read-only token sees results, but not the data."""
    return samples.sample(validate(Sampled, document).dataset)

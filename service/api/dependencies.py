"""What routes ask for: the runtime, the caller, and a request's study document."""

import secrets
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from actune.errors import Forbidden, Unauthorized
from search_spaces import document
from service.runtime import Runtime
from service.store.tokens import OWNER, Caller
from service.studies import Studies

# A page on another site, or on another port of this host, cannot add a header without our consent.
PAGE_HEADER = "X-Actune-Page"


def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


def cookie_name(request: Request) -> str:
    return f"actune-{request.url.port or 'session'}"  # browsers share a host's cookies across its ports


async def holder_of(request: Request, secret: str) -> Caller | None:
    if secrets.compare_digest(secret.encode(errors="replace"), request.app.state.owner_token.encode()):
        return Caller(OWNER)
    return await run_in_threadpool(runtime_of(request).tokens.caller, secret, "api")


async def signed_in(request: Request) -> Caller | None:
    session = request.cookies.get(cookie_name(request))
    return await run_in_threadpool(runtime_of(request).tokens.caller, session, "session") if session else None


async def reader(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
) -> Caller:
    caller = await (holder_of(request, bearer.credentials) if bearer else signed_in(request))
    if caller is None:
        raise Unauthorized("this token is not valid" if bearer else "send `Authorization: Bearer TOKEN`")
    if not bearer and request.method != "GET" and PAGE_HEADER not in request.headers:
        raise Forbidden("a browser session may make changes only from Actune's own page")
    return caller


async def writer(caller: Annotated[Caller, Depends(reader)]) -> Caller:
    if caller.read_only:
        raise Forbidden("this token may only read")
    return caller


async def owner(caller: Annotated[Caller, Depends(reader)]) -> Caller:
    if caller.name != OWNER:
        raise Forbidden("only the owner's token may manage tokens")
    return caller


async def body_of(request: Request) -> bytes:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > document.MOST_BYTES:
            raise HTTPException(413, f"a request may be at most {document.MOST_BYTES // 1024} KiB")
    return bytes(content)


async def _document(request: Request) -> dict[str, Any]:
    """JSON or YAML, whatever the Content-Type says: curl's default calls it a form."""
    return await run_in_threadpool(document.parse, await body_of(request))


async def _runtime(request: Request) -> Runtime:
    return runtime_of(request)


async def _studies(request: Request) -> Studies:
    return runtime_of(request).studies


Running = Annotated[Runtime, Depends(_runtime)]
Service = Annotated[Studies, Depends(_studies)]
Writer = Annotated[Caller, Depends(writer)]
Document = Annotated[dict[str, Any], Depends(_document)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[int | None, Query(ge=0, lt=2**31, description="`next` from the previous page")]

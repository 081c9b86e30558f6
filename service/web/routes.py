"""The page, its files, and signing in."""

from typing import Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from actune.errors import NotFound
from service.api.dependencies import Document, Running, body_of, cookie_name, holder_of, reader, signed_in
from service.store.tokens import LIFETIMES, Caller
from service.web.assets import FILES, MODULES, edition, render

router = APIRouter()
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def _sign_in_page(problem: str | None = None) -> Response:
    return HTMLResponse(render("sign_in.html", problem=problem), 401 if problem else 200, _HEADERS)


async def _begin_session(request: Request, runtime: Running, caller: Caller) -> Response:
    session = await run_in_threadpool(runtime.tokens.create, caller, "session")
    response = RedirectResponse("./", 303, _HEADERS)
    secure = request.url.scheme == "https"
    response.set_cookie(
        cookie_name(request), session, LIFETIMES["session"], httponly=True, samesite="strict", secure=secure
    )
    return response


@router.get("/")
async def page(request: Request, runtime: Running, token: str | None = None) -> Response:
    if token and (linked := await run_in_threadpool(runtime.tokens.caller, token, "link", use_up=True)):
        return await _begin_session(request, runtime, linked)
    if (caller := await signed_in(request)) is None:
        return _sign_in_page("That link has been used, or has expired." if token else None)
    if token:
        return RedirectResponse("./", 303, _HEADERS)
    return HTMLResponse(
        render("page.html", modules=MODULES, static=f"static/@{edition()}", caller=caller), headers=_HEADERS
    )


@router.post("/")
@router.post("/sign-in")
async def sign_in(request: Request, runtime: Running) -> Response:
    typed = parse_qs((await body_of(request)).decode(errors="replace")).get("token", [""])[0].strip()
    caller = await holder_of(request, typed)
    return await _begin_session(request, runtime, caller) if caller else _sign_in_page("That token is not valid.")


@router.post("/sign-out", status_code=204, dependencies=[Depends(reader)])
def sign_out(request: Request, response: Response, runtime: Running) -> None:
    runtime.tokens.caller(request.cookies.get(cookie_name(request), ""), "session", use_up=True)
    response.delete_cookie(cookie_name(request))


@router.post("/parse", dependencies=[Depends(reader)])
async def parse(document: Document) -> dict[str, Any]:
    """A pasted study file as JSON, so that the form reads YAML exactly as the server does."""
    return document


@router.get("/static/{name:path}", dependencies=[Depends(reader)])
@router.get("/static/@{edition}/{name:path}", dependencies=[Depends(reader)])
async def static(name: str, edition: str | None = None) -> FileResponse:
    if name not in FILES:
        raise NotFound("there is no such file")
    kept = "private, max-age=31536000, immutable" if edition else "no-cache"
    return FileResponse(FILES[name], headers={"Cache-Control": kept})

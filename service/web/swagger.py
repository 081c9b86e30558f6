"""Swagger UI at /docs, from the copy in the fastapi-swagger package, so that a browser needs no CDN."""

from importlib.resources import files

from fastapi import APIRouter
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse

from actune.errors import NotFound

router = APIRouter()
_SCRIPT, _STYLE, _ICON = _FILES = ("swagger-ui-bundle.js", "swagger-ui.css", "favicon-32x32.png")


@router.get("/docs")
async def swagger_page() -> HTMLResponse:
    # The addresses are relative, so that they also work behind a proxy that adds a prefix.
    return get_swagger_ui_html(
        title="Actune API",
        openapi_url="openapi.json",
        swagger_js_url=f"docs/{_SCRIPT}",
        swagger_css_url=f"docs/{_STYLE}",
        swagger_favicon_url=f"docs/{_ICON}",
        swagger_ui_parameters={"validatorUrl": None},
    )


@router.get("/docs/{name}")
async def swagger_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise NotFound("there is no such file")
    return FileResponse(str(files("fastapi_swagger.resources") / name))

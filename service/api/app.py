"""The FastAPI application."""

import functools
import time
from importlib.metadata import version

from fastapi import Depends, FastAPI
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api import datasets, operations, problems, results, studies
from service.api.dependencies import reader
from service.api.description import describe
from service.runtime import Runtime
from service.web import routes as page
from service.web import swagger


class _Timing:
    def __init__(self, app: ASGIApp, seconds: Histogram) -> None:
        self.app, self.seconds = app, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
                route = getattr(scope.get("route"), "name", "unknown")
                self.seconds.labels(route, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        await self.app(scope, receive, timed)


def create_app(runtime: Runtime) -> FastAPI:
    app = FastAPI(
        title="Actune",
        version=version("actune"),
        summary="Which activation function, in which layers, is really better on your data.",
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.runtime, app.state.owner_token = runtime, runtime.settings.owner_token()
    metrics = app.state.metrics = CollectorRegistry()
    metrics.register(operations.Gauges(runtime))
    ProcessCollector(registry=metrics)
    seconds = Histogram("actune_request_seconds", "Time to answer", ["route", "status"], registry=metrics)
    app.add_middleware(_Timing, seconds)
    problems.install(app)
    for router in (studies.router, results.router, datasets.router, operations.router):
        app.include_router(router, prefix="/api/v1", dependencies=[Depends(reader)])
    app.include_router(operations.outside)
    app.include_router(page.router, include_in_schema=False)
    app.include_router(swagger.router, include_in_schema=False)
    app.openapi = functools.cache(lambda: describe(app))  # type: ignore[method-assign]
    return app

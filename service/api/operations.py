"""Routes about the service itself: its catalog, cluster, tokens and metrics."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel

from search_spaces.spec import Section
from search_spaces.spec import validate as validate_section
from service.api.dependencies import Document, Running, Service, owner, reader
from service.api.description import request_body
from service.documents import Page
from service.runtime import Runtime
from service.store.tokens import Caller

router = APIRouter(tags=["operations"])
outside = APIRouter(tags=["operations"])
_owner_only = [Depends(owner)]


class ClusterStatus(BaseModel):
    ready: bool
    reason: str | None
    embedded: bool
    dashboard_url: str
    dashboard_sign_in: str
    nodes: list[dict[str, float]]
    total: dict[str, float]
    used: dict[str, float]


class TokenRequest(Section):
    name: str
    read_only: bool = False


class NamedToken(BaseModel):
    name: str
    read_only: bool
    created_at: datetime


class NewToken(BaseModel):
    name: str
    token: str


def _status(runtime: Runtime) -> ClusterStatus:
    nodes, active, kinds = (list(map(asdict, runtime.queue.nodes)), runtime.studies.store.active(), ("cpus", "gpus"))
    here = [study for study in active if study.cluster == runtime.cluster.id]
    return ClusterStatus(
        ready=runtime.queue.trouble is None,
        reason=runtime.queue.trouble,
        embedded=not runtime.cluster.can_grow,
        dashboard_url=runtime.cluster.dashboard,
        dashboard_sign_in=runtime.cluster.sign_in,
        nodes=nodes,
        total={kind: sum(node[kind] for node in nodes) for kind in kinds},
        used={kind: sum(s.resources[kind] * s.progress.get("running", 0) for s in here) for kind in kinds},
    )


class Gauges(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = _status(self.runtime)
        for name, help, label, values in (
            ("actune_studies", "Studies by state", "state", self.runtime.studies.store.counts()),
            ("actune_cluster_total", "What the cluster has", "resource", status.total),
            ("actune_cluster_used", "What running trials hold", "resource", status.used),
        ):
            gauge = GaugeMetricFamily(name, help, labels=[label])
            for key, value in values.items():
                gauge.add_metric([key], value)
            yield gauge


@router.get("/catalog")
def catalog(studies: Service) -> dict[str, Any]:
    """Every activation, model, data set, placement, training setting and preset."""
    return studies.catalog


@router.get("/schema")
def schema(studies: Service) -> dict[str, Any]:
    """JSON Schema of a study file."""
    return studies.schema


@router.get("/cluster")
def cluster(runtime: Running) -> ClusterStatus:
    return _status(runtime)


@router.post("/tokens", status_code=201, dependencies=_owner_only, openapi_extra=request_body(TokenRequest))
def create_token(document: Document, runtime: Running) -> NewToken:
    """The token is shown this once."""
    wanted = validate_section(TokenRequest, document)
    return NewToken(name=wanted.name, token=runtime.tokens.create(Caller(wanted.name, wanted.read_only)))


@router.get("/tokens", dependencies=_owner_only)
def list_tokens(runtime: Running) -> Page[NamedToken]:
    items = [
        NamedToken(name=token.name, read_only=token.read_only, created_at=datetime.fromtimestamp(token.created_at, UTC))
        for token in runtime.tokens.named()
    ]
    return Page(items=items, next=None)


@router.delete("/tokens/{name}", status_code=204, dependencies=_owner_only)
def revoke_token(name: str, runtime: Running) -> None:
    runtime.tokens.revoke(name)


@outside.get("/healthz")
async def health() -> dict[str, str]:
    """Whether the server answers. It needs no token."""
    return {"status": "ok"}


@outside.get(
    "/metrics",
    dependencies=[Depends(reader)],
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
def metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_LATEST)

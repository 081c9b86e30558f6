"""Routes that read trials and conclusions."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from search_spaces.trials import TrialState
from service import exports
from service.analysis.curves import Curves
from service.analysis.placement import Placement
from service.analysis.rows import Leaderboard
from service.analysis.search import Tuning
from service.api.dependencies import Cursor, Limit, Service
from service.documents import Activations, TrialDetail, TrialPage

router = APIRouter(tags=["results"])
_BINARY = "application/octet-stream"


def _download(content: bytes, media_type: str, name: str) -> Response:
    return Response(content, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def _export(studies: Service, id: str, format: str) -> Response:
    report, kind = studies.report(id), exports.FORMATS[format]
    name = exports.model_name(id, report.leaderboard.rows[0].arm) if format == "model" else id + kind.suffix
    return _download(kind.write(studies, report), kind.media_type, name)


def _gives(*formats: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {exports.FORMATS[format].media_type: {} for format in formats}}}


@router.get("/studies/{id}/leaderboard", response_model=Leaderboard, responses=_gives("csv", "markdown", "latex"))
def leaderboard(id: str, studies: Service, format: Literal["json", "csv", "markdown", "latex"] = "json") -> Response:
    """Each arm against the baseline, best first."""
    if format != "json":
        return _export(studies, id, format)
    return Response(studies.leaderboard_json(id), media_type="application/json")


@router.get("/studies/{id}/placement")
def placement(id: str, studies: Service) -> Placement:
    """For each activation, late minus early; and the effect by depth."""
    return studies.report(id).placement


@router.get("/studies/{id}/search")
def search(id: str, studies: Service) -> Tuning:
    """Each arm's tune trials and parameter importances, and the Pareto front."""
    return studies.report(id).search


@router.get("/studies/{id}/curves")
def curves(id: str, studies: Service) -> Curves:
    """Each arm's learning curves over its confirm seeds."""
    return studies.report(id).curves


@router.get("/studies/{id}/export", response_class=Response, responses=_gives(*exports.FORMATS))
def export(id: str, format: exports.Name, studies: Service) -> Response:
    """The study as a file. `model` is the first row's trained network."""
    return _export(studies, id, format)


@router.get("/studies/{id}/trials")
def list_trials(
    id: str,
    studies: Service,
    cursor: Cursor = None,
    limit: Limit = 100,
    arm: Annotated[str | None, Query(pattern=r"^[^\x00]*$")] = None,
    stage: Literal["tune", "confirm"] | None = None,
    state: TrialState | None = None,
) -> TrialPage:
    """Those begun so far, in that order."""
    return studies.trials(id, cursor, limit, arm=arm, stage=stage, state=state)


@router.get("/trials/{id}")
def get_trial(id: str, studies: Service) -> TrialDetail:
    return studies.trial(id)


@router.get("/trials/{id}/activations")
def activations(id: str, studies: Service) -> Activations:
    """Orders and gate usage by epoch, and sampled shapes, for each adaptive site."""
    return studies.activations(id)


@router.get("/trials/{id}/model", response_class=Response, responses=_gives("model"))
def model(id: str, studies: Service) -> Response:
    """A safetensors file for `actune.load`. Each arm's first confirm run has one."""
    content, trial = studies.model(id), studies.trial(id)
    return _download(content, _BINARY, exports.model_name(trial.study, trial.arm))

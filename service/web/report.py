"""A study's page as one HTML file, with the API's answers inside it."""

import base64
import posixpath
import re

from service.analysis.report import Report
from service.documents import trial_summary
from service.studies import Studies
from service.web.assets import MODULES, render, text

_IMPORT = re.compile(r'(?<= from ")\.[^"]+(?=";$)', re.MULTILINE)


def _as_address(name: str) -> str:
    """A module as a data URL. Nothing can be relative to one, so its imports get the names that the import map has."""
    folder = posixpath.dirname(name)
    source = _IMPORT.sub(lambda found: posixpath.normpath(posixpath.join(folder, found[0])), text(name))
    return "data:text/javascript;base64," + base64.b64encode(source.encode()).decode()


def as_html(studies: Studies, report: Report) -> bytes:
    id = report.study.id
    answers = {
        f"studies/{id}/{part}": getattr(report, part) for part in ("leaderboard", "placement", "search", "curves")
    }
    answers[f"studies/{id}"] = studies.get(id)
    for trial in (row.trial for row in report.leaderboard.rows if row.trial):
        answers |= {f"trials/{trial}": studies.trial(trial), f"trials/{trial}/activations": studies.activations(trial)}
    embedded = {
        "study": id,
        "provenance": report.provenance,
        "answers": {path: answer.model_dump(mode="json") for path, answer in answers.items()},
        "trials": [trial_summary(trial, report.plan.design.metric).model_dump(mode="json") for trial in report.trials],
    }
    import_map = {"imports": {name: _as_address(name) for name in MODULES}}
    return render("page.html", import_map=import_map, report=embedded).encode()

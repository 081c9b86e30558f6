"""A study's page as one HTML file, with the API's answers inside it."""

from service.analysis.report import Report
from service.documents import trial_summary
from service.studies import Studies
from service.web.assets import SCRIPTS, render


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
    return render("page.html", scripts=SCRIPTS, report=embedded).encode()

"""A study as files. Each writer is imported only when used, since the command line reads this table."""

import re
from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from service.analysis.report import Report
    from service.studies import Studies

Name = Literal["csv", "markdown", "latex", "trials", "curves", "html", "optuna", "tensorboard", "model"]


class Format(NamedTuple):
    module: str
    function: str
    media_type: str
    suffix: str

    def write(self, studies: Studies, report: Report) -> bytes:
        content: bytes = getattr(import_module(f"service.{self.module}"), self.function)(studies, report)
        return content


FORMATS = {
    "csv": Format("exports.text", "as_csv", "text/csv", ".csv"),
    "markdown": Format("exports.text", "as_markdown", "text/markdown", ".md"),
    "latex": Format("exports.text", "as_latex", "text/x-tex", ".tex"),
    "trials": Format("exports.data", "trials", "application/vnd.apache.parquet", "-trials.parquet"),
    "curves": Format("exports.data", "curves", "application/vnd.apache.parquet", "-curves.parquet"),
    "html": Format("web.report", "as_html", "text/html", ".html"),
    "optuna": Format("exports.tools", "optuna_database", "application/vnd.sqlite3", "-optuna.db"),
    "tensorboard": Format("exports.tools", "tensorboard_logs", "application/zip", "-tensorboard.zip"),
    "model": Format("exports.data", "winner", "application/octet-stream", ".safetensors"),
}


def model_name(study: str, arm: str) -> str:
    """For the file of an arm's model. Its characters are safe in a header, and on any system."""
    plain = re.sub(r"[^A-Za-z0-9@_.=]+", "-", arm).strip("-")[-100:]
    return f"{study}-{plain or 'model'}{FORMATS['model'].suffix}"

"""The page's files. It is plain JavaScript; charts use the copy of plotly.js in the plotly package."""

from importlib.util import find_spec
from pathlib import Path

import jinja2

SCRIPTS = [
    "dom.js",
    "charts.js",
    "figures.js",
    "leaderboard.js",
    "study.js",
    "trial.js",
    "studies.js",
    "data.js",
    "form.js",
    "app.js",
]
_PLOTLY = Path(find_spec("plotly").origin).parent  # type: ignore[union-attr, arg-type]
FILES = {name: Path(__file__).parent / "static" / name for name in (*SCRIPTS, "style.css")}
FILES["plotly.js"] = _PLOTLY / "package_data" / "plotly.min.js"

_environment = jinja2.Environment(loader=jinja2.PackageLoader("service.web"), autoescape=True)


def render(template: str, **values: object) -> str:
    return _environment.get_template(template).render(text=lambda name: FILES[name].read_text("utf-8"), **values)

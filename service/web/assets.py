"""The page's files. It is plain JavaScript modules; charts use the copy of plotly.js in the plotly package."""

import hashlib
from importlib.util import find_spec
from pathlib import Path

import jinja2

_STATIC = Path(__file__).parent / "static"
_PLOTLY = Path(find_spec("plotly").origin).parent  # type: ignore[union-attr, arg-type]
MODULES = sorted(path.relative_to(_STATIC).as_posix() for path in _STATIC.rglob("*.js"))
FILES = {name: _STATIC / name for name in (*MODULES, "style.css")}
FILES["plotly.js"] = _PLOTLY / "package_data" / "plotly.min.js"

_environment = jinja2.Environment(loader=jinja2.PackageLoader("service.web"), autoescape=True)


def edition() -> str:
    """Changes whenever a file does. It is in the files' addresses, so that a browser may keep them for good."""
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, FILES.values())]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]


def text(name: str) -> str:
    return FILES[name].read_text("utf-8")


def render(template: str, **values: object) -> str:
    return _environment.get_template(template).render(text=text, **values)

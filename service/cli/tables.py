"""Documents as tables on a terminal."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from actune.display import Document, printable, status_line

_STYLES = {"better": "green", "worse": "red", "unstable": "yellow", "failed": "red", "diverged": "yellow"}
_MOST_LISTED = 50
_WIDE = 200  # when the output is not a terminal


def show(document: Any, as_json: bool, view: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        view(document)


def line(text: str) -> None:
    print(printable(text))


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A header that starts with `>` is aligned right."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in headers:
        right = header.startswith(">")
        grid.add_column(header.lstrip(">"), justify="right" if right else "left", overflow="fold", no_wrap=right)
    for row in rows:
        cells = ("" if cell is None else printable(cell) for cell in row)
        grid.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in cells))
    console = Console()
    (console if console.is_terminal else Console(width=_WIDE)).print(grid)


def _percent(value: float | None, sign: str = "") -> str | None:
    return None if value is None else f"{value * 100:{sign}.2f}"


def _effect(row: Document) -> list[str | None]:
    interval = (
        None if row["delta_low"] is None else f"{_percent(row['delta_low'], '+')} {_percent(row['delta_high'], '+')}"
    )
    return [
        _percent(row["delta"], "+"),
        interval,
        None if row["p_value"] is None else f"{row['p_value']:.3f}",
        row["verdict"],
    ]


_EFFECT = [">diff", ">95% interval", ">p", "verdict"]


def _settings(params: Document | None) -> str:
    return " ".join(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in (params or {}).items())


def leaderboard(board: Document) -> None:
    rows = board["rows"]
    table(
        [">#", "arm", ">val %", ">test %", *_EFFECT],
        ([r["rank"], r["arm"], _percent(r["val_accuracy"]), _percent(r["test_accuracy"]), *_effect(r)] for r in rows),
    )
    print()
    line(board["conclusion"])
    arms_by_note: dict[str, list[str]] = {}
    for row in rows:
        chosen = [f"Chose {_settings(row['params'])}."] if row["params"] else []
        for note in chosen + row["notes"]:
            arms_by_note.setdefault(note, []).append(row["arm"])
    for note, arms in arms_by_note.items():
        line(f"- {', '.join(arms)}: {note}")
    for note in board["notes"]:
        line(f"- {note}")


def placement(document: Document) -> None:
    for row in document["rows"]:
        line(row["sentence"])
    if document["depth"]:
        table(["activation", ">site", *_EFFECT], ([r["label"], r["site"], *_effect(r)] for r in document["depth"]))


def studies(page: Document) -> None:
    table(
        ["id", "name", "by", "status"], ([s["id"], s["name"], s["submitted_by"], status_line(s)] for s in page["items"])
    )


def study(document: Document) -> None:
    line(f"{document['id']} {document['name']}: {status_line(document)}")


def trials(page: Document) -> None:
    table(
        ["id", "arm", "stage", ">seed", "state", ">val %", ">test %", "settings, or error"],
        (
            [
                *(t[key] for key in ("id", "arm", "stage", "seed", "state")),
                _percent(t["val_accuracy"]),
                _percent(t["test_accuracy"]),
                t["error"] or _settings(t["params"]),
            ]
            for t in page["items"]
        ),
    )


def learned(document: Document) -> None:
    table(
        [">site", "activation", ">moved", "final means"],
        (
            [
                s["site"],
                s["activation"],
                f"{s['movement']:.3f}",
                _settings({k: float(v["mean"][-1]) for k, v in s["history"].items()}),
            ]
            for s in document["sites"]
        ),
    )


def curves(document: Document) -> None:
    table(
        ["arm", "val % by epoch"],
        ([a["arm"], " ".join(f"{v * 100:.1f}" for v in a["curves"]["val_accuracy"]["mean"])] for a in document["arms"]),
    )


def search(document: Document) -> None:
    table(
        ["arm", ">trials", "importances"],
        ([a["arm"], len(a["history"]), _settings(a["importances"])] for a in document["arms"]),
    )
    if document["pareto"]:
        print("\nPareto front")
        table(
            [">val %", ">parameters", ">ms", "settings"],
            (
                [_percent(p["val_accuracy"]), p["parameters"], f"{p['latency_ms']:.2f}", _settings(p["params"])]
                for p in document["pareto"]
            ),
        )


def _data(data: Document) -> None:
    line(f"data: {data['task']}, with examples of shape {' x '.join(map(str, data['shape']))}")
    for name, title in (("sizes", "splits"), ("classes", "classes"), ("columns", "columns")):
        pairs = [f"{key} ({value})" for key, value in (data[name] or {}).items()]
        more = f", and {len(pairs) - _MOST_LISTED} more" if pairs[_MOST_LISTED:] else ""
        if pairs:
            line(f"{title}: {', '.join(pairs[:_MOST_LISTED])}{more}")
    for name, reason in data["left_out"].items():
        line(f"left out: {name} ({reason})")
    for note in data["notes"]:
        line(f"- {note}")
    print()


def preview(document: Document) -> None:
    _data(document["data"])
    line(f"model: {_settings(document['model'])}")
    line("sites: " + " ".join(f"{number}:{name}" for number, name in enumerate(document["sites"], 1)))
    table(
        ["arm", "sites", ">tune trials"],
        ([a["arm"], " ".join(map(str, a["sites"] or ["varies"])), a["tune_trials"]] for a in document["arms"]),
    )
    line(f"{document['trials']} trials, with {document['seeds']} confirm seeds for each arm")


def catalog(document: Document) -> None:
    for kind in ("activations", "models", "datasets", "placements"):
        table([kind, "settings", ""], ([r["name"], " ".join(r.get("settings", ())), r["help"]] for r in document[kind]))
        print()
    table(["training", "default", ""], ([name, s["default"], s["help"]] for name, s in document["training"].items()))


def cluster(document: Document) -> None:
    line(document["reason"] or f"Ray dashboard: {document['dashboard_url']}  {document['dashboard_sign_in']}")
    table(
        ["resource", ">used", ">total"],
        ([k, f"{document['used'][k]:g}", f"{v:g}"] for k, v in document["total"].items()),
    )

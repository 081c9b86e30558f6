"""Documents as tables on a terminal."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from actune.display import Document, printable, status_line
from actune.units import Units, duration, p_value

_STYLES = {
    "better": "green",
    "equivalent": "blue",
    "worse": "red",
    "unstable": "yellow",
    "failed": "red",
    "diverged": "yellow",
}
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


def _effect(row: Document, units: Units) -> list[str]:
    return [
        units.difference(row["delta"]),
        f"{units.difference(row['delta_low'])} {units.difference(row['delta_high'])}",
        p_value(row["p_value"]),
        row["verdict"],
    ]


def _scores(row: Document, units: Units) -> list[str]:
    return [units.score(row["val_score"]), units.score(row["test_score"])]


def _score_headers(units: Units) -> list[str]:
    return [f">val{' %' * units.percent}", f">test {units.heading}"]


_EFFECT = [">diff", ">95% interval", ">p", "verdict"]


def _settings(params: Document | None) -> str:
    return " ".join(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in (params or {}).items())


def _nearest(rows: Sequence[Document]) -> None:
    for row in (row for row in rows if row.get("nearest")):
        sites = (f"{each['site']}:{each['activation']} ({each['distance']:.0%})" for each in row["nearest"])
        line(f"- {row['arm']}: nearest fixed activations, and how far: {' '.join(sites)}")
        if row["adapt_fixed"]:
            line(f"  With those that match: {row['adapt_fixed']}")


def leaderboard(board: Document) -> None:
    rows, units = board["rows"], Units(**board["units"])
    table(
        [">#", "arm", *_score_headers(units), *_EFFECT],
        ([r["rank"], r["arm"], *_scores(r, units), *_effect(r, units)] for r in rows),
    )
    print()
    line(board["conclusion"])
    for code in (board["recommendation"]["adapt"] or "").splitlines():
        line(f"    {code}")
    arms_by_note: dict[str, list[str]] = {}
    for row in rows:
        chosen = [f"Chose {_settings(row['params'])}."] if row["params"] else []
        for note in chosen + row["notes"]:
            arms_by_note.setdefault(note, []).append(row["arm"])
    for note, arms in arms_by_note.items():
        line(f"- {', '.join(arms)}: {note}")
    _nearest(rows)
    for note in board["notes"]:
        line(f"- {note}")


def placement(document: Document) -> None:
    for row in document["rows"]:
        line(row["sentence"])
    if document["depth"]:
        units = Units(**document["units"])
        rows = ([r["label"], r["site"], *_effect(r, units)] for r in document["depth"])
        table(["activation", ">site", *_EFFECT], rows)


def studies(page: Document) -> None:
    def cells(study: Document) -> list[str]:
        recommended = study["recommendation"] and (study["recommendation"]["arm"] or "not settled")
        return [*(study[key] for key in ("id", "name", "dataset", "submitted_by")), status_line(study), recommended]

    table(["id", "name", "data", "by", "status", "recommended"], map(cells, page["items"]))


def study(document: Document) -> None:
    line(f"{document['id']} {document['name']}: {status_line(document)}")


def trials(page: Document) -> None:
    units = Units(**page["units"])
    table(
        ["id", "arm", "stage", ">seed", "state", *_score_headers(units), "settings, or error"],
        (
            [
                *(t[key] for key in ("id", "arm", "stage", "seed", "state")),
                *_scores(t, units),
                t["error"] or _settings(t["params"]),
            ]
            for t in page["items"]
        ),
    )


def learned(document: Document) -> None:
    table(
        [">site", "activation", ">moved", "nearest", "final means"],
        (
            [
                s["site"],
                s["activation"],
                f"{s['movement']:.3f}",
                s.get("nearest") and f"{s['nearest']} ({s['distance']:.1%})",
                _settings({k: float(v["mean"][-1]) for k, v in s["history"].items()}),
            ]
            for s in document["sites"]
        ),
    )


def curves(document: Document) -> None:
    units, name = Units(**document["units"]), f"val_{document['metric']}"
    table(
        ["arm", f"val {units.heading} by epoch"],
        ([a["arm"], " ".join(map(units.score, a["curves"][name]["mean"]))] for a in document["arms"]),
    )


def search(document: Document) -> None:
    table(
        ["arm", ">trials", "importances"],
        ([a["arm"], len(a["history"]), _settings(a["importances"])] for a in document["arms"]),
    )
    if document["pareto"]:
        units = Units(**document["units"])
        print("\nPareto front")
        table(
            [f">val {units.heading}", ">parameters", ">ms", "settings"],
            (
                [units.score(p["val_score"]), p["parameters"], f"{p['latency_ms']:.2f}", _settings(p["params"])]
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
    if data["targets"]:
        line(f"targets: {', '.join(data['targets'][:_MOST_LISTED])}")
    for name, reason in data["left_out"].items():
        line(f"left out: {name} ({reason})")
    for note in data["notes"]:
        line(f"- {note}")
    print()


def preview(document: Document) -> None:
    _data(document["data"])
    line(f"task: {document['task']}, judged by {document['metric']}")
    line(f"model: {_settings(document['model'])}")
    line("sites: " + " ".join(f"{number}:{name}" for number, name in enumerate(document["sites"], 1)))
    table(
        ["arm", "sites", ">tune trials"],
        ([a["arm"], " ".join(map(str, a["sites"] or ["varies"])), a["tune_trials"]] for a in document["arms"]),
    )
    least, most = document["least_seeds"], document["seeds"]
    if least == most:
        line(f"{document['trials']} trials, with {most} confirm seeds for each arm")
    else:
        line(
            f"about {document['likely_trials']} trials, with {least} to {most} confirm seeds until each arm is settled"
        )
    if document["seconds"] is not None:
        line(f"about {duration(document['seconds'])} on {document['cores']} CPU cores")


def catalog(document: Document) -> None:
    for kind in ("activations", "models", "datasets", "placements"):
        table([kind, "settings", ""], ([r["name"], " ".join(r.get("settings", ())), r["help"]] for r in document[kind]))
        print()
    table(["tasks", "metrics", ""], ([t["name"], " ".join(t["metrics"]), t["help"]] for t in document["tasks"]))
    print()
    table(["training", "default", ""], ([name, s["default"], s["help"]] for name, s in document["training"].items()))


def cluster(document: Document) -> None:
    line(document["reason"] or f"Ray dashboard: {document['dashboard_url']}  {document['dashboard_sign_in']}")
    table(
        ["resource", ">used", ">total"],
        ([k, f"{document['used'][k]:g}", f"{v:g}"] for k, v in document["total"].items()),
    )

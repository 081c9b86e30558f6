"""Write docs/catalog.md from the tables that validation uses: `python scripts/write_catalog.py`."""

import itertools
import json
from pathlib import Path

from service.catalog import catalog

TARGET = Path(__file__).parent.parent / "docs/catalog.md"
BOUNDS = {"low": "≥", "above": ">", "high": "≤", "below": "<"}


def table(headers, rows):
    return ["", *(f"| {' | '.join(cells)} |" for cells in (headers, ["---"] * len(headers), *rows))]


def described(name, setting):
    default = (
        "required" if setting["required"] else "" if setting["default"] is None else json.dumps(setting["default"])
    )
    limits = [f"{sign} {setting[key]:g}" for key, sign in BOUNDS.items() if setting[key] is not None]
    values = " ".join(f"`{choice}`" for choice in setting["choices"]) or ", ".join(limits)
    return f"`{name}`", default.replace('"', ""), values, setting["help"]


def task(entry):
    metrics, losses = (" ".join(f"`{name}`" for name in entry[kind]) for kind in ("metrics", "losses"))
    return f"`{entry['name']}`", entry["help"], metrics, losses


def section(title, entries):
    own = [entry for entry in entries if entry["family"] != "torchvision"]
    lines = ["", f"## {title}", *table(["name", ""], ([f"`{e['name']}`", e["help"]] for e in own))]
    owners = {}
    for entry in own:
        for name, setting in entry["settings"].items():
            owners.setdefault(described(name, setting), []).append(f"`{entry['name']}`")
    rows = (["all" if len(names) == len(own) else " ".join(names), *cells] for cells, names in owners.items())
    return lines + table(["of", "setting", "default", "values", ""], rows)


def text():
    found = catalog()
    lines = [
        [
            "# Catalog",
            "",
            "Every name that a study may use. `actune catalog` also lists your plug-ins and torchvision's",
        ],
        ["classifiers, such as `mobilenet_v3_small`. `scripts/write_catalog.py` writes this page."],
        ["", "## Tasks"],
        table(["name", "", "metrics, the default first", "losses, the default first"], map(task, found["tasks"])),
        section("Activations", found["activations"]),
        ["", "## Placements"],
        table(["name", ""], ([f"`{p['name']}`", p["help"]] for p in found["placements"])),
        section("Models", found["models"]),
        section("Data sets", found["datasets"]),
        ["", "## Training"],
        table(["setting", "default", "values", ""], itertools.starmap(described, found["training"].items())),
        ["", "## Presets"],
        table(["name", ""], ([f"`{p['name']}`", p["help"]] for p in found["presets"])),
    ]
    return "\n".join(itertools.chain(*lines)) + "\n"


if __name__ == "__main__":
    TARGET.write_text(text(), encoding="utf-8")

"""Renew service/api/examples.json from a running server: `python scripts/record_examples.py`."""

import json
from pathlib import Path

from actune import Client

STUDY = {
    "name": "early-vs-late",
    "dataset": "digits",
    "model": {"name": "mlp", "depth": 2},
    "activations": ["gated"],
    "placements": ["early", "late"],
    "training": {"epochs": 2, "lr": {"low": 0.01, "high": 0.3, "log": True}},
    "search": {"trials_per_arm": 5},
    "seeds": 2,
    "folds": 1,
}
TABLE = "area,rooms,price\n54,2,181000\n120,5,410000\n75,3,255000\n"
TARGET = Path(__file__).parent.parent / "service/api/examples.json"
PLACEHOLDERS = {"token": "0" * 64, "dashboard_sign_in": "The dashboard asks for the token in ACTUNE_HOME/ray-token."}


def shortened(value):
    if isinstance(value, list):
        return [shortened(item) for item in value[:2]]
    if isinstance(value, dict):
        return {key: PLACEHOLDERS.get(key) or shortened(item) for key, item in value.items() if key != "$defs"}
    return float(f"{value:.4g}") if isinstance(value, float) else value


def first_lines(text):
    """Without those of Ray's that name this machine's folders."""
    return [line for line in text.splitlines() if "/" not in line and line.isascii() and line.strip()][:4]


def main():
    client, examples = Client(), {}

    def record(method, route, body=None, query=None, **ids):
        path = route.format(**ids)
        address = path.removeprefix("/api/v1") if "/api/" in path else client.url + path
        content = {"content": body} if isinstance(body, str) else {"json": body}
        response = client.request(method, address, params=query, **content)
        example = examples[f"{method} {route}"] = {
            "parameters": ids | (query or {}),
            **({"request": body} if body else {}),
        }
        kind = response.headers.get("Content-Type", "").partition(";")[0]
        if kind == "application/json" and response.content:
            example |= {"type": kind, "response": shortened(response.json())}
            return response.json()
        if kind == "text/plain":
            example |= {"type": kind, "response": "\n".join(first_lines(response.text))}
        return None

    stored = record("PUT", "/api/v1/datasets/{name}", TABLE, name="houses.csv")
    record("GET", "/api/v1/datasets", query={"limit": 1})
    record("POST", "/api/v1/datasets/sample", {"dataset": stored["dataset"]})
    record("DELETE", "/api/v1/datasets/{name}", name="houses.csv")
    record("POST", "/api/v1/studies/validate", STUDY)
    study = client.study(record("POST", "/api/v1/studies", STUDY)["id"])
    for action in ("pause", "cancel", "resume"):
        record("POST", "/api/v1/studies/{id}/" + action, id=study.id)
    study.wait()
    record("PATCH", "/api/v1/studies/{id}", {"name": "early against late"}, id=study.id)
    for part in ("", "/events", "/log", "/leaderboard", "/placement", "/search", "/curves", "/trials"):
        record("GET", "/api/v1/studies/{id}" + part, id=study.id)
    record("GET", "/api/v1/studies/{id}/export", query={"format": "markdown"}, id=study.id)
    for part in ("", "/activations", "/model"):
        record("GET", "/api/v1/trials/{id}" + part, id=study.leaderboard().query("family == 'gated'").trial.iloc[0])
    record("POST", "/api/v1/tokens", {"name": "dashboard", "read_only": True})
    record("GET", "/api/v1/studies", query={"limit": 1, "search": "digits completed"})
    for route in ("/api/v1/catalog", "/api/v1/schema", "/api/v1/cluster", "/api/v1/tokens", "/healthz", "/metrics"):
        record("GET", route)
    record("DELETE", "/api/v1/tokens/{name}", name="dashboard")
    record("POST", "/api/v1/studies/{id}/extend", {"seeds": 8, "activations": ["gelu"]}, id=study.id)
    record("DELETE", "/api/v1/studies/{id}", id=study.id)
    TARGET.write_text("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in examples.items()) + "\n}\n")


if __name__ == "__main__":
    main()

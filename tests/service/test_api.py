import contextlib
import json
import stat
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import numpy as np
import psutil
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from processes import eventually
from studies import TINY, slow

from actune import Client
from actune.errors import Forbidden, StudyStopped, Unauthorized

API = "/api/v1"


def strict_json(response):
    assert response.is_success, response.text
    return json.loads(response.text, parse_constant=lambda name: pytest.fail(f"{name} in a response"))


def test_a_yaml_study_runs_as_a_ray_job_and_can_be_followed(server):
    body = (
        "name: first study\ndataset: digits\nmodel: mlp\nactivations: [relu]\ntraining: {epochs: 1, lr: 1e-3}\nseeds: 2"
    )
    created = server.http.post(f"{API}/studies", content=body)
    assert (created.status_code, created.json()["state"], created.json()["submitted_by"]) == (201, "queued", "owner")
    path = created.headers["Location"]
    early = strict_json(server.http.get(f"{path}/leaderboard"))
    assert early["provisional"] and [row["test_accuracy"] for row in early["rows"]] == [None] * 3
    with server.http.stream("GET", f"{path}/events") as stream:
        events = [json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")]
    assert "running" in [event["state"] for event in events]
    assert (events[-1]["state"], events[-1]["progress"]["completed"]) == ("completed", 6)
    rows = strict_json(server.http.get(f"{path}/leaderboard"))["rows"]
    assert [(row["delta"], row["p_value"]) for row in rows] == [(0, None), (0, 1), (0, 1)]  # ReLU against ReLU

    ray_token, dashboard = (server.home / "ray-token").read_text(), server.client.cluster()["dashboard_url"]
    assert httpx.get(f"{dashboard}/api/jobs/").status_code == 401
    job = httpx.get(f"{dashboard}/api/jobs/{events[-1]['job']}", headers={"Authorization": f"Bearer {ray_token}"})
    assert job.json()["submission_id"].startswith("first-study-")
    assert ray_token not in job.text and server.token not in job.text + server.log.read_text()


def test_results_of_a_tuned_study(server, finished):
    board = strict_json(server.http.get(f"{API}/studies/{finished.id}/leaderboard"))
    rows, trials = {row["arm"]: row for row in board["rows"]}, finished.trials()
    assert not board["provisional"] and len(trials) == finished.document["progress"]["total"] == 10 * 6 + 8 * 3
    assert {"completed", "pruned", "diverged"} == set(trials.state)
    assert trials[trials.stage == "tune"].test_accuracy.isna().all()
    assert [row["verdict"] for row in board["rows"][-2:]] == ["unstable"] * 2
    assert rows["reference:quadratic"]["parameters"] == 45
    for row in board["rows"][:-2]:
        runs = trials[(trials.arm == row["arm"]) & (trials.stage == "confirm")]
        assert sorted(runs.seed) == [1, 2, 3] and row["test_accuracy"] == pytest.approx(runs.test_accuracy.mean())
        assert row["latency_ms"] > 0 and row["top5_accuracy"] == 1 and 0 < row["balanced_accuracy"] <= 1
    learned = strict_json(server.http.get(f"{API}/trials/{rows['fractional_softplus@late']['trial']}/activations"))
    (site,) = learned["sites"]
    assert (learned["epochs"], site["site"], site["history"]["order"]["max"][0]) == ([0, 1, 2, 3], 2, 0)
    assert np.shape(site["shapes"]) == (5, len(learned["x"]))
    for part in ("placement", "search", "curves", "trials"):
        assert strict_json(server.http.get(f"{API}/studies/{finished.id}/{part}"))


def test_extending_trains_only_what_is_new_and_says_so(server):
    study = server.client.submit({**TINY, "placements": ["late"]}).wait(progress=False)
    before = study.trials().set_index("id")
    refusal = server.http.post(f"{API}/studies/{study.id}/extend", json={"seeds": 2})
    assert (refusal.status_code, refusal.json()["errors"][0]["field"]) == (422, "seeds")
    after = study.extend(seeds=3, activations=["gelu"]).wait(progress=False).trials().set_index("id")
    assert len(after) == 9 and after.loc[before.index].equals(before)
    assert study.leaderboard().attrs["seeds_added_after_results"]


def test_an_architecture_search(server):
    model = {"name": "mlp", "depth": {"low": 1, "high": 2}, "width": {"choices": [8, 32]}}
    search = {"trials_per_arm": 8, "objectives": ["accuracy", "parameters"], "top": 2}
    study = server.client.submit({**TINY, "mode": "search", "model": model, "search": search}).wait(progress=False)
    assert sorted(study.leaderboard().role) == ["baseline", "finalist", "finalist"]
    found = study.get("search")
    assert [arm["budget"] for arm in found["arms"]] == [4, 8]
    assert found["pareto"] and "model.width" in found["arms"][1]["importances"]


def test_changed_data_stops_a_study_and_bad_data_stops_it_before_any_trial(server):
    def write(seed, bad=0.0):
        np.savez(server.data / "own.npz", x=np.random.default_rng(seed).random((60, 3)) + bad, y=np.arange(60) % 2)

    write(0)
    spec = {**TINY, "dataset": {"name": "npz", "path": "own.npz"}, "activations": [], "seeds": 1}
    study = server.client.submit(spec).wait(progress=False)
    write(1)
    with pytest.raises(StudyStopped, match="the data has changed"):
        study.extend(seeds=2).wait(progress=False)
    assert len(study.trials()) == 1
    write(0, np.inf)
    with pytest.raises(StudyStopped, match="example 0 .* infinite"):
        (study := server.client.submit(spec)).wait(progress=False)
    assert study.trials().empty


@pytest.mark.parametrize(
    ("body", "status", "field", "words"),
    [
        ("dataset: digits\nactivations: [gatd]", 422, "activations.0", "did you mean `gated`"),
        ("dataset: digits\nplacements: ['last:99']", 422, "placements.0", "6 sites"),
        ('{"dataset": "digits", "training": {"lr": NaN}}', 422, "training.lr", "finite"),
        ("dataset: digts", 422, "dataset", "did you mean `digits`"),
        ("dataset: {name: table, path: ../home/token}", 422, "dataset", "outside ACTUNE_DATA_DIR"),
        ("dataset: digits\nmodel: os.system", 422, "model", "unknown model"),
        (
            "dataset: digits\nseeds: 1000\nplacements: each\nactivations: [relu, gelu, elu, silu]",
            422,
            "search.trials_per_arm",
            "20,000",
        ),
        ("{", 422, "", "not valid YAML or JSON"),
        ("#" * 300_000, 413, None, "256 KiB"),
    ],
    ids=range(9),
)
def test_refusals_are_problem_documents(server, body, status, field, words):
    response = server.http.post(f"{API}/studies", content=body)
    problem = response.json()
    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json")
    assert words in problem["detail"] and [error["field"] for error in problem["errors"]] == [field] * (
        field is not None
    )


def test_validate_shows_how_the_data_was_read(server):
    rows = [f"{n},{n % 7 * 1.5},{'xy'[n % 2]},{'rare' if n == 9 else 'ab'[n % 2]}" for n in range(1, 41)]
    (server.data / "shown.csv").write_text("\n".join(["id,size,kind,target", *rows]))
    data = server.client.validate({"dataset": {"name": "table", "path": "shown.csv"}, "folds": 1})["data"]
    assert (data["task"], data["shape"], data["classes"]) == ("classification", [3], {"a": 20, "b": 19, "rare": 1})
    assert data["sizes"] == {"train": 26, "val": 6, "test": 8} and list(data["left_out"]) == ["id"]
    assert data["columns"] == {"size": "number", "kind": "category", "target": "target"}
    assert any("test split lacks the class `rare`" in note for note in data["notes"])
    assert sum(server.client.validate({"dataset": "digits"})["data"]["classes"].values()) == 1797


@pytest.mark.parametrize(("how", "reason"), [("exit", "no GPU found"), ("abort", "exit code 3")])
def test_a_model_that_exits_is_refused_with_the_reason(server, how, reason):
    spec = {**TINY, "model": {"name": "unbuildable", "how": how}}
    response = server.http.post(f"{API}/studies/validate", json=spec)
    assert response.status_code == 422 and reason in response.json()["detail"]


def test_a_model_that_sleeps_holds_up_no_other_check(server):
    mark = server.folder / "asleep"
    with ThreadPoolExecutor(1) as pool:
        asleep = pool.submit(server.client.validate, {**TINY, "model": {"name": "unbuildable", "mark": str(mark)}})
        eventually(mark.exists)
        try:
            assert server.client.validate(TINY)["trials"] and server.client.validate(slow(1))["trials"]
            assert not asleep.done()
        finally:
            mark.unlink()


def test_an_idempotency_key_makes_repeats_harmless(server):
    def post(seeds):
        spec = {**TINY, "seeds": seeds, "resources": {"cpus": 999}}
        return server.http.post(f"{API}/studies", json=spec, headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(4) as pool:
        (id,) = {response.json()["id"] for response in pool.map(post, [1] * 4)}
    assert post(2).status_code == 409
    server.client.study(id).delete()


def test_lists_come_in_pages(server, finished):
    paged = list(server.client.items(f"/studies/{finished.id}/trials", limit=7))
    assert [trial["number"] for trial in paged] == list(range(84))
    assert [s["id"] for s in server.client.items("/studies", limit=1)] == [s.id for s in server.client.studies()]
    assert server.http.get(f"{API}/studies?limit=5000").status_code == 422


def test_every_route_needs_a_token(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    calls = [(method, path) for path, operations in paths.items() for method in operations] + [
        ("get", "/static/app.js")
    ]
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        answered = {
            path
            for method, path in calls
            if httpx.request(method, server.url + path, headers=headers).status_code != 401
        }
        assert answered == {"/healthz"}
    assert all(stat.S_IMODE((server.home / name).stat().st_mode) == 0o600 for name in ("token", "ray-token"))


def test_named_tokens(server):
    def made(name, read_only):
        return Client(
            server.url, server.http.post(f"{API}/tokens", json={"name": name, "read_only": read_only}).json()["token"]
        )

    full, reader = made("lab-a", False), made("viewer", True)
    study = full.submit({**TINY, "resources": {"cpus": 999}})
    assert reader.study(study.id).document["submitted_by"] == "lab-a"
    for forbidden in (reader.study(study.id).cancel, lambda: reader.submit(TINY), lambda: full.get("/tokens")):
        with pytest.raises(Forbidden):
            forbidden()
    study.delete()
    server.http.delete(f"{API}/tokens/lab-a")
    with pytest.raises(Unauthorized):
        full.studies()


def test_everything_listens_on_loopback_alone(server, finished):
    listening = set()
    for process in [psutil.Process(server.process.pid), *server.family()]:
        with contextlib.suppress(psutil.NoSuchProcess):
            listening |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    assert server.family("gcs_server")[0].environ()["RAY_USAGE_STATS_ENABLED"] == "0"


def test_metrics(server, finished):
    text = server.http.get("/metrics").text
    assert (
        'actune_cluster_total{resource="cpus"} 2.0' in text
        and 'actune_request_seconds_count{route="submit",status="201"}' in text
    )


def test_the_study_schema_accepts_presets_and_refuses_typos(server):
    validator = jsonschema.Draft202012Validator(server.client.get("/schema"))
    for preset in server.client.catalog()["presets"]:
        validator.validate(preset["study"])
    assert not validator.is_valid({"dataset": "digits", "activations": [{"name": "gated", "granularity": "nod"}]})


def test_every_route_has_a_valid_example(server):
    document = server.http.get("/openapi.json").json()
    for path, operations in document["paths"].items():
        for operation in operations.values():
            assert '"example"' in json.dumps(operation), path
            for part in (operation.get("requestBody", {}), next(iter(operation["responses"].values()))):
                if content := part.get("content", {}).get("application/json"):
                    jsonschema.validate(content["example"], {**content["schema"], "components": document["components"]})


def test_schemathesis_finds_no_server_error(server, finished):
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    known = {"/api/v1/studies": finished.id, "/api/v1/trials/": finished.trials().id[0]}
    before = {study.id for study in server.client.studies()}
    for operation in (result.ok() for result in schema.get_all_operations()):

        @settings(max_examples=15, suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy() | operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE))
        def answers(case):
            headers = {"Authorization": f"Bearer {server.token}"}
            assert case.call(headers=headers).status_code < 500
            if case.method == "GET" and case.path_parameters:
                case.path_parameters["id"] = known[case.path[:15]]
                assert case.call(headers=headers).status_code < 500

        answers()
    for study in server.client.studies():
        if study.id not in before:  # generated, and valid
            study.delete()

"""A study that is given little more than its data, from submission to its decision."""

import json

import httpx
import numpy as np
import pytest
from processes import eventually
from studies import TINY

import actune

SPEC = {
    "dataset": {"name": "npz", "path": "waves.npz", "group": "site"},
    "model": {"name": "mlp", "depth": 2, "width": 16},
    "baseline": {"name": "formula", "f": "x"},
    "activations": ["relu", {"name": "formula", "f": "x", "label": "same"}],
    "placements": ["all"],
    "training": {"epochs": 8, "batch_size": 64},
}


@pytest.fixture(scope="module")
def study(server):
    """No linear model does better than a guess on these data."""
    x = np.random.default_rng(0).normal(size=(1500, 2))
    np.savez(server.data / "waves.npz", x=x, y=(x[:, 0] * x[:, 1] > 0).astype(int), site=np.arange(1500) // 3)
    queued = server.client.submit(SPEC)
    assert queued.document["progress"]["seconds_left"] > 0
    return queued.wait(timeout=240, progress=False)


def test_every_arm_is_tuned_and_stops_once_it_is_settled(study):
    board, trials = study.leaderboard().set_index("arm"), study.trials()
    assert dict(board.verdict) == {"relu@all": "better", "baseline": "baseline", "same@all": "equivalent"}
    assert board.runs["relu@all"] == 5 and board.runs["baseline"] == board.runs.max()
    assert trials[trials.stage == "tune"].groupby("arm").size().between(11, 15).all()
    assert set(trials[trials.stage == "confirm"].fold) == set(range(5))


def test_workers_last_through_the_waits_between_rounds(server, study):
    headers = {"Authorization": f"Bearer {(server.home / 'ray-token').read_text()}"}
    with httpx.Client(base_url=server.client.cluster()["dashboard_url"], headers=headers, trust_env=False) as dashboard:
        job = dashboard.get(f"/api/jobs/{study.document['job']}").json()["job_id"]
        actors = dashboard.get("/api/v0/actors?limit=10000").json()["data"]["result"]["result"]
    assert len([actor for actor in actors if (actor["job_id"], actor["class_name"]) == (job, "Trial")]) == 2


def test_the_row_the_sentence_the_command_and_the_model_tell_one_story(server, study, tmp_path):
    board = study.get("leaderboard")
    advice, first = board["recommendation"], board["rows"][0]
    assert (advice["arm"], advice["trial"], advice["delta"]) == ("relu@all", first["trial"], first["delta"])
    assert board["conclusion"].startswith("relu@all beat the baseline") and advice["delta_low"] > 0.2
    assert advice["adapt"] in server.cli("leaderboard", study.id).stdout
    model = actune.load(study.export("model", tmp_path / "best.safetensors"))
    assert list(model.predict(np.array([[1.0, 1.0], [1.0, -1.0], [-1.0, -1.0]]))) == ["1", "0", "1"]


def test_more_rounds_are_refused_when_nothing_is_open(server, study):
    refused = server.cli("extend", study.id, "--seeds", "{max: 80}")
    assert refused.returncode and "every arm is settled" in refused.stderr


def test_more_rounds_go_to_an_open_arm(server):
    study = server.client.submit(TINY | {"placements": ["all"], "margin": 1e-6, "seeds": {"min": 2, "max": 2}})
    assert study.wait(progress=False).get("leaderboard")["recommendation"]["arm"] is None
    board = json.loads(server.cli("extend", study.id, "--seeds", "{max: 4}", "--wait", "--json").stdout)
    assert [row["runs"] for row in board["rows"]] == [4, 4]


@pytest.mark.recovery
def test_a_time_budget_ends_with_the_answer_so_far(server):
    study = server.client.submit(
        TINY | {"seeds": 1000, "training": {"epochs": 50, "lr": 0.05}, "limits": {"study_seconds": 60}}
    )
    eventually(lambda: study.refresh().document["progress"]["finished"])
    assert study.document["progress"]["seconds_left"] <= 60
    board = study.wait(timeout=120, progress=False).get("leaderboard")
    assert (board["state"], board["provisional"]) == ("completed", False)
    assert 0 < board["rows"][0]["runs"] < 1000 and "time limit of 60 s" in board["notes"][0]


def test_validate_says_how_long_it_takes(server):
    short, long = (server.client.validate(TINY | {"training": {"epochs": n}}) for n in (10, 1000))
    assert short["likely_trials"] > 3 * 11 and long["seconds"] > 5 * short["seconds"] > 0
    assert " on 2 CPU cores" in server.cli("validate", "demo").stdout

"""Finding a study again: search, its recommendation in the list, its name and its log."""

import contextlib
import json

import pytest
from studies import TINY

from actune.errors import InvalidStudy, NotFound
from service.dispatch.job_logs import MOST_CHARACTERS, tidied
from service.settings import Settings
from service.store.database import Database
from service.store.logs import LogStore
from service.studies import Studies


@pytest.fixture
def database(server):
    """The server's store, as another process finds it."""
    with contextlib.closing(Database(f"sqlite:///{server.home / 'actune.db'}")) as opened:
        yield opened


def test_a_study_is_found_by_what_it_is_and_by_its_new_name(server):
    def is_found(search):
        return study.id in [found.id for found in server.client.studies(search=search)]

    study = server.client.submit({**TINY, "name": "Première", "resources": {"cpus": 999}}).pause()
    assert all(map(is_found, ("premiere", "DIGITS mlp paused", study.id))) and not is_found("digits running")
    assert study.document["recommendation"] is None and study.get("leaderboard")["name"] == "Première"

    renamed = json.loads(server.cli("rename", study.id, " second try ", "--json").stdout)
    assert renamed["name"] == renamed["spec"]["name"] == study.get("leaderboard")["name"] == "second try"
    assert study.id in server.cli("list", "--search", "second try").stdout and not is_found("premiere")
    with pytest.raises(InvalidStudy, match="name"):
        study.rename("  ")
    assert study.log() == ""
    study.delete()
    with pytest.raises(NotFound):
        study.log()


def test_the_list_has_the_recommendation_without_analysing_again(server, finished, database, monkeypatch):
    recommendation = finished.get("leaderboard")["recommendation"]
    (listed,) = server.client.studies(search=finished.id)
    assert listed.document["recommendation"] == recommendation

    monkeypatch.setattr("service.studies.Report", None)
    (stored,) = Studies(Settings(), database).page(None, 10, search=finished.id).items
    assert stored.recommendation.model_dump() == recommendation


def test_a_finished_leaderboard_is_read_without_analysing_again(finished, database, monkeypatch):
    analysed = Studies(Settings(), database).report(finished.id).leaderboard.model_dump(mode="json")
    assert finished.get("leaderboard") == analysed

    monkeypatch.setattr("service.studies.Report", None)
    assert json.loads(Studies(Settings(), database).leaderboard_json(finished.id)) == analysed


def test_the_log_names_every_trial_and_is_in_the_store(server, finished, database):
    log = server.cli("log", finished.id).stdout
    assert all(id in log for id in finished.trials().id) and "\x1b" not in log
    assert "FileNotFoundError" not in log
    (kept,) = LogStore(database).of(finished.id)
    assert kept.job == finished.document["job"] and kept.text.strip() in log


def test_a_long_log_keeps_its_start_and_its_end():
    text = tidied("\x1b[36mfirst\x00\n" + "x" * MOST_CHARACTERS + "\nlast")
    assert text.startswith("first\n") and text.endswith("\nlast") and "17 characters are left out" in text


def test_a_model_is_named_after_its_arm(server, finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = finished.leaderboard().set_index("arm")
    saved = {arm: server.client.save_model(trial).name for arm, trial in rows.trial.dropna().items()}
    assert saved["fractional_softplus@late"] == f"{finished.id}-fractional_softplus@late.safetensors"
    assert finished.export("model").name == saved[rows.index[0]]
    assert len(set(saved.values())) == len(saved) and not set("".join(saved.values())) & set('<>|\\/%" \x1b')

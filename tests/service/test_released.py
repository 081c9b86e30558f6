"""What earlier releases stored still opens. scripts/record_release.py made the files in tests/released."""

import contextlib
import json
import shutil
import sqlite3
import zipfile

import httpx
import pytest
import sqlalchemy
import torch
from alembic import command, config
from processes import ROOT, Server
from pyarrow import parquet

import actune
from actune.errors import StudyStopped
from service.store.database import Database
from service.store.tables import Base

RELEASE = ROOT / "tests/released/0.1.0"
DOCUMENTS = json.loads((RELEASE / "documents.json").read_text())
PREDICTIONS = json.loads((RELEASE / "predictions.json").read_text())
WORDING = {"notes", "conclusion", "sentence"}
RENAMED = {"winograd"}  # of a study's numerics: it is one of its `converters`


def differences(now, released, place=""):
    """Where a released field is gone or has another value. New fields and new wording are allowed."""
    if isinstance(released, dict) and isinstance(now, dict):
        for name, value in released.items():
            if name in RENAMED:
                assert value == (name in now["converters"])
            elif name not in now:
                yield f"{place}.{name} is gone"
            elif name not in WORDING:
                yield from differences(now[name], value, f"{place}.{name}")
    elif isinstance(released, list) and isinstance(now, list) and len(now) == len(released):
        for index, pair in enumerate(zip(now, released, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif now != (pytest.approx(released, rel=1e-9) if isinstance(released, float) else released):
        yield f"{place} was {released!r}, and is {now!r}"


def released_database(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript((RELEASE / "database.sql").read_text())


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """Today's server, started on the release's state."""
    folder = tmp_path_factory.mktemp("released")
    shutil.copytree(RELEASE / "data", folder / "data")
    shutil.copytree(RELEASE / "studies", folder / "home/studies")
    released_database(folder / "home/actune.db")
    with Server(folder) as server:
        yield server


def study_named(server, name):
    return server.client.study(DOCUMENTS[name]["study"]["id"])


def trials_of(study):
    return list(study.client.items(f"/studies/{study.id}/trials"))


def finished_trials(study):
    """All that the server says of each completed trial."""
    return [study.client.trial(trial["id"]) for trial in trials_of(study) if trial["state"] == "completed"]


# These three come first, as the tests after them resume the paused studies.
@pytest.mark.parametrize("name", DOCUMENTS)
def test_results_are_unchanged(upgraded, name):
    study = study_named(upgraded, name)
    now = {part: study.get(part) for part in ("leaderboard", "placement", "search", "curves")}
    now |= {"study": study.document, "trials": trials_of(study)}
    assert list(differences(now, DOCUMENTS[name])) == []


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_study_is_found_by_its_data_and_model(upgraded, name):
    study = study_named(upgraded, name).document
    dataset, model = study["spec"]["dataset"], study["model"]
    found = upgraded.client.studies(search=f"{dataset['name']} {dataset.get('path', '')} {model}")
    assert model and study["id"] in [each.id for each in found]
    assert bool(study["recommendation"]) == (study["state"] == "completed")
    assert all(item["studies"] for item in upgraded.client.datasets())


@pytest.mark.parametrize("name", DOCUMENTS)
def test_every_export_opens(upgraded, name, tmp_path):
    study, released = study_named(upgraded, name), DOCUMENTS[name]
    best = released["leaderboard"]["rows"][0]

    def export(format):
        return study.export(format, tmp_path / format)

    for format in ("csv", "markdown", "latex", "html"):
        assert study.id in export(format).read_text(encoding="utf-8")
    assert parquet.read_table(export("trials"))["id"].to_pylist() == [trial["id"] for trial in released["trials"]]
    assert len(parquet.read_table(export("curves"))) == sum(trial["epochs"] for trial in released["trials"])
    with contextlib.closing(sqlite3.connect(export("optuna"))) as database:
        assert database.execute("SELECT count(*) FROM trials").fetchone()[0] > 0
    with zipfile.ZipFile(export("tensorboard")) as archive:
        assert archive.namelist() and archive.testzip() is None
    assert actune.load(export("model")).description["arm"] == best["arm"]


@pytest.mark.recovery
def test_a_paused_study_resumes_from_its_checkpoint(upgraded):
    study = study_named(upgraded, "paused")
    before = finished_trials(study)
    (checkpoint,) = (RELEASE / "studies" / study.id).glob("*.checkpoint")

    after = finished_trials(study.resume().wait(timeout=120, progress=False))
    assert (len(before), len(after)) == (4, 6) and after[:4] == before
    assert all(trial["test_accuracy"] > 0.6 for trial in after)
    headers = {"Authorization": f"Bearer {(upgraded.home / 'ray-token').read_text()}"}
    log = httpx.get(
        f"{upgraded.client.cluster()['dashboard_url']}/api/jobs/{study.document['job']}/logs", headers=headers
    )
    assert f"trial {checkpoint.stem} resumes in epoch" in log.text


def test_a_study_that_trained_on_row_numbers_says_why_it_cannot_resume(upgraded):
    study = study_named(upgraded, "numbered")
    before = finished_trials(study)
    with pytest.raises(StudyStopped, match="reads the data differently"):
        study.resume().wait(timeout=120, progress=False)
    assert study.state == "failed" and finished_trials(study) == before
    assert list(differences(study.get("leaderboard")["rows"], DOCUMENTS["numbered"]["leaderboard"]["rows"])) == []


def copy_unmigrated(source, target):
    """Give the target database the source's schema revision and its rows."""
    with source.engine.connect() as reader, target.engine.begin() as writer:
        settings = config.Config(attributes={"connection": writer})
        settings.set_main_option("script_location", "service.store:migrations")
        command.upgrade(settings, reader.exec_driver_sql("SELECT version_num FROM alembic_version").scalar())
        schema = sqlalchemy.MetaData()
        schema.reflect(reader, only=["studies", "trials", "learned"])
        for table in schema.sorted_tables:
            writer.execute(table.insert(), reader.execute(table.select()).mappings().all())


def migrated_rows(database):
    database.migrate()
    with contextlib.closing(database), database.session() as session:
        tables = Base.metadata.tables.items()
        return {name: session.execute(table.select().order_by(*table.primary_key)).all() for name, table in tables}


def test_postgresql_migrates_to_the_same_rows(postgres, tmp_path):
    released_database(tmp_path / "actune.db")
    on_sqlite, on_postgresql = Database(f"sqlite:///{tmp_path}/actune.db"), Database(postgres.new_database())
    copy_unmigrated(on_sqlite, on_postgresql)
    rows = migrated_rows(on_postgresql)
    assert rows == migrated_rows(on_sqlite) and len(rows["studies"]) == len(DOCUMENTS)


@pytest.mark.parametrize("expected", PREDICTIONS, ids=lambda expected: expected["file"])
def test_a_model_file_predicts_as_it_did(expected):
    model, inputs = actune.load(RELEASE / "studies" / expected["file"]), torch.tensor(expected["inputs"])
    with torch.no_grad():
        torch.testing.assert_close(model(inputs), torch.tensor(expected["logits"]), rtol=1e-4, atol=1e-4)
    assert model.predict(inputs) == expected["classes"]

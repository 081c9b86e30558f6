"""Migration 2, on what the recorded release does not have: many trials, a study that never started, and a GPU's."""

import contextlib
import json
import sqlite3

import pytest
from processes import ROOT

from search_spaces.design import Design
from search_spaces.example_scores import unpack
from service.store.database import Database
from service.store.studies import StudyStore
from workers.messages import CPU_CONVERTERS, GPU_CONVERTERS, Numerics, Sources

STUDY = json.loads((ROOT / "tests/released/0.1.0/documents.json").read_text())["tuned"]["study"]["id"]
COPIES = """
WITH RECURSIVE copies(n) AS (SELECT 1000 UNION ALL SELECT n + 1 FROM copies WHERE n < 2200)
INSERT INTO trials (id, number, study_id, crashes, arm, stage, state, seed, params, curves, result)
SELECT 'copy' || n, n, study_id, crashes, arm, stage, state, n, params, curves, result
FROM copies, (SELECT * FROM trials WHERE study_id = :study AND stage = 'confirm' LIMIT 1)
"""


@pytest.fixture
def migrated(tmp_path):
    """The study, once the statement has changed the release's database and that has been migrated."""

    def migrate(statement):
        with contextlib.closing(sqlite3.connect(tmp_path / "actune.db")) as connection, connection:
            connection.executescript((ROOT / "tests/released/0.1.0/database.sql").read_text())
            connection.execute(statement, {"study": STUDY})
        with contextlib.closing(Database(f"sqlite:///{tmp_path}/actune.db")) as database:
            database.migrate()
            database.migrate()
            return StudyStore(database).get(STUDY, whole=True)

    return migrate


def test_every_trial_keeps_its_score_on_each_example(migrated, tmp_path):
    migrated(COPIES)
    with contextlib.closing(sqlite3.connect(tmp_path / "actune.db")) as connection:
        rows = connection.execute("SELECT fold, result FROM trials WHERE stage = 'confirm' AND state = 'completed'")
        folds, results = zip(*rows, strict=True)
    assert len(results) > 1200 and set(folds) == {0}
    for result in map(json.loads, results):
        assert unpack(result["examples"]).mean() == pytest.approx(result["test_accuracy"])


def test_a_study_that_never_started_can_start(migrated):
    study = migrated("UPDATE studies SET execution = '{}', state = 'queued' WHERE id = :study")
    design = Design(**study.design)
    assert (design.task, design.metric.name, design.outputs, study.execution) == ("classification", "accuracy", 10, {})
    assert Sources(**study.sources).reading == {"task": "classification", "first_rules": True}


@pytest.mark.parametrize(
    ("device", "winograd", "converters"),
    [
        ("cpu", "true", CPU_CONVERTERS),
        ("cpu", "false", tuple(name for name in CPU_CONVERTERS if name != "winograd")),
        ("cuda", "false", GPU_CONVERTERS),
    ],
)
def test_a_study_keeps_the_fast_paths_that_it_began_with(migrated, device, winograd, converters):
    changed = f"json_set(execution, '$.numerics.device', '{device}', '$.numerics.winograd', json('{winograd}'))"
    study = migrated(f"UPDATE studies SET execution = {changed} WHERE id = :study")
    assert tuple(Numerics(**study.execution["numerics"]).converters) == converters

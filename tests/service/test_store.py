import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from actune.errors import ActuneError, Conflict, NotFound, Unavailable
from search_spaces.trials import Trial, TrialState
from service.store.database import Database
from service.store.logs import LogStore
from service.store.studies import StudyStore, Superseded
from service.store.tables import Base
from service.store.tokens import Caller, TokenStore
from service.store.trials import TrialStore


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    return (
        f"sqlite:///{tmp_path}/a.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").new_database()
    )


@pytest.fixture
def database(url):
    opened = Database(url)
    opened.migrate()
    yield opened
    opened.close()


def add(store, id, **fields):
    empty = {name: {} for name in ("resources", "spec", "design", "sources")}
    own = {"name": "'; DROP TABLE studies; --", "priority": 0, "submitted_by": "a", "request_digest": ""}
    return store.add(id=id, progress={"finished": 0, "failed": 0}, **empty, **own | fields)


def trial(number, state):
    return Trial(id=f"t{number}", number=number, arm="é", stage="tune", seed=2**45, params={"lr": 1e-300}, state=state)


def test_migrations_build_the_declared_schema(database):
    with database.session() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


def test_servers_can_migrate_at_once(url):
    with ThreadPoolExecutor(3) as pool:
        databases = list(pool.map(lambda _: (d := Database(url), d.migrate())[0], range(3)))
    assert StudyStore(databases[0]).counts()["queued"] == 0


def test_a_newer_database_is_refused_untouched(database, url):
    add(StudyStore(database), "s")
    with database.session(writes=True) as session:
        session.execute(text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(ActuneError, match="newer release"):
        Database(url).migrate()
    with database.session() as session:
        assert session.scalar(text("SELECT version_num FROM alembic_version")) == "999"
    assert StudyStore(database).get("s").state == "queued"


def test_trials_come_back_as_they_were_written(database):
    studies, trials = StudyStore(database), TrialStore(database)
    add(studies, "s")
    written = [trial(0, TrialState.RUNNING), trial(1, TrialState.RUNNING)]
    trials.record("s", 0, written, {})
    written[0].state, written[0].curves = TrialState.COMPLETED, {"val_accuracy": [1 / 3]}
    trials.record("s", 0, written[:1], {"t0": {"sites": [1]}})
    assert (trials.of("s"), trials.of("s", state="running"), trials.learned("t0")) == (
        written,
        written[1:],
        {"sites": [1]},
    )
    studies.delete("s")
    assert (trials.of("s"), trials.learned("t0")) == ([], None)


def test_one_server_wins_a_study_and_a_replaced_driver_cannot_write(database):
    studies, trials = StudyStore(database), TrialStore(database)
    add(studies, "s")
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda n: studies.claim("s", 0, f"server{n}"), range(8))) == 1
    trials.record("s", 1, [trial(0, TrialState.RUNNING)], {})
    assert not studies.claim("s", 1, "other")
    studies.note("s", 1, lease_until=time.time() - 1)
    assert studies.claim("s", 1, "other")
    with pytest.raises(Superseded):
        trials.record("s", 1, [trial(0, TrialState.COMPLETED)], {})
    with pytest.raises(Superseded):
        studies.move("s", "complete", attempt=1)
    assert [t.state for t in trials.of("s")] == ["pending"]


def test_moves(database):
    studies, trials = StudyStore(database), TrialStore(database)
    add(studies, "s")
    trials.record("s", 0, [trial(0, TrialState.COMPLETED), trial(1, TrialState.RUNNING)], {})
    for move, state, unfinished in [
        ("pause", "paused", "pending"),
        ("cancel", "cancelled", "cancelled"),
        ("resume", "queued", "pending"),
    ]:
        studies.move("s", move)
        assert (studies.get("s").state, [t.state for t in trials.of("s")]) == (state, ["completed", unfinished])
    studies.move("s", "complete")
    with pytest.raises(Conflict, match="cannot pause a study that is completed"):
        studies.move("s", "pause")
    with pytest.raises(NotFound):
        studies.get("no\0ne")


def test_queue_order_and_idempotency_keys(database):
    studies = StudyStore(database)
    for id, priority in (("a", 0), ("b", 5), ("c", 0)):
        add(studies, id, priority=priority, idempotency_key=id)
    assert studies.queue() == ["b", "a", "c"]
    assert add(studies, "d", idempotency_key="a") is None
    assert add(studies, "d", idempotency_key="a", submitted_by="someone else").id == "d"


def test_search_folds_case_and_accents_and_takes_words_as_they_are(database):
    def found(search):
        return [study.id for study in store.page(None, 10, None, search)]

    store = StudyStore(database)
    add(store, "aaaaaa1", name="Größe ÉTÉ 100%", dataset="uploads/visits.csv", model="mlp")
    add(store, "bbbbbb2", name="a_b", dataset="digits", model="vgg")
    store.move("bbbbbb2", "pause")
    for search in ("grösse", "été VISITS", "ete mlp queued", "%", "aaaaaa"):
        assert found(search) == ["aaaaaa1"]
    assert [found(search) for search in ("_", "paused", "aa", "'; --", "")] == [
        *[["bbbbbb2"]] * 2,
        *[[]] * 2,
        ["bbbbbb2", "aaaaaa1"],
    ]


def test_conclusions_go_when_their_study_changes_and_a_log_when_it_is_deleted(database):
    store, logs = StudyStore(database), LogStore(database)
    add(store, "s")
    store.move("s", "complete")

    def kept():
        return store.get("s").recommendation, store.leaderboard("s")

    store.keep_conclusions("s", 0, {"arm": "stale"}, "{}")
    assert kept() == (None, None)
    for change in (lambda: store.rename("s", "another"), lambda: store.move("s", "extend")):
        store.keep_conclusions("s", store.get("s").version, {"arm": "gelu"}, "{}")
        assert kept() == ({"arm": "gelu"}, "{}")
        change()
        assert kept() == (None, None)

    for attempt, words in ((2, "second"), (1, "fir"), (1, "first")):
        logs.keep("s", attempt, f"job-{attempt}", words)
    assert [log.text for log in logs.of("s")] == ["first", "second"]
    store.delete("s")
    logs.keep("s", 3, "job-3", "late")
    add(store, "s")
    assert logs.of("s") == []


def test_tokens_are_hashed_revocable_and_links_work_once(database):
    tokens, reader = TokenStore(database), Caller("lab", True)
    secret, link, session_secret = (tokens.create(reader, kind) for kind in ("api", "link", "session"))
    with database.session() as session:
        assert secret not in str(session.execute(text("SELECT * FROM tokens")).all())
    assert (tokens.caller(secret, "api"), tokens.caller(link, "api")) == (reader, None)
    assert [tokens.caller(link, "link", use_up=True) for _ in range(2)] == [reader, None]
    tokens.revoke("lab")
    assert tokens.caller(secret, "api") is tokens.caller(session_secret, "session") is None


def test_trouble_is_named_without_the_password(tmp_path):
    with pytest.raises(Unavailable) as error:
        Database(f"postgresql://actune:hunter2@/actune?host={tmp_path}").migrate()
    assert "hunter2" not in str(error.value)
    (tmp_path / "text.db").write_text("not a database" * 100)
    with pytest.raises(ActuneError, match="not a database"):
        Database(f"sqlite:///{tmp_path}/text.db").migrate()

"""Connections, transactions and migrations, for SQLite and PostgreSQL."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, create_engine, event, exc, make_url, text
from sqlalchemy.orm import Session

from actune.errors import ActuneError, Unavailable

_MIGRATION_LOCK = 0x616374756E65


def _prepare_sqlite(connection: Any, _: Any) -> None:
    connection.isolation_level = None  # `_begin_sqlite` opens transactions instead
    for pragma in ("foreign_keys=ON", "synchronous=NORMAL"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A reader that turns writer fails at once with "database is locked"; one that began as a writer waits.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")


class Database:
    def __init__(self, url: str) -> None:
        try:
            parsed = make_url(url)
        except exc.ArgumentError, ValueError:
            raise ActuneError(
                "ACTUNE_DATABASE_URL is not a URL, such as postgresql://user:password@host/name"
            ) from None
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        self._password = parsed.password
        if self.is_sqlite:
            self._file = parsed.database or ""
            options: dict[str, Any] = {"connect_args": {"timeout": 30}}
        elif parsed.get_backend_name() in ("postgresql", "postgres"):
            parsed = parsed.set(drivername="postgresql+psycopg")
            # A client that froze in a transaction must not hold a study's row for ever.
            arguments = {"connect_timeout": 3, "options": "-c idle_in_transaction_session_timeout=10000"}
            options = {"connect_args": arguments, "pool_pre_ping": True}
        else:
            raise ActuneError(f"ACTUNE_DATABASE_URL must name SQLite or PostgreSQL, not {parsed.get_backend_name()}")
        self.engine = create_engine(parsed, pool_size=10, max_overflow=10, hide_parameters=True, **options)
        if self.is_sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        self._writer = self.engine.execution_options(writes=True)

    @contextlib.contextmanager
    def session(self, writes: bool = False) -> Iterator[Session]:
        """One transaction. Raises Unavailable if the database is away or full."""
        try:
            with Session(self._writer if writes else self.engine, expire_on_commit=False) as session, session.begin():
                yield session
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
            cause = (str(getattr(error, "orig", error)).splitlines() or ["no reason given"])[0]
            if self._password:
                cause = cause.replace(self._password, "***")
            raise Unavailable(f"the database is unavailable: {cause}") from None

    def migrate(self) -> None:
        from alembic import command, config, migration, script
        from filelock import FileLock

        settings = config.Config()
        settings.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
        known = {revision.revision for revision in script.ScriptDirectory.from_config(settings).walk_revisions()}
        with FileLock(f"{self._file}.lock") if self.is_sqlite else contextlib.nullcontext():
            try:
                with self.session(writes=True) as session:
                    connection = settings.attributes["connection"] = session.connection()
                    if not self.is_sqlite:
                        session.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
                    found = migration.MigrationContext.configure(connection).get_current_revision()
                    if found is not None and found not in known:
                        raise ActuneError(f"the database is from a newer release of Actune (schema {found}): upgrade")
                    command.upgrade(settings, "head")
            except exc.DatabaseError as error:
                raise ActuneError(f"the database cannot be used: {error.orig}") from None
            if self.is_sqlite:  # so that readers never wait; it cannot be set inside a transaction
                with contextlib.closing(self.engine.raw_connection()) as raw:
                    raw.cursor().execute("PRAGMA journal_mode=WAL").fetchall()

    def close(self) -> None:
        self.engine.dispose()

"""Opens the database, brings its schema up to date, and ties it to one root."""

import json
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from pydantic_core import to_json
from sqlalchemy import URL, Connection, Engine, create_engine, event, insert, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from hubbub.actors.failure import clean
from hubbub.errors import BadInput
from hubbub.journal.manifest import write_whole
from hubbub.service.database.tables import service

_PAIRING = "Start it with the --root and the --database that were first used together."


class Database:
    """Any thread may use it. One server owns it, so a lock is enough to put writes in order."""

    def __init__(self, url: str | None, root: Path) -> None:
        self._engine = _engine_for(url, root)
        self._writing = threading.Lock()
        try:
            self._migrate()
            self._pair_with(root)
        except DBAPIError as error:
            why = " ".join(str(error.orig).split())
            fix = "Check --database, and that the database exists and is running."
            raise BadInput(f"The database cannot be used: {why}", fix, "database") from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, which is on disk when the block ends."""
        with self._writing, self._engine.begin() as connection:
            if self._engine.name == "sqlite":  # Its driver would leave CREATE TABLE outside.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def ping(self) -> None:
        with self.reading() as connection:
            connection.execute(select(service.c.id)).all()

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        with self.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "hubbub.service.database:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                message = f"The database belongs to a newer Hubbub, or to another program: {error}."
                fix = "Upgrade Hubbub, or give it a database of its own."
                raise BadInput(message, fix, "database") from None

    def _pair_with(self, root: Path) -> None:
        """With another database the month's spending would be forgotten. With another root, jobs
        would be paid for again."""
        file = root / "service.id"
        with self.writing() as connection:
            known = connection.scalar(select(service.c.id))
            if known is None:
                if any((root / "jobs").iterdir()):
                    message = f"{root} has jobs of which this database knows nothing."
                    raise BadInput(message, _PAIRING, "database")
                known = secrets.token_hex(16)
                write_whole(file, known.encode())
                connection.execute(insert(service).values(id=known))
            if not file.is_file() or file.read_text().strip() != known:
                message = f"This database belongs to another root than {root}."
                raise BadInput(message, _PAIRING, "database")


def _engine_for(text: str | None, root: Path) -> Engine:
    fix = "Give postgresql://USER:PASSWORD@HOST/NAME, or leave it out for SQLite."
    try:
        url = make_url(text) if text else URL.create("sqlite", database=str(root / "service.db"))
    except (ArgumentError, ValueError):
        raise BadInput("--database is not a database's URL.", fix, "database") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
        return create_engine(url, json_serializer=_as_json, pool_pre_ping=True)
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise BadInput("--database is neither PostgreSQL nor a SQLite file.", fix, "database")
    engine = create_engine(url, json_serializer=_as_json, connect_args={"timeout": 30})

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")

    return engine


def _as_json(value: object) -> str:
    try:
        return to_json(value, inf_nan_mode="null").decode()
    except ValueError:  # Half of a surrogate pair, which no database takes.
        mended = json.loads(clean(json.dumps(value, ensure_ascii=False)))
        return to_json(mended, inf_nan_mode="null").decode()

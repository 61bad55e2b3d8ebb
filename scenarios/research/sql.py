"""Databases, on connections that cannot write. No query is judged by its text."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, inspect, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError
from sqlalchemy.pool import NullPool

from hubbub.scenarios.research.sources import SAMPLE, Refused, Source, Unavailable, variable

MAX_TABLES = 200
MAX_VALUE_BYTES = 10_000_000

_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION}
_READS |= {sqlite3.SQLITE_RECURSIVE}


def describe(source: Source, timeout_s: float) -> str:
    """The dialect, and a line for each table and view."""
    with _connect(source, timeout_s) as connection:
        inspector, dialect = inspect(connection), connection.dialect
        quote, tables = dialect.identifier_preparer.quote, []
        schemas: list[str | None] = [None]
        if dialect.name == "postgresql":
            known = (inspector.default_schema_name, "information_schema")
            schemas += [name for name in inspector.get_schema_names() if name not in known]
        for schema in schemas:
            names = inspector.get_table_names(schema) + inspector.get_view_names(schema)
            tables += [(schema, name) for name in sorted(names)]
        lines = [f"A {dialect.name} database with {len(tables)} tables."]
        for schema, name in tables[:MAX_TABLES]:
            try:
                columns = inspector.get_columns(name, schema)
            except DBAPIError:  # SQLite keeps a view whose table is gone.
                continue
            listed = ", ".join(f"{quote(it['name'])} {it['type']}" for it in columns)
            lines.append(f"{quote(schema) + '.' if schema else ''}{quote(name)}({listed})")
        return "\n".join(lines)


def select(source: Source, query: str, max_rows: int, timeout_s: float) -> tuple[list[str], bool]:
    """A line for each row, and whether there were more."""
    with _connect(source, timeout_s) as connection:
        driver: Any = connection.connection.driver_connection
        if connection.dialect.name == "sqlite":
            # Read-only mode alone still allows ATTACH and VACUUM INTO, which reach other files.
            driver.set_authorizer(_authorize)
        # A server's cursor takes a single SELECT, so a query cannot end the read-only transaction.
        options = {"name": "research"} if connection.dialect.name == "postgresql" else {}
        try:
            with closing(driver.cursor(**options)) as cursor:
                cursor.execute(query.strip().rstrip(";"))
                if cursor.description is None:
                    raise Refused("The statement gives no rows.")
                names = [column[0] for column in cursor.description]
                rows = cursor.fetchmany(max_rows + 1)
        except (connection.dialect.loaded_dbapi.Error, ValueError) as error:
            if _ran_out_of_time(error):
                raise Refused(f"The query took more than {timeout_s:g} s.") from None
            raise Refused(f"The database refused the query: {_first_line(error)}") from None
        finally:
            if connection.dialect.name == "sqlite":
                driver.set_authorizer(None)
        return [_line(names, row) for row in rows[:max_rows]], len(rows) > max_rows


def _ran_out_of_time(error: Exception) -> bool:
    in_sqlite = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT
    return in_sqlite or getattr(error, "sqlstate", None) == "57014"  # PostgreSQL's query_canceled


def _authorize(action: int, table: str | None, *_: object) -> int:
    # Table-valued functions, such as json_each, are declared by a pretended update of the schema.
    declares = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READS or declares else sqlite3.SQLITE_DENY


def _line(names: Sequence[str], row: Sequence[Any]) -> str:
    def shown(value: object) -> str:
        if isinstance(value, bytes | memoryview):
            return f"({len(value)} bytes)"
        return "NULL" if value is None else str(value).replace("\n", " ")

    return "; ".join(f"{name}: {shown(value)}" for name, value in zip(names, row, strict=True))


@contextmanager
def _connect(source: Source, timeout_s: float) -> Iterator[Connection]:
    try:
        with _engine(source, timeout_s).connect() as connection:
            if connection.dialect.name == "postgresql":
                _restrain(connection, timeout_s)
            yield connection  # It is never committed.
    except DBAPIError as error:
        raise Unavailable(f"The database cannot be read: {_first_line(error.orig)}") from None
    except (ImportError, NoSuchModuleError) as error:
        fix = "Install it; PostgreSQL's is psycopg[binary]."
        raise Unavailable(f"The database's driver is missing ({error}). {fix}") from None


def _restrain(connection: Connection, timeout_s: float) -> None:
    connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    connection.exec_driver_sql(f"SET LOCAL statement_timeout = {max(1, int(timeout_s * 1000))}")
    # This query also fixes the transaction's mode. A superuser could read the server's files.
    connection.exec_driver_sql(
        "SELECT set_config('row_security', 'off', true), set_config('role', rolname, true)"
        " FROM pg_roles WHERE rolname = 'pg_read_all_data'"
        " AND current_setting('is_superuser')::bool"
    )


def _engine(source: Source, timeout_s: float) -> Engine:
    if source.url.startswith(SAMPLE):
        return _sqlite(source.path(), timeout_s, is_script=True)
    try:
        url: URL = make_url(variable(source.url_env) if source.url_env else source.url)
    except (ArgumentError, ValueError):
        raise Unavailable("Its URL is not one that SQLAlchemy can read.") from None
    if source.password_env:
        url = url.set(password=variable(source.password_env))
    if url.get_backend_name() == "sqlite":
        return _sqlite(Path((url.database or "").removeprefix("file:")), timeout_s)
    if url.get_backend_name() in ("postgresql", "postgres"):
        # Whatever driver the URL names: psycopg2 would run a second statement after a semicolon.
        options = {"connect_timeout": max(2, round(timeout_s))}
        url = url.set(drivername="postgresql+psycopg")
        return create_engine(url, poolclass=NullPool, connect_args=options)
    if not source.read_only_account:
        raise Unavailable(
            f"A {url.get_backend_name()} connection cannot be made read-only from here. "
            "Use an account that can only read, and set read_only_account."
        )
    return create_engine(url, poolclass=NullPool)


def _sqlite(path: Path, timeout_s: float, *, is_script: bool = False) -> Engine:
    if not path.is_file():
        raise Unavailable(f"There is no file {path.name}.")

    def connect() -> sqlite3.Connection:
        where = ":memory:" if is_script else f"{path.absolute().as_uri()}?mode=ro"
        connection = sqlite3.connect(where, uri=True, timeout=timeout_s)
        if is_script:
            connection.executescript(path.read_text(encoding="utf-8"))
        connection.execute("PRAGMA query_only = ON")
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        deadline = monotonic() + timeout_s
        connection.set_progress_handler(lambda: monotonic() > deadline, 1000)
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=NullPool)


def _first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0]

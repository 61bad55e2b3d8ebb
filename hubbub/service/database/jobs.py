"""The queue: every job, with what it has spent and the rows that it has made."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from hubbub.errors import BadInput
from hubbub.service.database.connection import Database
from hubbub.service.database.tables import jobs, results, spending

Status = Literal["queued", "running", "finished", "paused", "failed", "cancelled"]
Row = dict[str, Any]

# Rows are written in short transactions, so that a large batch holds up no caller.
_ROWS_AT_ONCE = 500


@dataclass(frozen=True)
class Job:
    """A row of `jobs`."""

    id: str
    kind: str
    request: dict[str, Any]
    settings: dict[str, Any]
    fingerprint: str
    idempotency_key: str | None = None
    setup: str | None = None
    version: int | None = None
    status: Status = "queued"
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
    started: datetime | None = None
    ended: datetime | None = None
    unsettled: bool = False
    crashes: int = 0
    result: dict[str, Any] | None = None


_COLUMNS = [jobs.c[it.name] for it in fields(Job)]


class Jobs:
    def __init__(self, database: Database, max_queued: int) -> None:
        self._database, self._max_queued = database, max_queued

    def get(self, job_id: str) -> Job:
        with self._database.reading() as connection:
            return _get(connection, job_id)

    def repeated(self, key: str | None, fingerprint: str) -> Job | None:
        """The job that a key has made before. Raises if a new job would find no room."""
        with self._database.reading() as connection:
            return self._repeated(connection, key, fingerprint)

    def add(self, job: Job) -> Job:
        """Returns the earlier job instead, if its key has been used."""
        with self._database.writing() as connection:
            if earlier := self._repeated(connection, job.idempotency_key, job.fingerprint):
                return earlier
            connection.execute(insert(jobs).values(vars(job)))
            return job

    def page(self, limit: int, before: str | None, **wanted: object) -> list[Job]:
        """The newest first. `wanted` has values of columns, of which None stands for any."""
        where = [jobs.c[name] == value for name, value in wanted.items() if value is not None]
        with self._database.reading() as connection:
            if before is not None:
                last = select(jobs.c.number).where(jobs.c.id == _get(connection, before).id)
                where.append(jobs.c.number < connection.scalar(last))
            query = select(*_COLUMNS).where(*where).order_by(jobs.c.number.desc()).limit(limit)
            return [Job(*row) for row in connection.execute(query)]

    def ids(self) -> set[str]:
        with self._database.reading() as connection:
            return set(connection.scalars(select(jobs.c.id)))

    def counts(self) -> dict[str, int]:
        with self._database.reading() as connection:
            found = connection.execute(select(jobs.c.status, func.count()).group_by(jobs.c.status))
            return dict.fromkeys(get_args(Status), 0) | {status: n for status, n in found}

    def unsettled(self) -> list[Job]:
        with self._database.reading() as connection:
            return _find(connection, jobs.c.unsettled)

    def ran_since(self, moment: datetime) -> list[str]:
        """The ids of those that have ended since then, or have begun and wait to go on."""
        waiting = (jobs.c.status == "queued") & jobs.c.started.is_not(None)
        with self._database.reading() as connection:
            return list(
                connection.scalars(select(jobs.c.id).where(waiting | (jobs.c.ended > moment)))
            )

    def start_next(self, but: Sequence[str]) -> Job | None:
        """Mark the oldest queued job as running. `but` must name every job that really is."""
        # One may have been marked already, just as the database went away.
        ready = jobs.c.status.in_(["queued", "running"]), jobs.c.id.not_in(but)
        with self._database.writing() as connection:
            oldest = select(jobs.c.id).where(*ready).order_by(jobs.c.number).limit(1)
            if (job_id := connection.scalar(oldest)) is None:
                return None
            started = func.coalesce(jobs.c.started, datetime.now(UTC))
            return _change(connection, job_id, status="running", unsettled=True, started=started)

    def cancel(self, job_id: str) -> Job:
        with self._database.writing() as connection:
            job = _get(connection, job_id)
            if job.status in ("finished", "failed"):
                raise conflict(job, "cancelled")
            ended = job.ended or datetime.now(UTC)
            return _change(connection, job_id, status="cancelled", ended=ended)

    def requeue(self, job_id: str, changes: Mapping[str, Any]) -> Job:
        """`changes` are to its request."""
        with self._database.writing() as connection:
            job = _get(connection, job_id)
            if job.status in ("queued", "running", "finished"):
                if changes:
                    raise conflict(job, "changed")
                return job
            self._check_room(connection)
            fresh = {"result": None, "ended": None, "crashes": 0}
            request = {**job.request, **changes}
            return _change(connection, job_id, status="queued", request=request, **fresh)

    def settle(self, job_id: str, status: Status, result: Row | None, crashes: int) -> None:
        """Note how its process ended. A job that was cancelled meanwhile stays so."""
        with self._database.writing() as connection:
            now = _get(connection, job_id).status
            changes: Row = {"unsettled": False, "crashes": crashes}
            if now == "running":
                changes["status"] = status
            if now == "cancelled" or (now == "running" and status != "queued"):
                changes |= {"result": result, "ended": datetime.now(UTC)}
            _change(connection, job_id, **changes)

    def spent(self, job_id: str | None = None) -> Counter[str]:
        """By month, for one job or for all. Calls that broke off count at their worst case."""
        usd = func.sum(spending.c.cost_usd + spending.c.unconfirmed_usd)
        query = select(spending.c.month, usd).group_by(spending.c.month)
        if job_id is not None:
            query = query.where(spending.c.job_id == job_id)
        with self._database.reading() as connection:
            return Counter({month: total for month, total in connection.execute(query)})

    def surcharges(self, month: str) -> dict[str, float]:
        query = select(spending.c.model, func.max(spending.c.surcharge_usd)).group_by("model")
        with self._database.reading() as connection:
            rows = connection.execute(query.where(spending.c.month == month))
            return {model: usd for model, usd in rows}

    def set_spending(self, job_id: str, rows: Sequence[Row]) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(spending).where(spending.c.job_id == job_id))
            if rows:
                connection.execute(insert(spending), [row | {"job_id": job_id} for row in rows])

    def set_rows(self, job_id: str, rows: Iterable[Row]) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(results).where(results.c.job_id == job_id))
        numbered = (row | {"job_id": job_id, "number": n} for n, row in enumerate(rows))
        while some := list(islice(numbered, _ROWS_AT_ONCE)):
            with self._database.writing() as connection:
                connection.execute(insert(results), some)

    def _repeated(self, connection: Connection, key: str | None, fingerprint: str) -> Job | None:
        for job in _find(connection, jobs.c.idempotency_key == key) if key else ():
            if job.fingerprint != fingerprint:
                message = f"This Idempotency-Key made job {job.id}, from another request."
                raise BadInput(message, "Use a new key for a new job.", "conflict")
            return job
        self._check_room(connection)
        return None

    def _check_room(self, connection: Connection) -> None:
        queued = connection.scalar(select(func.count()).where(jobs.c.status == "queued")) or 0
        if queued >= self._max_queued:
            message = f"The queue is full: its limit is {self._max_queued:,} jobs."
            raise BadInput(message, "Send it again when some have run.", "queue_full")


def conflict(job: Job, verb: str, fix: str = "Read its status first.") -> BadInput:
    return BadInput(f"Job {job.id} is {job.status}, and cannot be {verb}.", fix, "conflict")


def _find(connection: Connection, where: ColumnElement[bool]) -> list[Job]:
    return [Job(*row) for row in connection.execute(select(*_COLUMNS).where(where))]


def _get(connection: Connection, job_id: str) -> Job:
    if not job_id.isalnum() or not (found := _find(connection, jobs.c.id == job_id)):
        raise BadInput(f"There is no job {job_id!r:.80}.", "GET /jobs lists them.", "unknown_job")
    return found[0]


def _change(connection: Connection, job_id: str, **values: object) -> Job:
    change = update(jobs).where(jobs.c.id == job_id).values(values).returning(*_COLUMNS)
    return Job(*connection.execute(change).one())

"""Named job set-ups: their versions, which of them new jobs get, and how each has done."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, func, insert, select, update

from hubbub.errors import BadInput
from hubbub.service.database.connection import Database
from hubbub.service.database.tables import jobs, results, setup_versions, setups, spending

Row = dict[str, Any]


@dataclass(frozen=True)
class JobSetup:
    """A row of `setups`. The `trial` version gets `share` of new jobs, and `live` the rest."""

    name: str
    promoted: list[int]
    trial: int | None = None
    share: float = 0.0

    @property
    def live(self) -> int:
        return self.promoted[-1]

    def version_for(self, job_id: str) -> int:
        """Ids are random, so the versions get jobs of the same kinds."""
        draw = int.from_bytes(hashlib.sha256(job_id.encode()).digest()[:6]) / 2**48
        return self.trial if self.trial is not None and draw < self.share else self.live


@dataclass
class Record:
    """What the ended jobs of one version came to. The lists have a value for each result row."""

    jobs: int = 0
    failed_jobs: int = 0
    cost_usd: float | None = 0.0
    failed: list[float] = field(default_factory=list)
    flagged: list[float] = field(default_factory=list)
    accuracy: list[float] = field(default_factory=list)


class Setups:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[JobSetup]:
        with self._database.reading() as connection:
            return [JobSetup(*row) for row in connection.execute(select(setups).order_by("name"))]

    def get(self, name: str) -> JobSetup:
        with self._database.reading() as connection:
            return _get(connection, name)

    def versions(self, name: str) -> dict[int, Row]:
        """Each version's job."""
        with self._database.reading() as connection:
            return _versions(connection, name)

    def job_of(self, name: str, version: int) -> Row:
        with self._database.reading() as connection:
            return _job_of(connection, name, version)

    def add_version(self, name: str, job: Row, share: float) -> int:
        """The first is live at once, and a later one is on trial. A repeat adds nothing."""
        with self._database.writing() as connection:
            known = _versions(connection, name)
            if not known:
                connection.execute(insert(setups).values(vars(JobSetup(name, [1]))))
            elif known[1]["kind"] != job["kind"]:
                message = f"The set-up {name} is for jobs of the kind {known[1]['kind']}."
                raise BadInput(message, "Give this one another name.", "conflict")
            version = len(known) + (known.get(len(known)) != job)
            if version not in known:
                row = {"name": name, "version": version, "job": job, "created": datetime.now(UTC)}
                connection.execute(insert(setup_versions).values(row))
            if version != (setup := _get(connection, name)).live:
                _save(connection, replace(setup, trial=version, share=share))
            return version

    def try_out(self, name: str, version: int, share: float) -> None:
        with self._database.writing() as connection:
            setup, _ = _get(connection, name), _job_of(connection, name, version)
            if version == setup.live:
                raise BadInput(f"Version {version} is live already.", "Try another.", "conflict")
            _save(connection, replace(setup, trial=version, share=share))

    def promote(self, name: str, version: int | None) -> None:
        """Make a version live, by default the one on trial, and end the trial."""
        with self._database.writing() as connection:
            setup = _get(connection, name)
            if (version := version or setup.trial) is None:
                raise BadInput(f"{name} has no version on trial.", "Name one.", "conflict")
            _job_of(connection, name, version)
            _save(connection, JobSetup(name, setup.promoted + [version] * (version != setup.live)))

    def roll_back(self, name: str) -> None:
        """End the trial, or if there is none, undo the last promotion."""
        with self._database.writing() as connection:
            setup = _get(connection, name)
            promoted = setup.promoted if setup.trial is not None else setup.promoted[:-1]
            if not promoted:
                message = f"{name} has no trial to end, and no earlier version to go back to."
                raise BadInput(message, "Add a version instead.", "conflict")
            _save(connection, JobSetup(name, promoted))

    def records(self, name: str) -> dict[int, Record]:
        found: defaultdict[int, Record] = defaultdict(Record)
        ended = select(jobs.c.version).group_by(jobs.c.version)
        ended = ended.where(jobs.c.setup == name, jobs.c.status.in_(["finished", "failed"]))
        statuses = ended.add_columns(jobs.c.status, func.count()).group_by(jobs.c.status)
        sums = func.sum(spending.c.cost_usd), func.sum(spending.c.unpriced_calls)
        costs = ended.add_columns(*sums).join_from(jobs, spending)
        marks = results.c.failed, results.c.flagged, results.c.accuracy
        rows = ended.add_columns(*marks, func.count()).join_from(jobs, results).group_by(*marks)
        with self._database.reading() as connection:
            for version, status, count in connection.execute(statuses):
                found[version].jobs += count
                found[version].failed_jobs += count * (status == "failed")
            for version, usd, unpriced in connection.execute(costs):
                found[version].cost_usd = None if unpriced else usd
            for version, failed, flagged, accuracy, count in connection.execute(rows):
                found[version].failed += [failed] * count
                found[version].flagged += [flagged] * count
                found[version].accuracy += [] if accuracy is None else [accuracy] * count
        return found


def _get(connection: Connection, name: str) -> JobSetup:
    row = connection.execute(select(setups).where(setups.c.name == name)).first()
    if row is None:
        raise BadInput(f"There is no set-up {name}.", "GET /setups lists them.", "unknown_setup")
    return JobSetup(*row)


def _versions(connection: Connection, name: str) -> dict[int, Row]:
    query = select(setup_versions.c.version, setup_versions.c.job).order_by("version")
    return {n: job for n, job in connection.execute(query.where(setup_versions.c.name == name))}


def _job_of(connection: Connection, name: str, version: int) -> Row:
    if version not in (known := _versions(connection, name)):
        fix = f"It has versions 1 to {len(known)}."
        raise BadInput(f"{name} has no version {version}.", fix, "unknown_version")
    return known[version]


def _save(connection: Connection, setup: JobSetup) -> None:
    connection.execute(update(setups).where(setups.c.name == setup.name).values(vars(setup)))

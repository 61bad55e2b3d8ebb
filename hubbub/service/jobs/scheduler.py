"""Starts queued jobs, and copies what each has spent and made from its folder to the database."""

import asyncio
import fcntl
import os
import signal
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from sqlalchemy.exc import OperationalError, StatementError

import hubbub.log as log
from hubbub.errors import HubbubError
from hubbub.runtime.pacing.rates import Rates
from hubbub.runtime.session.session import GRACE_S
from hubbub.runtime.settings import configure
from hubbub.service.config import ServiceConfig
from hubbub.service.database.jobs import Job, Jobs, Row, Status, conflict
from hubbub.service.jobs import folders, work
from hubbub.service.jobs.line import ServerEnd
from hubbub.service.jobs.month import MonthlyBudget, this_month
from hubbub.service.jobs.processes import Child, Processes
from hubbub.service.jobs.shared_pace import SharedPace
from hubbub.service.jobs.shared_ray import SharedRay

T = TypeVar("T")

# A job whose process has died this often is given up.
MAX_CRASHES = 3
# How often the database is told what a running job has spent.
_REPORT_S = 10.0
_RETRY_S = 1.0
# How long a job has to record its calls in flight, before it is killed.
_STOP_S = 2 * GRACE_S


class Scheduler:
    def __init__(self, config: ServiceConfig, jobs: Jobs, processes: Processes) -> None:
        self._config, self._jobs, self._processes = config, jobs, processes
        self.budget = MonthlyBudget(config.monthly_budget_usd)
        self._settings = configure(config.options).settings
        self._ray = SharedRay()
        self.stopping = False
        self._running: dict[str, asyncio.Task[None]] = {}
        self._children: dict[str, Child] = {}
        self._kept: Counter[str] = Counter()
        """The jobs whose folders a request is changing, or waiting to."""
        self._editing, self._choosing = asyncio.Lock(), asyncio.Lock()
        self._wanted, self.recovered = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        """Returns after `stop`, when every job has stopped."""
        async with aclosing(self._ray), asyncio.TaskGroup() as tasks:
            if self._settings.engine == "ray" and self._settings.address is None:
                tasks.create_task(self._ray.lend())
            await self._recover()
            while not self.stopping:
                self._wanted.clear()
                async with self._choosing:
                    job = None
                    if len(self._running) < self._config.max_jobs:
                        busy = [*self._running, *self._kept]
                        job = await _patiently(self._jobs.start_next, busy)
                    if job is not None:
                        self._running[job.id] = tasks.create_task(self._run(job))
                if job is None:
                    await self._wanted.wait()

    def wake(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        """Running jobs record their calls in flight, and go back to the queue."""
        if not self.stopping:
            self.stopping = True
            self.wake()
            for child in self._children.values():
                _interrupt(child)

    async def cancel(self, job_id: str) -> Job:
        """Returns when the job has stopped."""
        async with self._choosing:
            was = await asyncio.to_thread(self._jobs.get, job_id)
            await asyncio.to_thread(self._jobs.cancel, job_id)
            if was.status == "running" and job_id in self._children and not self.stopping:
                _interrupt(self._children[job_id])
        if task := self._running.get(job_id):
            await asyncio.wait([task])
        return await asyncio.to_thread(self._jobs.get, job_id)

    @asynccontextmanager
    async def stopped(self, job_id: str, verb: str) -> AsyncIterator[Job]:
        """A job that has begun and is not running. It stays so, for the block to change it."""
        await self.recovered.wait()
        async with self._choosing:
            job = await asyncio.to_thread(self._jobs.get, job_id)
            if job.unsettled or not folders.has_run(self._config.jobs / job.id):
                raise conflict(job, verb, "It must have run, and have stopped.")
            self._kept[job.id] += 1
        try:
            async with self._editing:
                yield job
        finally:
            self._kept -= Counter([job.id])
            self.wake()

    async def _recover(self) -> None:
        """An earlier server's jobs stop when it does, but first record their calls in flight."""
        descriptor = os.open(self._config.jobs, os.O_RDONLY)
        try:
            await asyncio.to_thread(fcntl.flock, descriptor, fcntl.LOCK_EX)
        finally:
            os.close(descriptor)
        for job in await _patiently(self._jobs.unsettled):
            await self._copy_spending(job)
            await _patiently(self._jobs.settle, job.id, "queued", None, job.crashes)
            log.info("Found a job that was under way.", job=job.id, status=job.status)
        surcharges = await _patiently(self._jobs.surcharges, this_month())
        self.budget.begin(await _patiently(self._jobs.spent), surcharges)
        recent = await _patiently(self._jobs.ran_since, datetime.now(UTC) - timedelta(minutes=1))
        paths = [self._config.jobs / job_id for job_id in recent]
        rates = await asyncio.to_thread(Rates, folders.opened(paths), self._settings)
        self._turns = SharedPace(self._settings, rates)
        self.recovered.set()

    async def _run(self, job: Job) -> None:
        log.info("Starting a job.", job=job.id, kind=job.kind)
        before = await _patiently(self._jobs.spent, job.id)
        if before and not folders.has_run(self._config.jobs / job.id):
            fix = "Put it back and resume the job, or send a new one."
            result: Row | None = _failure("The job's folder is gone.", fix, "folder_gone")
        else:
            result = await self._perform(job)
        added = None
        if await self._copy_spending(job):
            added = await _patiently(self._jobs.spent, job.id)
            added.subtract(before)
        self.budget.close(job.id, added)
        status, result, crashes = self._verdict(job, result)
        if status != "queued":
            await self.copy_rows(job, result)
        await _patiently(self._jobs.settle, job.id, status, result, crashes)
        log.info("A job has stopped.", job=job.id, status=status)
        del self._running[job.id]
        self.wake()

    async def _perform(self, job: Job) -> Row | None:
        """The job's document, or None if its process ended without one."""
        order = work.Order(self._config, job.id, job.request, job.settings)
        line = ServerEnd(job.id, self.budget, self._turns, self._ray)
        try:
            started = self._processes.started(work.perform, order, heard=line, grace_s=_STOP_S)
            async with started as child:
                line.send = child.send
                async with self._choosing:  # It may have been cancelled while it was starting.
                    if (
                        self.stopping
                        or (await _patiently(self._jobs.get, job.id)).status != "running"
                    ):
                        _interrupt(child)
                    else:
                        self._children[job.id] = child
                while not child.ended.is_set():
                    try:
                        await asyncio.wait_for(child.ended.wait(), _REPORT_S)
                    except TimeoutError:
                        if line.result is not None:  # A thread of the scenario's keeps it alive.
                            child.kill()
                        await self._copy_spending(job)
        except (OSError, EOFError) as error:
            log.warning("Cannot start a job's process.", job=job.id, error=str(error))
            await asyncio.sleep(_RETRY_S)
        finally:
            self._children.pop(job.id, None)
            line.close()
        return line.result

    def _verdict(self, job: Job, result: Row | None) -> tuple[Status, Row | None, int]:
        """The job's new status, its result, and its count of crashes."""
        if result is not None:
            interrupted = (result["error"] or {}).get("code") == "interrupted"
            return "queued" if interrupted else result["status"], result, job.crashes
        crashes = job.crashes + (not self.stopping)
        if crashes < MAX_CRASHES:
            return "queued", None, crashes
        message = f"The job's process died {crashes} times."
        fix = "See the server's log: it may have run out of memory. Then resume the job."
        return "failed", _failure(message, fix, "crash_loop"), crashes

    async def _copy_spending(self, job: Job) -> bool:
        """Returns whether the folder could say. What a lost folder has spent is never forgotten."""
        folder = self._config.jobs / job.id
        if not folders.has_run(folder):
            return False
        try:
            rows = await asyncio.to_thread(folders.spending_in, folder)
        except (HubbubError, OSError) as error:
            log.warning("Cannot read a job's spending.", job=job.id, error=str(error))
            return False
        await _patiently(self._jobs.set_spending, job.id, rows)
        return True

    async def copy_rows(self, job: Job, result: Row | None) -> None:
        folder = self._config.jobs / job.id
        try:
            await _patiently(
                lambda: self._jobs.set_rows(job.id, folders.rows_in(folder, job.kind, result))
            )
        except (HubbubError, OSError, ValueError, LookupError, StatementError) as error:
            log.warning("Cannot read a job's results.", job=job.id, error=str(error))


def _interrupt(child: Child) -> None:
    child.signal(signal.SIGTERM)
    asyncio.get_running_loop().call_later(_STOP_S, child.kill)


def _failure(message: str, fix: str, code: str) -> Row:
    return {"status": "failed", "error": HubbubError(message, fix, code).to_dict()}


async def _patiently(function: Callable[..., T], *arguments: Any) -> T:
    """Wait for a database that is away."""
    while True:
        try:
            return await asyncio.to_thread(function, *arguments)
        except OperationalError as error:
            log.warning("The database does not answer.", error=str(error.orig))
            await asyncio.sleep(_RETRY_S)

"""Sending, reading and steering jobs."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request
from pydantic import BaseModel, Field

from hubbub.runtime.driver.tools import approve
from hubbub.service.database.jobs import Job, Status
from hubbub.service.http.bodies import described, job_sent, read_body
from hubbub.service.jobs.folders import has_run
from hubbub.service.parts import Service
from hubbub.service.requests import SETUP_NAME, Body, DocsJob, RunJob, SetupJob, SweepJob


class JobView(BaseModel):
    id: str
    status: Status
    result: dict[str, Any] | None = Field(
        description="What the job's command prints with --json, once it has stopped."
    )
    kind: str
    request: dict[str, Any]
    setup: str | None
    version: int | None
    created: datetime
    started: datetime | None
    ended: datetime | None


class JobPage(BaseModel):
    jobs: list[JobView]
    next: str | None = Field(description="Pass it as `before` for the next page.")


class Resumption(Body):
    budget_usd: float | None = Field(None, ge=0, description="A new cap for the job's whole life.")


class ApprovalRequest(Body):
    grant: list[str] = []
    deny: list[str] = []


def view_of(job: Job) -> JobView:
    shown = {name: getattr(job, name) for name in JobView.model_fields}
    for name, value in shown.items():
        if isinstance(value, datetime):  # SQLite keeps no zone, and PostgreSQL gives its own.
            shown[name] = value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return JobView(**shown)


def routes(service: Service) -> APIRouter:
    router, jobs, scheduler = (
        APIRouter(prefix="/jobs", tags=["jobs"]),
        service.jobs,
        service.scheduler,
    )

    @router.post("", openapi_extra=described(RunJob, SweepJob, DocsJob, SetupJob, form=True))
    async def submit(
        request: Request,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
    ) -> JobView:
        """Queue a job. A repeated `Idempotency-Key` gives the job that it made before."""
        async with job_sent(request) as (sent, uploads):
            job = await service.intake.accept(sent, uploads, idempotency_key)
        scheduler.wake()
        return view_of(job)

    @router.get("")
    def list_jobs(
        status: Status | None = None,
        setup: Annotated[str | None, Query(pattern=SETUP_NAME)] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        before: str | None = None,
    ) -> JobPage:
        """The newest first."""
        found = jobs.page(limit + 1, before, status=status, setup=setup)
        last = found[limit - 1].id if len(found) > limit else None
        return JobPage(jobs=list(map(view_of, found[:limit])), next=last)

    @router.get("/{job_id}")
    async def read_job(job_id: str) -> JobView:
        return view_of(await asyncio.to_thread(jobs.get, job_id))

    @router.post("/{job_id}/cancel")
    async def cancel(job_id: str) -> JobView:
        """Stop a job, once its calls in flight are recorded. It can be resumed."""
        return view_of(await scheduler.cancel(job_id))

    @router.post("/{job_id}/resume", openapi_extra=described(Resumption))
    async def resume(job_id: str, request: Request) -> JobView:
        """Queue a paused, failed or cancelled job again. No recorded call is paid for twice."""
        changes = (await read_body(request, Resumption)).model_dump(exclude_none=True)
        job = await asyncio.to_thread(jobs.requeue, job_id, changes)
        scheduler.wake()
        return view_of(job)

    @router.get("/{job_id}/approvals")
    def list_approvals(job_id: str) -> dict[str, list[dict[str, Any]]]:
        """The tool calls that wait for a person."""
        folder = service.config.jobs / jobs.get(job_id).id
        return {"pending": approve(folder) if has_run(folder) else []}

    @router.post("/{job_id}/approve", openapi_extra=described(ApprovalRequest))
    async def decide(job_id: str, request: Request) -> JobView:
        """Grant or deny tool calls by id. When none is left waiting, a paused job goes on."""
        decisions = await read_body(request, ApprovalRequest)
        async with scheduler.stopped(job_id, "approved") as job:
            folder = service.config.jobs / job.id
            pending = await asyncio.to_thread(approve, folder, **decisions.model_dump())
            if job.status == "paused" and not pending and (decisions.grant or decisions.deny):
                job = await asyncio.to_thread(jobs.requeue, job.id, {})
        return view_of(job)

    return router

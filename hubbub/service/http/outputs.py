"""What a job gives out: its events as a stream, and its tables."""

import asyncio
import json
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from time import monotonic
from typing import Annotated, Literal

from fastapi import APIRouter, Header
from fastapi.responses import FileResponse, StreamingResponse
from starlette.background import BackgroundTask

from hubbub.journal.eventlog import events_after
from hubbub.service.database.jobs import conflict
from hubbub.service.http.jobs import view_of
from hubbub.service.jobs import folders
from hubbub.service.parts import Service

_POLL_S = 0.2
# Proxies close a stream that says nothing for long.
_KEEP_ALIVE_S = 15.0
_EXPORT_S = 600
_MEDIA = {"csv": "text/csv", "jsonl": "application/x-ndjson"}


def routes(service: Service) -> APIRouter:
    router, jobs = APIRouter(prefix="/jobs/{job_id}", tags=["outputs"]), service.jobs

    def folder_of(job_id: str) -> Path:
        job = jobs.get(job_id)
        if not folders.has_run(folder := service.config.jobs / job.id):
            raise conflict(job, "read", "It has no tables until it has begun.")
        return folder

    @router.get("/events", response_class=StreamingResponse)
    def events(
        job_id: str, last_event_id: Annotated[int, Header(ge=0, lt=2**53)] = 0
    ) -> StreamingResponse:
        """Server-sent events, from the first or after `Last-Event-ID`, until the job has stopped.

        The last is named `end`, and holds the job.
        """
        stream = _events(service, jobs.get(job_id).id, last_event_id)
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        return StreamingResponse(stream, media_type="text/event-stream", headers=headers)

    @router.get("/tables")
    def list_tables(job_id: str) -> dict[str, dict[str, list[str]]]:
        """Each table, with its formats."""
        return {"tables": folders.tables_in(folder_of(job_id))}

    @router.get("/tables/{name}", response_class=FileResponse)
    async def read_table(
        job_id: str, name: str, format: Literal["csv", "jsonl"] = "csv"
    ) -> FileResponse:
        """One table. Its format may also be given as a suffix, as in `results.jsonl`."""
        stem, _, suffix = name.rpartition(".")
        name, kind = (stem, suffix) if suffix in _MEDIA and stem else (name, format)
        folder = await asyncio.to_thread(folder_of, job_id)
        scratch = Path(tempfile.mkdtemp(dir=service.config.scratch))
        try:
            path = await service.processes.call(
                folders.table_file, folder, name, kind, scratch, timeout_s=_EXPORT_S
            )
        except BaseException:
            shutil.rmtree(scratch)
            raise
        clear = BackgroundTask(shutil.rmtree, scratch)
        return FileResponse(path, media_type=_MEDIA[kind], filename=path.name, background=clear)

    return router


async def _events(service: Service, job_id: str, offset: int) -> AsyncIterator[str]:
    folder, spoke = service.config.jobs / job_id, monotonic()
    while not service.scheduler.stopping:
        # Read first, so that all that a job wrote before it stopped is sent.
        job = await asyncio.to_thread(service.jobs.get, job_id)
        while found := await asyncio.to_thread(events_after, folder, offset):
            offset, spoke = found[-1][0], monotonic()
            yield "".join(f"id: {at}\ndata: {json.dumps(event)}\n\n" for at, event in found)
        if job.status != "queued" and not job.unsettled:
            yield f"event: end\ndata: {json.dumps(view_of(job).model_dump(mode='json'))}\n\n"
            return
        if monotonic() - spoke > _KEEP_ALIVE_S:
            spoke = monotonic()
            yield ":\n\n"
        await asyncio.sleep(_POLL_S)

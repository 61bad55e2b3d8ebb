"""A person's values for a document batch."""

import tempfile
from pathlib import Path, PurePath
from typing import Any

from fastapi import APIRouter, Request
from pydantic import Field
from starlette.datastructures import UploadFile

from hubbub.documents.review.correcting import correct_documents
from hubbub.errors import BadInput
from hubbub.service.guards import check_upload_name
from hubbub.service.http.admission import is_form
from hubbub.service.http.bodies import described, read_body
from hubbub.service.parts import Service
from hubbub.service.requests import Body

_CORRECTING_S = 600


class CorrectionsRequest(Body):
    corrections: list[dict[str, Any]] = Field(
        description="Each has `file`, `field` and `value`, or `file` and a key for each field."
    )


def routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["jobs"])

    @router.post("/jobs/{job_id}/corrections", openapi_extra=described(CorrectionsRequest))
    async def correct(job_id: str, request: Request) -> dict[str, int]:
        """Set values, from JSON or from a sheet in the form part `file`. All are set, or none."""
        with tempfile.TemporaryDirectory(dir=service.config.scratch) as scratch:
            given = await _sent(request, Path(scratch))
            async with service.scheduler.stopped(job_id, "corrected") as job:
                if job.kind != "docs":
                    message = f"Job {job.id} is a {job.kind}, and has no values to correct."
                    raise BadInput(message, "Corrections are for documents.", "conflict")
                folder = service.config.jobs / job.id
                count = await service.processes.call(
                    correct_documents, folder, given, timeout_s=_CORRECTING_S
                )
                await service.scheduler.copy_rows(job, job.result)
        return {"corrected": count}

    return router


async def _sent(request: Request, scratch: Path) -> Path | list[dict[str, Any]]:
    if not is_form(request.headers):
        return (await read_body(request, CorrectionsRequest)).corrections
    async with request.form(max_files=1, max_fields=0) as form:
        if not isinstance(sheet := form.get("file"), UploadFile):
            raise BadInput("The form has no sheet.", "Send it as the part `file`.", "bad_request")
        check_upload_name(name := sheet.filename or "")
        path = scratch / f"sheet{PurePath(name).suffix}"
        path.write_bytes(await sheet.read())
    return path

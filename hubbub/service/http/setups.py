"""Named set-ups: adding a version, trying it, comparing it, and promoting it or rolling back."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request
from pydantic import Field

from hubbub.errors import BadInput
from hubbub.service.comparing import difference, summary
from hubbub.service.database.setups import JobSetup
from hubbub.service.http.bodies import described, job_sent, read_body
from hubbub.service.parts import Service
from hubbub.service.requests import SETUP_NAME, Body, DocsJob, RunJob, SweepJob

Name = Annotated[str, Path(pattern=SETUP_NAME)]


class TrialRequest(Body):
    version: int
    share: float = Field(ge=0, le=1, description="The share of new jobs that it gets.")


class Promotion(Body):
    version: int | None = Field(None, ge=1, description="By default the one on trial.")


def routes(service: Service) -> APIRouter:
    router, setups = APIRouter(prefix="/setups", tags=["set-ups"]), service.setups

    @router.get("")
    def list_setups() -> dict[str, list[dict[str, Any]]]:
        return {"setups": list(map(_brief, setups.all()))}

    @router.get("/{name}")
    def read_setup(name: Name) -> dict[str, Any]:
        """Each version with its figures, and in `difference` the trial's less the live one's."""
        setup, records = setups.get(name), setups.records(name)
        versions = [
            {"version": version, "job": job, **summary(records[version])}
            for version, job in setups.versions(name).items()
        ]
        change = setup.trial and difference(records[setup.trial], records[setup.live])
        return _brief(setup) | {"versions": versions, "difference": change}

    @router.post("/{name}/versions", openapi_extra=described(RunJob, SweepJob, DocsJob, form=True))
    async def add_version(
        name: Name, request: Request, share: Annotated[float, Query(ge=0, le=1)] = 0.0
    ) -> dict[str, Any]:
        """The first version is live at once. A later one is on trial, with `share` of jobs."""
        async with job_sent(request) as (job, uploads):
            if uploads:
                raise BadInput("A set-up has no files.", "Send them with each job.", "bad_upload")
        await service.intake.check(job)
        version = await asyncio.to_thread(setups.add_version, name, job, share)
        return await standing(name) | {"version": version}

    @router.post("/{name}/trial", openapi_extra=described(TrialRequest))
    async def try_out(name: Name, request: Request) -> dict[str, Any]:
        """Put a version on trial, or change its share."""
        trial = await read_body(request, TrialRequest)
        await asyncio.to_thread(setups.try_out, name, trial.version, trial.share)
        return await standing(name)

    @router.post("/{name}/promote", openapi_extra=described(Promotion))
    async def promote(name: Name, request: Request) -> dict[str, Any]:
        """Give all new jobs one version."""
        await asyncio.to_thread(setups.promote, name, (await read_body(request, Promotion)).version)
        return await standing(name)

    @router.post("/{name}/rollback")
    async def roll_back(name: Name) -> dict[str, Any]:
        """End the trial, or if there is none, undo the last promotion."""
        await asyncio.to_thread(setups.roll_back, name)
        return await standing(name)

    async def standing(name: str) -> dict[str, Any]:
        return _brief(await asyncio.to_thread(setups.get, name))

    return router


def _brief(setup: JobSetup) -> dict[str, Any]:
    return {"name": setup.name, "live": setup.live, "trial": setup.trial, "share": setup.share}

"""The viewer for a job. A browser sends no bearer token, so it is given a signed link."""

import hmac
from datetime import UTC, datetime
from functools import lru_cache
from time import time

from fastapi import APIRouter, Request, Response

from hubbub.errors import BadInput
from hubbub.service.database.jobs import conflict
from hubbub.service.http.admission import VIEWER_PREFIX
from hubbub.service.jobs.folders import has_run
from hubbub.service.parts import Service
from hubbub.viewer.api import Api, to_json
from hubbub.viewer.page import assets
from hubbub.viewer.server import HEADERS

LINK_S = 12 * 3600


def routes(service: Service, token: str) -> APIRouter:
    router = APIRouter(tags=["outputs"])
    api_of = lru_cache(8)(lambda job_id: Api(service.config.jobs / job_id))

    def signed(job_id: str, expires: str) -> str:
        mark = hmac.new(token.encode(), f"view {job_id} {expires}".encode(), "sha256").hexdigest()
        return f"{job_id}.{expires}.{mark}"

    @router.get("/jobs/{job_id}/view")
    def link_to_viewer(job_id: str, request: Request) -> dict[str, str | datetime]:
        """A link that shows this job, and no other, to whoever has it, for 12 hours."""
        job, expires = service.jobs.get(job_id), int(time() + LINK_S)
        if not has_run(service.config.jobs / job.id):
            raise conflict(job, "viewed", "There is nothing to see until it has begun.")
        url = f"{str(request.base_url).rstrip('/')}{VIEWER_PREFIX}{signed(job.id, str(expires))}/"
        return {"url": url, "expires": datetime.fromtimestamp(expires, UTC)}

    @router.get(VIEWER_PREFIX + "{link}/{path:path}", include_in_schema=False)
    def viewer(link: str, path: str, request: Request) -> Response:
        job_id, expires, *_ = (*link.split("."), "")
        genuine = hmac.compare_digest(link.encode(), signed(job_id, expires).encode())
        if not genuine or int(expires) < time():
            fix = "Get another from /jobs/ID/view."
            raise BadInput("This link is wrong, or has expired.", fix, "unauthorized")
        media, text = assets().get(path or "index.html") or (
            "application/json",
            to_json(api_of(job_id).get(f"/{path}", request.query_params)),
        )
        return Response(text, media_type=media, headers=HEADERS)

    return router

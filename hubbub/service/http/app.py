"""The web application: its routes, and one shape for every error."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CollectorRegistry
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import hubbub.log as log
from hubbub.errors import BadInput, HubbubError
from hubbub.service.http import corrections, jobs, monitoring, outputs, setups, viewing
from hubbub.service.http.admission import Admission, refusal
from hubbub.service.parts import Service
from hubbub.service.requests import invalid

_CODES = {404: "unknown_route", 405: "wrong_method"}
_EXPECTED = (HubbubError, RequestValidationError, HTTPException, ClientDisconnect)
_ERRORS: dict[int | str, Any] = {
    "4XX": {"description": "An object `error`, with a `code`, a `message` and a `fix`."}
}


def app_for(service: Service, token: str) -> FastAPI:
    # The pages that show OpenAPI would load their scripts from another site.
    app = FastAPI(
        title="Hubbub", version=version("hubbub"), docs_url=None, redoc_url=None, responses=_ERRORS
    )
    registry = CollectorRegistry()
    for module in (jobs, corrections, outputs, setups):
        app.include_router(module.routes(service))
    app.include_router(viewing.routes(service, token))
    app.include_router(monitoring.routes(service, registry))
    for kind in (*_EXPECTED, OperationalError, OSError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Admission, token=token, max_upload_bytes=service.config.max_upload_bytes)
    app.add_middleware(monitoring.Timing, registry=registry)
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    return app


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HubbubError):
        return refusal(error)
    if isinstance(error, RequestValidationError):
        return refusal(invalid(error, skip=1))
    if isinstance(error, HTTPException):
        code = _CODES.get(error.status_code, "bad_request")
        return refusal(BadInput(f"{error.detail.rstrip('.')}.", "See /openapi.json.", code))
    if isinstance(error, ClientDisconnect):
        return refusal(BadInput("The request broke off.", "Send it again.", "bad_request"))
    log.warning("A request failed.", error=str(getattr(error, "orig", error)))
    message = "The server cannot use its database or its disk."
    return refusal(HubbubError(message, "Try again. The cause is in its log.", "unavailable"))

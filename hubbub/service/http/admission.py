"""What every request passes first: the token, and the limit on its size."""

import hmac
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hubbub.errors import BadInput, HubbubError
from hubbub.service.config import MAX_BODY_BYTES

# A viewer's link is signed with the token, and is checked by its own route.
VIEWER_PREFIX = "/view/"

_STATUSES = {
    "unauthorized": 401,
    "forbidden_model": 403,
    "forbidden_parameter": 403,
    "forbidden_schema": 403,
    "unknown_job": 404,
    "unknown_route": 404,
    "unknown_setup": 404,
    "unknown_table": 404,
    "unknown_version": 404,
    "wrong_method": 405,
    "conflict": 409,
    "locked": 409,
    "too_large": 413,
    "queue_full": 429,
    "unavailable": 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}


def refusal(error: HubbubError) -> JSONResponse:
    status = _STATUSES.get(error.code, 400 if isinstance(error, BadInput) else 500)
    return JSONResponse({"error": error.to_dict()}, status, _HEADERS.get(status))


def is_form(headers: Headers) -> bool:
    return headers.get("content-type", "").lower().startswith("multipart/form-data")


class Admission:
    """It refuses before the body is read, or for a body of no stated length, as it passes."""

    def __init__(self, app: ASGIApp, token: str, max_upload_bytes: int) -> None:
        self._app, self._token, self._max_upload_bytes = app, token.encode(), max_upload_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        has_files = is_form(headers) and scope["path"] == "/jobs"
        limit, size = self._max_upload_bytes if has_files else MAX_BODY_BYTES, 0
        too_large = BadInput(
            f"The request is larger than the limit of {limit:,} bytes.",
            "Send the files as several jobs." if has_files else "Send less at a time.",
            "too_large",
        )

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > limit:
                raise too_large
            return message

        if not self._admits(scope, headers):
            fix = "Send the header Authorization: Bearer TOKEN."
            answer: Any = refusal(BadInput("The token is missing or wrong.", fix, "unauthorized"))
        elif int(headers.get("content-length", 0)) > limit:
            answer = refusal(too_large)
        else:
            answer = self._app
        await answer(scope, counted, send)

    def _admits(self, scope: Scope, headers: Headers) -> bool:
        if scope["path"] == "/health" or scope["path"].startswith(VIEWER_PREFIX):
            return True
        scheme, _, token = headers.get("authorization", "").partition(" ")
        same = hmac.compare_digest(token.strip().encode("latin-1"), self._token)
        return same and scheme.lower() == "bearer"

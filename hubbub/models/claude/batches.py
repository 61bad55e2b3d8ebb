"""Anthropic's Message Batches: many exchanges at half the price, within a day."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from urllib.parse import quote

import anthropic
import httpx2

from hubbub.models import wire
from hubbub.models.access import Access, Endpoint
from hubbub.models.claude.messages_api import to_body
from hubbub.models.claude.messages_format import MALFORMED, Json, to_reply
from hubbub.models.protocol import BackendError, Reply, Request, Tokens

MAX_ITEMS = 100_000
MAX_BYTES = 256_000_000

_PATH = "/v1/messages/batches"
# Covers a slow upload, and a clock that differs from the server's.
_NEAR_S = 3600


class Batches:
    """No method retries. All raise `BackendError`."""

    def __init__(self, access: Access, *, timeout_s: float = 600) -> None:
        self._endpoint = Endpoint(access, "ANTHROPIC")
        self._client = anthropic.AsyncAnthropic(
            api_key=self._endpoint.key,
            base_url=self._endpoint.url,
            max_retries=0,
            timeout=httpx2.Timeout(timeout_s, connect=wire.CONNECT_TIMEOUT_S),
            open_telemetry=False,
            # A redirect would carry the key to another host.
            http_client=anthropic.DefaultAioHttpClient(follow_redirects=False),
        )

    async def submit(self, items: Mapping[str, tuple[str, Request]]) -> str:
        """Send requests, each under an id and with its model's spec, and return the batch's id.

        An id has up to 64 letters, digits, `_` and `-`.
        """
        self._endpoint.check()
        requests = [
            {"custom_id": name, "params": to_body(_model(spec), request)}
            for name, (spec, request) in items.items()
        ]
        content = wire.encode({"requests": requests})
        if not 0 < len(items) <= MAX_ITEMS or len(content) > MAX_BYTES:
            message = (
                f"A batch holds 1 to {MAX_ITEMS:,} requests and at most {MAX_BYTES:,} bytes; "
                f"this one has {len(items):,} and {len(content):,}."
            )
            raise BackendError("bad_request", message, tokens=Tokens())
        with _sorted_failures(self._endpoint):
            response = await self._client.post(_PATH, cast_to=httpx2.Response, content=content)
            return str(wire.decode(response.content)["id"])

    async def made_near(self, moment: float, size: int) -> list[str]:
        """The batches of this size from about this time. A list shows no more of them."""
        self._endpoint.check()
        found: list[str] = []
        query = ""
        with _sorted_failures(self._endpoint):
            while True:
                try:
                    path = f"{_PATH}?limit=1000{query}"
                    response = await self._client.get(path, cast_to=httpx2.Response)
                except anthropic.APIStatusError as error:
                    if error.status_code in (403, 404, 405, 501):  # A proxy that shows no list.
                        return []
                    raise
                page = wire.decode(response.content)
                for batch in page["data"]:  # The newest come first.
                    later_s = datetime.fromisoformat(batch["created_at"]).timestamp() - moment
                    if later_s < -_NEAR_S:
                        return found
                    if later_s < _NEAR_S and sum(batch["request_counts"].values()) == size:
                        found.append(batch["id"])
                if not page["has_more"]:
                    return found
                query = f"&after_id={quote(page['data'][-1]['id'], safe='')}"

    async def collect(self, batch_id: str) -> dict[str, Reply | BackendError] | None:
        """Return each id's reply or failure, or None while the batch is being worked on."""
        self._endpoint.check()
        path = f"{_PATH}/{quote(batch_id, safe='')}"
        with _sorted_failures(self._endpoint):
            try:
                status = await self._client.get(path, cast_to=httpx2.Response)
            except anthropic.NotFoundError:
                message = f"The API does not know batch {batch_id}. Use the key that sent it."
                raise BackendError("bad_request", message) from None
            if wire.decode(status.content)["processing_status"] != "ended":
                return None
            # Not `results_url`: the key goes to the configured host alone.
            response = await self._client.get(f"{path}/results", cast_to=httpx2.Response)
            items = map(wire.decode, filter(bytes.strip, response.content.splitlines()))
            return {item["custom_id"]: self._read(item) for item in items}

    def _read(self, item: Json) -> Reply | BackendError:
        try:
            result = item["result"]
            if result["type"] == "succeeded":
                return to_reply(result["message"])
            if result["type"] == "errored":
                detail = result["error"].get("error", result["error"])
                status = 400 if detail.get("type") == "invalid_request_error" else 500
                error = wire.status_error(self._endpoint, status, {}, detail)
                # The status only sorts the error: a batch's results have none.
                message = error.message.replace(f"answered {status}", "failed it in a batch", 1)
                return BackendError(error.fault, message, tokens=Tokens())
            message = f"The batch ended before this request was served ({result['type']})."
            return BackendError("timeout", message, tokens=Tokens())
        except MALFORMED:
            return wire.foreign_reply(self._endpoint)

    async def aclose(self) -> None:
        await self._client.close()


@contextmanager
def _sorted_failures(endpoint: Endpoint) -> Iterator[None]:
    """Turn the SDK's errors into `BackendError`, without the originals, which hold the key."""
    try:
        yield
    except anthropic.APIStatusError as error:
        headers = error.response.headers
        raise wire.status_error(endpoint, error.status_code, headers, error.body) from None
    except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
        raise wire.transport_error(endpoint, error) from None
    except (anthropic.APIError, *MALFORMED):
        raise wire.foreign_reply(endpoint) from None


def _model(spec: str) -> str:
    if not spec.startswith(("anthropic:", "claude-")):
        message = f"Message Batches cannot serve {spec}. Use an anthropic:NAME model."
        raise BackendError("unsupported", message, tokens=Tokens())
    return spec.removeprefix("anthropic:").removesuffix("[1m]")

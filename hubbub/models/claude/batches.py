"""Anthropic's Message Batches: many exchanges at half the price, within a day."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from urllib.parse import quote

from hubbub.models import wire
from hubbub.models.access import Access
from hubbub.models.claude.messages_api import headers_for, to_body
from hubbub.models.claude.messages_format import to_reply, with_usage
from hubbub.models.protocol import BackendError, Reply, Request, Tokens
from hubbub.models.servers.http import Http
from hubbub.models.spec import Model, model_of
from hubbub.models.wire import MALFORMED, Json

MAX_ITEMS = 100_000
MAX_BYTES = 256_000_000

_PATH = "/v1/messages/batches"
# Covers a slow upload, and a clock that differs from the server's.
_NEAR_S = 3600


class Batches:
    """No method retries. All raise `BackendError`."""

    def __init__(self, access: Access, *, timeout_s: float = 600) -> None:
        self._endpoint = access.endpoint(Model("anthropic:any"))
        self._http = Http(self._endpoint, timeout_s)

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
        has_temperature = any(it.temperature is not None for _, it in items.values())
        headers = headers_for(self._endpoint, has_temperature=has_temperature)
        with self._reading():
            async with self._http.open(self._endpoint.url + _PATH, headers, content) as response:
                return str(wire.decode(await response.read())["id"])

    async def made_near(self, moment: float, size: int) -> list[str]:
        """The batches of this size from about this time. A list shows no more of them."""
        self._endpoint.check()
        found: list[str] = []
        query = ""
        with self._reading():
            while True:
                # A proxy may show no list.
                listed = await self._get(f"{_PATH}?limit=1000{query}", (403, 404, 405, 501))
                if listed is None:
                    return []
                page = wire.decode(listed)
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
        with self._reading():
            if (status := await self._get(path, (404,))) is None:
                message = f"The API does not know batch {batch_id}. Use the key that sent it."
                raise BackendError("bad_request", message)
            if wire.decode(status)["processing_status"] != "ended":
                return None
            # Not `results_url`: the key goes to the configured host alone.
            results = await self._get(f"{path}/results") or b""
            items = map(wire.decode, filter(bytes.strip, results.splitlines()))
            return {item["custom_id"]: self._read(item) for item in items}

    def _read(self, item: Json) -> Reply | BackendError:
        try:
            result = item["result"]
            if result["type"] == "succeeded":
                # The caller knows the request, and so the worst case of a miscount.
                return to_reply(with_usage(result["message"], Tokens()))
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
        await self._http.aclose()

    async def _get(self, path: str, absent: tuple[int, ...] = ()) -> bytes | None:
        """None if the status is one of `absent`."""
        endpoint = self._endpoint
        url, headers = endpoint.url + path, headers_for(endpoint)
        async with self._http.open(url, headers, None, checked=False) as response:
            data = await response.read()
        if response.status in absent:
            return None
        if response.status >= 300:
            raise wire.status_error(endpoint, response.status, response.headers, data)
        return data

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except MALFORMED:
            raise wire.foreign_reply(self._endpoint) from None


def _model(spec: str) -> str:
    if not (model := model_of(spec)).is_claude:
        message = f"Message Batches cannot serve {spec}. Use an anthropic:NAME model."
        raise BackendError("unsupported", message, tokens=Tokens())
    return model.served_as

"""A loopback stand-in for the Messages API, Message Batches, chat completions and other providers.

    with ModelServer(answer=lambda seen: {"tons": 3}) as server:
        run(..., model="anthropic:claude-haiku-5-5", base_url=server.url)
    assert server.requests[0].prompt == "..."

`answer(seen)`, sync or async, gets a `Seen` and returns one of:

    "text"                       sent as text, even if a schema was asked for
    {"a": 1}                     a structured answer, in the form that the client asked for
    Call(name, arguments), or a list of them
    Status(429, retry_after_s=2), TOO_LONG, NO_CREDIT, BAD_KEY, NO_SUCH_MODEL
    DROP, STALL, OVERLOAD, GARBAGE, REFUSAL, CUT_OFF
    Raw(body)                    sent as it is, with status 200
    None                         the default: schema-valid noise, a pure function of the request

A list in place of the function is played in order, and then the default takes over.
"""

import asyncio
import inspect
import json
import socket
import threading
from datetime import UTC, datetime
from typing import NamedTuple

from aiohttp import web
from support.model_wire import (
    BAD_KEY,
    CUT_OFF,
    DROP,
    GARBAGE,
    NO_CREDIT,
    NO_SUCH_MODEL,
    OVERLOAD,
    REFUSAL,
    STALL,
    TOO_LONG,
    Call,
    Seen,
    Status,
    chat_completion,
    complaint,
    default_answer,
    error_body,
    events,
    message,
    see,
    speak,
)
from support.provider_wire import APIS, api_at

from hubbub.models.access import Access

__all__ = [
    "BAD_KEY",
    "CUT_OFF",
    "DROP",
    "GARBAGE",
    "NO_CREDIT",
    "NO_SUCH_MODEL",
    "OVERLOAD",
    "REFUSAL",
    "STALL",
    "TOO_LONG",
    "Call",
    "ModelServer",
    "Raw",
    "Seen",
    "Status",
    "access_to",
    "default_answer",
]


class Raw(NamedTuple):
    body: dict


def access_to(url, keys=None):
    """For a backend that a test opens by itself."""
    return Access(None, {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": url} | (keys or {}))


class ModelServer:
    """Keeps `requests`, `in_flight`, `peak_in_flight`, `input_tokens` and `output_tokens`.

    A batch's items are in `requests` too, and `batches` maps its id to its results. A batch ends
    after `batch_polls` look-ups, and not while `hold_batches` is true. `after_submit(id)`, if
    set, runs once a batch is taken, and may return a `Status` or `DROP` in place of its id.
    """

    def __init__(self, answer=None, latency_s=0, *, batch_polls=0):
        self.answer, self.latency_s = answer, latency_s
        self.batch_polls, self.hold_batches = batch_polls, False
        self.requests = []
        self.batches = {}
        self.in_flight = self.peak_in_flight = self.input_tokens = self.output_tokens = 0
        self.after_submit = None
        self._polls, self._created = {}, {}
        self._arrived = threading.Condition()

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._stop = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._errors = []
        self._thread = threading.Thread(target=self._run, args=(listener,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, kind, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        if self._errors and kind is None:
            raise self._errors[0]

    def wait_for_requests(self, count, timeout_s=60):
        with self._arrived:
            arrived = self._arrived.wait_for(lambda: len(self.requests) >= count, timeout_s)
        assert arrived, f"only {len(self.requests)} of {count} requests came"

    def _run(self, listener):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener):
        app = web.Application(client_max_size=256 << 20)
        app.router.add_post("/v1/messages", self._exchange)
        for ending in ("chat/completions", "responses", "generateContent", "converse"):
            app.router.add_post(f"/{{start:.*}}{ending}", self._exchange)
        app.router.add_post("/v1/messages/batches", self._submit)
        app.router.add_get("/v1/messages/batches", self._list)
        app.router.add_get("/v1/messages/batches/{id}", self._poll)
        app.router.add_get("/v1/messages/batches/{id}/results", self._results)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await runner.setup()
        await web.SockSite(runner, listener, backlog=4096).start()
        await self._stop.wait()
        await runner.cleanup()

    async def _decide(self, seen):
        with self._arrived:
            self.requests.append(seen)
            self._arrived.notify_all()
        if problem := complaint(seen):
            return Status(400, message=problem)
        try:
            if isinstance(self.answer, list):
                answer = self.answer.pop(0) if self.answer else None
            else:
                answer = self.answer(seen) if self.answer else None
            if inspect.isawaitable(answer):
                answer = await answer
            return default_answer(seen) if answer is None else answer
        except Exception as error:  # Raised again when the server stops
            self._errors.append(error)
            return Status(400, message=f"The test's answer function raised {error!r}")

    def _bill(self, seen, answer):
        spoken = speak(seen, answer)
        self.input_tokens += seen.input_tokens
        self.output_tokens += seen.output_tokens
        return spoken

    async def _exchange(self, http):
        headers = {k.lower(): v for k, v in http.headers.items()}
        seen = see(api_at(http.path), await http.json(), headers, http.path)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            answer = await self._decide(seen)
            await asyncio.sleep(self.latency_s)
            return await self._respond(http, seen, answer)
        finally:
            self.in_flight -= 1

    async def _respond(self, http, seen, answer):
        streaming = seen.body.get("stream")
        if answer is OVERLOAD and not streaming:
            answer = Status(529 if seen.api == "anthropic" else 503)
        if isinstance(answer, Status):
            status, body = error_body(seen.api, answer)
            wait = answer.retry_after_s
            headers = {} if wait is None else {"retry-after": str(wait)}
            return web.json_response(body, status=status, headers=headers)
        if isinstance(answer, Raw):
            return web.json_response(answer.body)
        if answer is GARBAGE:
            return web.Response(text="<html>Welcome</html>", content_type="text/html")
        broken = answer in (DROP, STALL, OVERLOAD)
        spoken = self._bill(seen, "Well" if broken else answer)
        usual = message if seen.api == "anthropic" else chat_completion
        body = (APIS[seen.api].reply if seen.api in APIS else usual)(seen, spoken)
        kind = "text/event-stream" if streaming else "application/json"
        parts = events(body) if streaming else [json.dumps(body)]
        if not broken:
            return web.Response(text="".join(parts), content_type=kind)
        response = web.StreamResponse(headers={"content-type": kind})
        await response.prepare(http)
        await response.write(("".join(parts[:3]) if streaming else parts[0][:20]).encode())
        if answer is STALL:
            await self._stop.wait()
        elif answer is DROP:
            http.transport.close()
        else:
            error = json.dumps(error_body(seen.api, Status(529))[1])
            await response.write(f"event: error\ndata: {error}\n\n".encode())
        return response

    async def _submit(self, http):
        items = (await http.json())["requests"]
        for item in items:
            name = item["custom_id"]
            plain = name.isascii() and name.replace("-", "a").replace("_", "a").isalnum()
            if not plain or len(name) > 64:
                problem = Status(400, message="custom_id: should match ^[a-zA-Z0-9_-]{1,64}$")
                return web.json_response(error_body("anthropic", problem)[1], status=400)
        batch = f"msgbatch_{len(self.batches)}"
        results = self.batches[batch] = []
        self._created[batch] = datetime.now(UTC).isoformat()
        headers = {k.lower(): v for k, v in http.headers.items()}
        for item in items:
            seen = see("anthropic", item["params"], headers)
            seen.batch = batch
            answer = await self._decide(seen)
            if isinstance(answer, Status) or answer is OVERLOAD:
                status = Status(529) if answer is OVERLOAD else answer
                result = {"type": "errored", "error": error_body("anthropic", status)[1]}
            elif answer in (DROP, STALL, GARBAGE):
                result = {"type": "expired"}
            else:
                result = {"type": "succeeded", "message": message(seen, self._bill(seen, answer))}
            # The real service promises no order.
            results.insert(0, {"custom_id": item["custom_id"], "result": result})
        fault = self.after_submit and self.after_submit(batch)
        if isinstance(fault, Status):
            return web.json_response(error_body("anthropic", fault)[1], status=fault.status)
        if fault is DROP:
            http.transport.close()
        return web.json_response(self._describe(batch, ended=False))

    async def _list(self, http):
        """The newest first, one to a page."""
        left = list(self.batches)
        left = left[: left.index(http.query["after_id"])] if "after_id" in http.query else left
        page = [self._describe(batch, ended=False) for batch in left[-1:]]
        return web.json_response({"data": page, "has_more": len(left) > 1})

    def _describe(self, batch, ended):
        return {
            "id": batch,
            "type": "message_batch",
            "created_at": self._created[batch],
            "request_counts": {"succeeded" if ended else "processing": len(self.batches[batch])},
            "processing_status": "ended" if ended else "in_progress",
            "results_url": f"{self.url}/v1/messages/batches/{batch}/results" if ended else None,
        }

    async def _poll(self, http):
        batch = http.match_info["id"]
        if batch not in self.batches:
            missing = Status(404, message=f"No batch {batch}")
            return web.json_response(error_body("anthropic", missing)[1], status=404)
        self._polls[batch] = self._polls.get(batch, 0) + 1
        ended = self._polls[batch] > self.batch_polls and not self.hold_batches
        return web.json_response(self._describe(batch, ended))

    async def _results(self, http):
        lines = (json.dumps(line) + "\n" for line in self.batches[http.match_info["id"]])
        return web.Response(text="".join(lines), content_type="application/x-jsonl")

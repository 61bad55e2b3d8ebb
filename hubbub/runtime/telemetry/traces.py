"""Sends spans over OTLP/HTTP, with the GenAI conventions. No prompt or reply is ever sent.

Hosts' spans reach the driver as events, each named by its path, so no context crosses Ray. One
command is one trace. A thread does the sending, and spans that cannot be sent are counted.
"""

import hashlib
import json
import logging
import secrets
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http import trace_exporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from hubbub.errors import BadInput
from hubbub.journal.events import Event, span_id
from hubbub.journal.manifest import Manifest

TIMEOUT_S = 3
MAX_QUEUED = 50_000
_CLOSING_S = 10
_BATCH = 512
_EVERY_S = 1.0
_THREAD = "hubbub-traces"
_LEVELS = ("run", "episode", "tick", "turn", "user")
_OURS = ("episode", "tick", "agent", "purpose", "source", "attempts", "cost_usd", "effect")

# The exporter logs every retry. One warning of our own says more.
logging.getLogger(trace_exporter.__name__).addFilter(lambda record: record.threadName != _THREAD)


class Traces:
    """A listener. It only queues, so no endpoint can hold a run up."""

    def __init__(self, endpoint: str, manifest: Manifest, warn: Callable[..., None]) -> None:
        url, self._host = _traces_url(endpoint)
        try:
            self._exporter = trace_exporter.OTLPSpanExporter(url, timeout=TIMEOUT_S)
        except (ValueError, RuntimeError, OSError) as error:
            fix = "Check the OTEL_EXPORTER_OTLP_* variables."
            raise BadInput(f"Traces cannot be sent: {error}", fix, "bad_setting") from None
        self._warn, self._scenario = warn, manifest.scenario
        about = {"service.name": "hubbub", "hubbub.run.id": manifest.id}
        about["hubbub.scenario"] = manifest.scenario
        self._resource = Resource(about).merge(OTELResourceDetector().detect())
        self._scope = InstrumentationScope("hubbub", manifest.versions.get("hubbub"))
        self._trace_id = secrets.randbits(128) | 1
        self._queue: deque[Event] = deque()
        self._seen: OrderedDict[str, None] = OrderedDict()
        self._awaited: dict[str, Event] = {}
        """A stand-in for each parent that has not come yet."""
        self._queued = self._sent = 0
        self._has_failed = self._has_warned = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, name=_THREAD, daemon=True)
        self._thread.start()

    def __call__(self, event: Event) -> None:
        if event["type"] == "trace_span":
            self._take(event)
        elif self._has_failed and not self._has_warned and event["type"] == "progress":
            self._has_warned = True
            self._warn(f"{self._host} is not taking traces. The run goes on.")

    def close(self) -> None:
        """A pause ends no turn, tick or episode, so their stand-ins keep the tree whole."""
        for kind in reversed(_LEVELS):
            for span in [it for it in self._awaited.values() if it["kind"] == kind]:
                self._take(span)
        self._closing.set()
        if self._sent or not self._has_failed:
            self._thread.join(_CLOSING_S)
        if lost := self._queued - self._sent:
            self._warn(f"{lost:,} of {self._queued:,} spans did not reach {self._host}.")

    def _take(self, span: Event) -> None:
        # A tick that is run again after a lost actor tells of its turns again.
        if span["id"] in self._seen:
            return
        self._awaited.pop(span["id"], None)
        self._seen[span["id"]] = None
        if len(self._seen) > MAX_QUEUED:
            self._seen.popitem(last=False)
        self._queued += 1
        if len(self._queue) < MAX_QUEUED:
            self._queue.append(span)
        if (parent := span["parent"]) is not None and parent not in self._seen:
            stand_in = self._awaited.get(parent) or self._stand_in(span)
            end = max(_end(stand_in), _end(span))
            stand_in["start"] = min(stand_in["start"], span["start"])
            stand_in["seconds"] = end - stand_in["start"]
            self._awaited[parent] = stand_in

    def _stand_in(self, child: Event) -> Event:
        place: Event = {name: child[name] for name in ("episode", "tick", "agent") if name in child}
        path = list(place.values())
        above = [span_id(*path[:depth]) for depth in range(len(path) + 1)]
        depth = above.index(child["parent"]) if child["parent"] in above else len(above)
        kind = _LEVELS[depth]
        names = {"run": self._scenario, "turn": place.get("agent"), "user": "span"}
        return dict(list(place.items())[:depth]) | {
            "kind": kind,
            "name": names[kind] if kind in names else f"{kind} {place[kind]}",
            "id": child["parent"],
            "parent": above[depth - 1] if depth else None,
            "start": child["start"],
            "seconds": child["seconds"],
            "status": "inferred",
        }

    def _keep_sending(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_EVERY_S)
            while self._queue and not (closing and self._has_failed and not self._sent):
                batch = [self._queue.popleft() for _ in range(min(_BATCH, len(self._queue)))]
                try:
                    result = self._exporter.export(list(map(self._readable, batch)))
                except Exception:  # Whatever the cause, the spans are counted as lost.
                    result = SpanExportResult.FAILURE
                if result is not SpanExportResult.SUCCESS:
                    self._has_failed = True
                    break
                self._sent += len(batch)
        self._exporter.shutdown()  # type: ignore[no-untyped-call]

    def _readable(self, span: Event) -> ReadableSpan:
        name, attributes = _described(span)
        return ReadableSpan(
            name,
            self._context(span["id"]),
            span["parent"] and self._context(span["parent"]),
            self._resource,
            attributes,
            kind=SpanKind.CLIENT if span["kind"] == "model" else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR if span["status"] == "error" else StatusCode.UNSET),
            start_time=int(span["start"] * 1e9),
            end_time=int(_end(span) * 1e9),
            instrumentation_scope=self._scope,
        )

    def _context(self, path: str) -> SpanContext:
        digest = hashlib.blake2b(path.encode(), digest_size=8, key=self._trace_id.to_bytes(16))
        sampled = TraceFlags(TraceFlags.SAMPLED)
        return SpanContext(self._trace_id, int.from_bytes(digest.digest()) | 1, False, sampled)


def _described(span: Event) -> tuple[str, dict[str, Any]]:
    kind, name = span["kind"], span["name"]
    attributes = {"hubbub.kind": kind, "hubbub.span": span["id"]}
    attributes |= {f"hubbub.{field}": span[field] for field in _OURS if span.get(field) is not None}
    if span["status"] == "inferred":
        attributes["hubbub.inferred"] = True
    elif span["status"] == "error":
        attributes["error.type"] = span.get("stop") or span.get("fault") or "_OTHER"
    if kind == "model":
        provider, _, model = name.partition(":")
        if not model:
            provider, model = "anthropic" if name.startswith("claude-") else name, name
        attributes |= {"gen_ai.provider.name": provider, "gen_ai.request.model": model}
        if span["status"] == "ok":
            attributes["gen_ai.response.finish_reasons"] = [span["stop"]]
        if span["status"] == "ok" and span["source"] == "live":
            attributes |= {
                "gen_ai.usage.input_tokens": span["input_tokens"],
                "gen_ai.usage.output_tokens": span["output_tokens"],
                "gen_ai.usage.cache_read.input_tokens": span["cache_read_tokens"],
            }
        operation, name = "chat", model
    elif kind == "tool":
        attributes |= {"gen_ai.tool.name": name, "gen_ai.tool.type": "function"}
        operation = "execute_tool"
    elif kind == "turn":
        operation = "invoke_agent"
    else:
        own = {key: _attribute(value) for key, value in span.get("attributes", {}).items()}
        return name, own | attributes
    attributes |= {"gen_ai.operation.name": operation, "gen_ai.agent.name": span["agent"]}
    return f"{operation} {name}", attributes


def _attribute(value: object) -> object:
    fits = isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**63)
    return value if fits else json.dumps(value, ensure_ascii=False)


def _end(span: Event) -> float:
    return float(span["start"] + span["seconds"])


def _traces_url(endpoint: str) -> tuple[str, str]:
    """The address to post to, and its host, which unlike the whole can hold no secret."""
    try:
        url = urlsplit(endpoint.strip())
        valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise BadInput(
            "The OTLP endpoint is not an http or https address.",
            "Give a collector's OTLP/HTTP address, such as http://localhost:4318.",
            "bad_setting",
        )
    path = url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    return url._replace(path=path).geturl(), url.netloc.rpartition("@")[2]

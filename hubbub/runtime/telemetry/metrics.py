"""Serves Prometheus metrics and `/health` on loopback while a command runs."""

import json
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from time import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.exposition import choose_encoder

from hubbub.errors import BadInput
from hubbub.journal.events import Event
from hubbub.runtime.telemetry.alerts import is_answer, is_failed_attempt

_HOST = "127.0.0.1"
_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
# A gauge's name and help, by the field of the progress event that sets it.
_GAUGES = {
    "ticks": ("ticks", "Ticks done, in the episode last heard of."),
    "agents": ("agents", "Agents in the episode last heard of."),
    "failures": ("step_failures", "Failed steps, in the episode last heard of."),
    "in_flight": ("calls_in_flight", "Model and tool calls under way."),
    "waiting_count": ("calls_waiting", "Calls that agents are waiting on, under way or queued."),
    "replayed": ("calls_replayed", "Model calls answered from the record by this command."),
    "cost_usd": ("spent_usd", "What the folder has cost over its whole life."),
    "episodes_done": ("episodes_done", "A batch's episodes that have ended."),
    "episodes_failed": ("episodes_failed", "A batch's episodes that have failed."),
}


class Metrics:
    """A listener. Counters cover this command alone, and no label names an agent."""

    def __init__(self, port: int) -> None:
        self.registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "hubbub", "registry": self.registry}
        self._calls = Counter("model_calls", "Answered model calls.", ["model", "source"], **ours)
        self._errors = Counter("model_errors", "Failed attempts.", ["model", "code"], **ours)
        self._tokens = Counter("tokens", "Tokens of answered calls.", ["model", "kind"], **ours)
        self._cost = Counter("cost_usd", "The cost of answered calls.", ["model"], **ours)
        self._hits = Counter("cache_hits", "Calls that read the prompt cache.", ["model"], **ours)
        self._latency = Histogram(
            "model_latency_seconds", "Time to an answer.", ["model"], buckets=_BUCKETS, **ours
        )
        self._tools = Counter("tool_calls", "Tool calls.", ["tool", "outcome"], **ours)
        self._alerts = Counter("alerts", "Alerts raised.", ["alert"], **ours)
        self._active = Gauge("active_agents", "Agents processing or waiting.", **ours)
        self._gauges = {field: Gauge(*about, **ours) for field, about in _GAUGES.items()}
        self._status, self._heard = "starting", time()
        self._progress: Event = {}
        try:
            self._server = _Server(port, self)
        except OSError as error:
            raise BadInput(
                f"Cannot serve metrics on port {port}: {error.strerror}.",
                "Choose another --metrics-port, or 0 for any free one.",
                "port_unavailable",
            ) from None
        self.url = f"http://{_HOST}:{self._server.server_address[1]}/metrics"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def __call__(self, event: Event) -> None:
        self._heard, kind = event["time"], event["type"]
        if kind == "progress":
            self._take_progress(event)
        elif kind == "status":
            self._status = event["status"]
        elif kind == "trace_span" and (event["kind"], event["status"]) == ("model", "ok"):
            self._take_call(event)
        elif kind == "tool_result":
            self._tools.labels(event["tool"], event["fault"] or "ok").inc()
        elif is_failed_attempt(event):
            self._errors.labels(event["model"], event["code"]).inc()
        elif "alert" in event:
            self._alerts.labels(event["alert"]).inc()

    def health(self) -> dict[str, Any]:
        """`silent_s` grows while something keeps the driver's event loop from running."""
        figures = {name: self._progress.get(name, 0) for name in ("ticks", "calls", "failures")}
        return {"status": self._status, "silent_s": round(time() - self._heard, 3)} | figures

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _take_progress(self, event: Event) -> None:
        self._progress = event
        for field, gauge in self._gauges.items():
            gauge.set(event.get(field, 0))
        named = {(it["episode"], it["agent"]) for it in (*event["waiting"], *event["processing"])}
        # Past those that the event names, each call is taken to be another agent's.
        self._active.set(len(named) + event["waiting_count"] - len(event["waiting"]))

    def _take_call(self, span: Event) -> None:
        model = span["name"]
        self._calls.labels(model, span["source"]).inc()
        if is_answer(span):
            self._latency.labels(model).observe(span["latency_s"])
            if span["cost_usd"] is not None:
                self._cost.labels(model).inc(max(0, span["cost_usd"]))
            self._hits.labels(model).inc(span["cache_read_tokens"] > 0)
            for kind in ("input", "output", "cache_read"):
                self._tokens.labels(model, kind).inc(max(0, span[f"{kind}_tokens"]))


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int, metrics: Metrics) -> None:
        self.metrics = metrics
        super().__init__((_HOST, port), _Handler)

    def handle_error(self, *_: object) -> None:
        """A scraper that hangs up is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        metrics, path = self.server.metrics, self.path.partition("?")[0]
        if path == "/health":
            kind, body = "application/json", json.dumps(metrics.health()).encode()
        elif path in ("/", "/metrics"):
            encode, kind = choose_encoder(self.headers.get("Accept", ""))
            body = encode(metrics.registry)
        else:
            return self.send_error(404, "Try /metrics or /health")
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass

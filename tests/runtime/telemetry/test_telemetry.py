"""Traces against a real OTLP receiver, metrics against a real scrape, and alerts."""

import asyncio
import gc
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.request import urlopen

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families
from support.market import PRICES, market, traders

from hubbub import Agent, Arbiter, BadInput, Crowd, World, open_run, resume, run, scenario
from hubbub.runtime.telemetry.alerts import QUIET_S, WINDOW, Alerts
from hubbub.testing import ScriptedModel


@pytest.fixture(autouse=True)
def patient_exporter(monkeypatch):
    monkeypatch.setattr("hubbub.runtime.telemetry.traces.TIMEOUT_S", 60)
    monkeypatch.setattr("hubbub.runtime.telemetry.traces._CLOSING_S", 120)


@contextmanager
def receiver(hold=None):
    spans, bodies = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            bodies.append(body)
            if hold is not None:
                return hold.wait()
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", spans, bodies
        finally:
            if hold is not None:
                hold.set()
            server.shutdown()


def attributes(span):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in span.attributes}


def lineages(spans):
    """Each span by the names from the root down to it. A missing parent raises."""
    by_id = {span.span_id: span for span in spans}
    assert len(by_id) == len(spans) and len({span.trace_id for span in spans}) == 1

    def names(span):
        return [*(names(by_id[span.parent_span_id]) if span.parent_span_id else []), span.name]

    return {" > ".join(names(span)): span for span in spans}


def warnings(path):
    with open_run(path) as opened:
        return [it for it in opened.events(type="log") if it["level"] == "warning"]


@pytest.mark.parametrize("engine", [{"engine": "inline"}, {"engine": "ray", "hosts": 2}])
def test_spans_nest_in_one_trace_with_the_genai_conventions(engine):
    with receiver() as (url, spans, bodies):
        result = run(market, model=traders(), prices=PRICES, otlp_endpoint=url, **engine)

    tree = lineages(spans)
    bob = tree["market > episode 1 > tick 1 > invoke_agent bob > haggle > chat model"]
    haggle = tree["market > episode 1 > tick 1 > invoke_agent bob > haggle"]
    salt = tree["market > episode 1 > tick 0 > invoke_agent ada > haggle > execute_tool price"]
    gin = tree["market > episode 1 > tick 0 > invoke_agent drunk > execute_tool price"]
    assert attributes(bob).items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "custom"),
        ("gen_ai.request.model", "model"),
        ("gen_ai.agent.name", "bob"),
        ("gen_ai.usage.input_tokens", 100),
        ("gen_ai.usage.output_tokens", 10),
    }
    assert bob.kind == bob.SPAN_KIND_CLIENT
    assert haggle.start_time_unix_nano <= bob.start_time_unix_nano < bob.end_time_unix_nano
    assert (attributes(haggle)["round"], attributes(haggle)["goods"]) == (1, '["salt"]')
    assert (salt.status.code, gin.status.code) == (0, gin.status.STATUS_CODE_ERROR)
    assert sum(span.name == "chat model" for span in spans) == result.usage.calls == 8
    assert not any("hubbub.inferred" in attributes(span) for span in spans)
    assert not any(b"Salt is" in body for body in bodies)
    assert warnings(result.path) == []


def test_a_paused_runs_trace_has_no_orphans():
    with receiver() as (url, spans, _):
        options = {"model": traders(), "engine": "inline", "otlp_endpoint": f"{url}/v1/traces"}
        result = run(market, {"arson": True}, **options)

    tree = lineages(spans)
    assert result.status == "paused"
    assert "market > episode 1 > tick 1 > invoke_agent ada > haggle > chat model" in tree
    assert attributes(tree["market > episode 1 > tick 1"])["hubbub.inferred"] is True


@pytest.mark.parametrize("fault", ["refuses", "hangs"])
def test_a_dead_endpoint_costs_a_warning_and_nothing_else(fault, monkeypatch, caplog):
    monkeypatch.setattr("hubbub.runtime.telemetry.traces.TIMEOUT_S", 0.3)
    gc.collect()  # An earlier test's task may log a complaint when it is collected.
    caplog.clear()
    with receiver(hold=threading.Event()) as (url, _, _), socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if fault == "refuses":
            url = f"http://user:secret@127.0.0.1:{deaf.getsockname()[1]}"
        result = run(market, engine="inline", otlp_endpoint=url)

    assert (result.status, result.digest) == ("finished", run(market, engine="inline").digest)
    assert "spans did not reach 127.0.0.1" in warnings(result.path)[-1]["message"]
    assert caplog.records == []


def test_metrics_and_health_are_served_while_the_run_lasts():
    found = {}

    def scrape(event):
        if "url" in event:
            found["url"] = event["url"]
        elif event["type"] == "trace_span" and event["kind"] == "run":
            found["text"] = urlopen(found["url"]).read().decode()
            found["health"] = json.load(urlopen(found["url"].replace("metrics", "health")))

    run(market, model=traders(), prices=PRICES, engine="inline", metrics_port=0, on_event=scrape)

    values = {
        (sample.name, *(it for name, it in sample.labels.items() if name != "model")): sample.value
        for family in text_string_to_metric_families(found["text"])
        for sample in family.samples
    }
    assert values.items() >= {
        (("hubbub_model_calls_total", "live"), 8),
        (("hubbub_model_errors_total", "overloaded"), 1),
        (("hubbub_model_latency_seconds_count",), 8),
        (("hubbub_tokens_total", "input"), 1700),
        (("hubbub_cache_hits_total",), 0),
        (("hubbub_tool_calls_total", "error", "price"), 3),
        (("hubbub_active_agents",), 0),
        (("hubbub_ticks",), 3),
    }
    assert values["hubbub_cost_usd_total",] == pytest.approx(0.0021)
    assert (found["health"]["status"], found["health"]["calls"]) == ("running", 8)
    assert found["url"].startswith("http://127.0.0.1:")


def test_a_taken_port_is_refused_and_leaves_no_folder():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput) as refused:
        run(market, engine="inline", metrics_port=taken.getsockname()[1], out="a")

    assert "already in use" in refused.value.message and "--metrics-port" in refused.value.fix
    assert not Path("a").exists()


def test_each_threshold_that_is_passed_raises_one_alert():
    passed = {"cost_usd": 0.001, "latency_s": 0, "error_rate": 0.1, "cache_hit_rate": 0.5}
    kept = {"cost_usd": 1, "latency_s": 1000, "error_rate": 0.5, "cache_hit_rate": 0}

    def alerts(thresholds):
        result = run(market, model=traders(), prices=PRICES, engine="inline", alerts=thresholds)
        with open_run(result.path) as opened:
            return sorted((it["alert"], it["threshold"]) for it in opened.events(alerts=True))

    assert alerts(passed) == sorted(passed.items())
    assert alerts(kept) == []


def test_an_alert_is_raised_again_only_after_a_recovery_and_a_quiet_minute():
    told = []
    alerts = Alerts({"error_rate": 0.5}, lambda message, **fields: told.append(fields["value"]))
    failure = {"type": "error", "model": "m"}
    answer = {"type": "trace_span", "kind": "model", "status": "ok", "source": "live", "name": "m"}
    answer |= {"latency_s": 1, "input_tokens": 0}

    for event, time in [(failure, 0), (answer, 1), (failure, 2), (answer, 3), (failure, QUIET_S)]:
        for _ in range(WINDOW):
            alerts(event | {"time": time})

    assert told == [1, 0.55]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"alerts": {"latency": 3}}, "Did you mean 'latency_s'?"),
        ({"alerts": {"error_rate": 20}}, "from 0 to 1"),
        ({"otlp_endpoint": "localhost:4318"}, "http://localhost:4318"),
    ],
)
def test_a_bad_setting_is_refused_and_not_kept(options, said):
    path = run(market, {"arson": True}, engine="inline").path

    with pytest.raises(BadInput) as refused:
        resume(path, **options)

    assert said in refused.value.fix
    assert resume(path).error.code == "approval"


class Asker(Agent):
    async def step(self, turn):
        return await turn.ask("Well?")


@scenario
def queue():
    return World(Arbiter(), Crowd("a", 80, lambda _: Asker()), ticks=1)


def test_a_queue_too_long_to_name_is_counted_in_full_by_metrics_and_show():
    found, urls, released = {}, [], asyncio.Event()

    async def answer(request):
        await released.wait()
        return "Fine."

    def look(event):
        urls.extend([event["url"]] if "url" in event else [])
        if event["type"] == "progress" and not released.is_set():
            with open_run("a") as opened:
                now = opened.summary()["now"]
            text = urlopen(urls[0]).read().decode()
            if now["waiting_unnamed"] and "hubbub_calls_waiting 80.0" in text:
                found.update(now=now, text=text)
                released.set()

    options = {"concurrency": 4, "metrics_port": 0, "deadline_s": 60, "engine": "inline"}
    run(queue, model=ScriptedModel(answer), on_event=look, out="a", **options)

    now = found["now"]
    assert now["states"]["waiting"] + now["waiting_unnamed"] == 80
    assert sum(it["on"] == "custom:model" for it in now["waiting"]) == 4
    assert "hubbub_active_agents 80.0" in found["text"]

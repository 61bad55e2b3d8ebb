"""The closed set of events, and reading them back."""

import json
import re
import shutil
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
from pydantic import TypeAdapter
from support.market import PRICES, market, traders

import hubbub
from hubbub import Agent, Arbiter, World, open_run, run, run_many, scenario
from hubbub.journal.event_types import AnyEvent
from hubbub.journal.eventlog import read_events
from hubbub.journal.events import EventType
from hubbub.models.protocol import Reply
from hubbub.testing import ScriptedModel


class Asker(Agent):
    async def step(self, turn):
        return await turn.ask("Look it up.")


@scenario
def asking():
    return World(Arbiter(), {"ada": Asker()}, ticks=1)


def test_every_event_that_runs_emit_fits_its_type_exactly():
    heard = []
    options = {"engine": "inline", "on_event": heard.append}
    watched = {"alerts": {"cost_usd": 0.001}, "metrics_port": 0}
    run(market, model=traders(), prices=PRICES, **watched, **options, out="a")
    run_many(market, [{}, {"arson": True}], **options, out="b")

    events = [*heard, *read_events(Path("a")), *read_events(Path("b"))]

    adapter = TypeAdapter(AnyEvent)
    assert [adapter.validate_python(event, strict=True) for event in events] == events
    typed = {get_args(get_type_hints(kind)["type"])[0] for kind in get_args(AnyEvent)}
    assert {event["type"] for event in events} == typed == set(get_args(EventType))


def test_no_code_emits_a_type_outside_the_set():
    sources = Path(hubbub.__file__).parent.rglob("*.py")
    named = {name for it in sources for name in re.findall(r'emit\(\s*"(\w+)"', it.read_text())}

    assert {"log", "trace_span"} <= named <= set(get_args(EventType))


def test_a_crowd_of_rule_agents_writes_no_event_for_a_step():
    result = run("gossip", {"agents": 2000}, ticks=3, engine="inline")

    events = [event for event in read_events(result.path) if event["type"] != "progress"]

    assert [event.get("kind") for event in events] == [None, *["tick"] * 3, "episode", "run", None]


def test_what_the_sdk_did_on_its_own_becomes_events():
    activity = (
        {"type": "text", "text": "I will read it."},
        {"type": "tool_call", "id": "1", "name": "Read", "arguments": {"file_path": "a"}},
        {"type": "tool_result", "call_id": "1", "content": [{"text": "No a."}], "is_error": True},
        {"type": "text", "text": "It is not there."},
    )
    model = ScriptedModel([Reply("It is not there.", activity=activity)])

    with open_run(run(asking, model=model, engine="inline").path) as opened:
        thought, began, ended = opened.events(type=["thinking", "tool_start", "tool_result"])

    assert (thought["agent"], thought["text"]) == ("ada", "I will read it.")
    assert (began["type"], began["tool"], began["effect"]) == ("tool_start", "Read", "sdk")
    assert (ended["tool"], ended["fault"], ended["message"]) == ("Read", "error", "No a.")


def test_filters_combine_and_last_counts_what_matches(traded):
    with open_run(traded.path) as opened:
        errors = list(opened.events(type="error"))
        drunk = list(opened.events(type="tool_start", agent="drunk", last=2))
        night = list(opened.events(type="phase_boundary", tick=1))

    assert [(it["agent"], it["code"]) for it in errors] == [
        ("bob", "overloaded"),
        ("drunk", "step_failed"),
    ]
    assert [it["tick"] for it in drunk] == [1, 2]
    assert [(it["previous"], it["phase"]) for it in night] == [("day", "night")]


@pytest.mark.parametrize("last", [None, 10_000])
def test_torn_and_foreign_lines_are_passed_over_from_either_end(traded, last):
    path = Path(shutil.copytree(traded.path, "torn"), "events.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    long = json.dumps({"time": 1, "type": "thinking", "text": "x" * 200_000}).encode() + b"\n"
    junk = [b'{"time": 1, "ty\n', b"\0\0\xff\n", b"[1]\n", b"{}\n", b"\n", b"[" * 10**5 + b"\n"]
    path.write_bytes(b"".join([*lines[:3], *junk, long, *lines[3:], b'{"time": 2, "type": "lo']))

    with open_run("torn") as opened:
        assert list(opened.events(last=last)) == list(
            map(json.loads, [*lines[:3], long, *lines[3:]])
        )
        assert opened.summary()["status"] == "finished"


def test_a_follower_waits_for_the_rest_of_a_line():
    pieces = [b'{"time": 1, "ty', b'pe": "log"}\n']

    def writer_is_live():
        with open("events.jsonl", "ab") as file:
            file.write(pieces.pop(0))
        return bool(pieces)

    assert list(read_events(Path(), follow=writer_is_live)) == [{"time": 1, "type": "log"}]

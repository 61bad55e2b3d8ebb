"""What `open_run` and `insights` say of a folder."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.market import HOSTILE, PRICES, market, traders

from hubbub import BadInput, fork, insights, open_run, run, run_many


def offline(out, **params):
    return run(market, params, engine="inline", out=out).path


def test_a_finished_runs_summary_holds_the_runs_own_document(traded):
    with open_run(traded.path) as opened:
        summary = opened.summary()

    assert {key: summary[key] for key in traded.to_dict()} == traded.to_dict()
    assert summary["failed_steps"] == [
        {"tick": 1, "agent": "drunk", "type": "ValueError", "message": HOSTILE}
    ]
    assert [(it["agent"], it["cost_usd"]) for it in summary["usage_by_agent"]] == [
        ("ada", 0.0015),
        ("bob", 0.0006),
    ]
    assert summary["now"]["states"]["completed"] == 5


def test_a_turn_has_what_was_seen_asked_sent_and_decided(traded):
    with open_run(traded.path) as opened:
        ada, bob, later = opened.turn("ada", 0), opened.turn("bob", 0), opened.turn("bob", 1)

    ask, tool, answer = ada["calls"]
    assert (ada["view"], ada["phase"], ada["decision"]) == (10, "day", {"coins": 9})
    assert (ask["prompt"], ask["request"]["system"]) == ("Salt is 10. Bid.", "You trade.")
    assert (ask["input_tokens"], ask["cost_usd"]) == (1000, 0.00105)
    assert (tool["arguments"], tool["value"]) == ({"good": "salt"}, 7)
    assert answer["reply"] == '{"coins": 9}'
    assert [(m["receiver"], m["metadata"]) for m in ada["sent"]] == [("clerk", {"why": "greed"})]
    assert [(c["purpose"], bool(c["invalid"])) for c in bob["calls"]] == [
        ("ask", True),
        ("repair", False),
    ]
    assert bob["rejection"] == "too low"
    assert [(m["kind"], m["payload"]) for m in later["inbox"]] == [("revise", "too low")]


def test_a_sleeper_a_failure_and_the_arbiter_have_turns_too(traded):
    with open_run(traded.path) as opened:
        clerk, drunk = opened.turn("clerk", 0), opened.turn("drunk", 1)
        arbiter = opened.turn("arbiter", 0)["whole_tick"]

    assert (clerk["awake"], clerk["why_asleep"], clerk["view"]) == (False, "no mail", None)
    assert "raise ValueError(HOSTILE)" in drunk["failure"]["traceback"]
    assert drunk["calls"][0]["message"] == "price raised LookupError: no gin here"
    assert (arbiter["view"], arbiter["metrics"]) == (10, {"taken": 9, "rise": 0})
    assert arbiter["rejections"] == [{"agent": "bob", "reason": "too low"}]


def test_an_offline_answer_is_shown_as_one():
    with open_run(offline("a")) as opened:
        turn = opened.turn("ada")

    assert (turn["tick"], turn["calls"]) == (2, [])
    assert [(a["source"], a["prompt"], json.loads(a["answer"])) for a in turn["asks"]] == [
        ("offline", "Salt is 10. Bid.", {"coins": 1})
    ]


@pytest.mark.parametrize(
    ("question", "said"),
    [
        (lambda it: it.turn("adda", 0), "Did you mean 'ada'?"),
        (lambda it: it.turn("\udcff", 0), "No agent is named"),
        (lambda it: it.turn("ada", 3), "Give a tick from 0 to 2."),
        (lambda it: it.turn("ada", 10**30), "Give a tick from 0 to 2."),
        (lambda it: it.tick(-1), "Give a tick from 0 to 2."),
        (lambda it: it.tick(0, offset=-1), "cannot be negative"),
        (lambda it: it.summary(state="asleep"), "idle, processing"),
        (lambda it: it.events(type="span"), "trace_span"),
        (lambda it: it.rows("mail"), "messages"),
        (lambda it: it.export(format="xlsx"), "jsonl, csv or parquet"),
    ],
)
def test_a_bad_question_gets_the_fix(traded, question, said):
    with open_run(traded.path) as opened, pytest.raises(BadInput) as refused:
        question(opened)

    assert said in str(refused.value)


@pytest.mark.parametrize(
    "place",
    ["ticks SET covered", "ticks SET notes", "calls SET request", "calls SET result"]
    + ["parts SET body", "episodes SET roster"],
)
def test_a_damaged_record_is_called_damaged(traded, place):
    with closing(sqlite3.connect(Path(shutil.copytree(traded.path, "a"), "journal.db"))) as db, db:
        db.execute(f"UPDATE {place} = x'c1c1'")

    with open_run("a") as opened, pytest.raises(BadInput) as refused:
        opened.turn("ada", 1)

    assert refused.value.code == "damaged_run"


def test_a_crowd_is_paged():
    result = run("gossip", {"agents": 3000}, ticks=2, engine="inline")

    with open_run(result.path) as opened:
        tick = opened.tick(1, offset=2998, limit=5)
        now = opened.summary(offset=2999, limit=5)["now"]

    assert [it["agent"] for it in tick["decisions"]] == ["agent-2998", "agent-2999"]
    assert (tick["decisions_count"], tick["messages_count"], len(tick["messages"])) == (
        3000,
        3000,
        2,
    )
    assert [it["agent"] for it in now["agents"]] == ["agent-2998", "agent-2999"]


def test_a_paused_run_says_who_waits_for_approval_and_shows_the_unfinished_tick():
    with open_run(offline("a", arson=True)) as opened:
        summary, tick = opened.summary(state="waiting"), opened.tick(1)

    (approval,) = summary["approvals"]
    assert (summary["status"], summary["error"]["code"]) == ("paused", "approval")
    assert (approval["tool"], approval["arguments"]) == ("burn", {"what": "stall"})
    assert [(it["agent"], it["on"]) for it in summary["now"]["agents"]] == [
        ("drunk", f"approval {approval['id']}")
    ]
    assert (summary["now"]["pending_tick"], tick["committed"]) == (1, False)


def test_a_batch_lists_its_episodes_and_opens_one_by_the_start_of_its_id():
    calm, burning = run_many(market, [{"rise": 5}, {"arson": True}], engine="inline", out="batch")

    with open_run("batch") as batch:
        summary = batch.summary()
        with pytest.raises(BadInput, match="--episode"):
            batch.tick(0)
    with open_run("batch", episode=calm.episode[:8]) as one:
        assert {key: one.summary()[key] for key in calm.to_dict()} == calm.to_dict()
        assert one.turn("ada", 2)["view"] == 15
        assert {event["episode_id"] for event in one.events()} == {calm.episode}
        assert {row["episode"] for row in one.rows("decisions")} == {calm.episode}

    assert (summary["status"], summary["error"]["code"]) == ("paused", "approval")
    assert [it["episode"] for it in summary["episodes"]] == [burning.episode, calm.episode]
    assert summary["episodes_by_status"] == {"finished": 1, "failed": 0, "unfinished": 1}
    assert [it["episode_id"] for it in summary["now"]["waiting"]] == [burning.episode]


def test_a_diff_says_where_two_runs_part_and_how_their_metrics_differ():
    with open_run(offline("a")) as opened:
        risen, same = opened.diff(offline("b", rise=3)), opened.diff(offline("c"))
        shorter = opened.diff(run(market, ticks=2, engine="inline").path)
        other = opened.diff(run("gossip", {"agents": 2}, engine="inline").path)

    assert risen["difference"] == dict(tick=2, agent="arbiter", what="view", left=10, right=13)
    assert risen["setup"] == [{"name": "params.rise", "left": 0, "right": 3}]
    assert [(m["name"], m["change"], m["first_tick"]) for m in risen["metrics"]] == [
        ("taken", 0, None),
        ("rise", 3, 2),
    ]
    assert (same["same"], same["shared_ticks"], same["difference"]) == (True, 3, None)
    assert list(shorter["difference"].values()) == [2, "the world", "course", "goes on", "finished"]
    assert other["difference"]["what"] == "roster"


def test_an_export_holds_every_table_in_both_formats(traded):
    with open_run(traded.path) as opened:
        lines, sheets = opened.export(), opened.export("sheets", format="csv")

    rows = {
        file["table"]: list(map(json.loads, Path(file["path"]).read_text().splitlines()))
        for file in lines["files"]
    }
    cells = {}
    for file in sheets["files"]:
        with open(file["path"], encoding="utf-8-sig", newline="") as sheet:
            cells[file["table"]] = list(csv.DictReader(sheet))
    counts = dict(episodes=1, messages=9, decisions=6, failures=1, calls=12, asks=0, metrics=3)
    assert lines["path"] == "traded-export"
    for found in (rows, cells):
        assert {table: len(found[table]) for table in counts} == counts
    assert sum(call.get("cost_usd", 0) for call in rows["calls"]) == pytest.approx(0.0021)
    assert [(it["use"], it["name"]) for it in rows["schemas"]] == [
        ("data", "Bid"),
        ("answer", "Bid"),
        ("tool", "price"),
    ]
    assert [it["rejection"] for it in rows["decisions"][:2]] == [None, "too low"]
    assert [it["taken"] for it in cells["metrics"]] == ["9", "19", "29"]
    assert HOSTILE in [it["payload"] for it in rows["messages"]]
    spelled = HOSTILE.replace("\x1b", r"\x1b").replace("\x07", r"\x07")
    assert f"'{spelled}" in [it["payload"] for it in cells["messages"]]


def test_an_export_replaces_no_file_unless_forced(traded):
    Path("metrics.csv").write_text("mine")

    with open_run(traded.path) as opened:
        with pytest.raises(BadInput, match="--force"):
            opened.export(".", format="csv")
        assert [path.read_text() for path in Path().iterdir()] == ["mine"]
        opened.export(".", format="csv", tables="metrics", force=True)

    assert "taken" in Path("metrics.csv").read_text()


def test_insights_rank_over_runs_and_count_a_forks_shared_ticks_once(traded):
    shutil.copytree(traded.path, "runs/first")
    run(market, model=traders(), prices=PRICES, engine="inline", out="runs/second")
    fork("runs/first", 2, model="offline", engine="inline", out="runs/fork")

    found = insights("runs", "runs/first")

    assert (len(found["runs"]), found["cost_usd"]) == (3, 0.0042)
    assert [(it["agent"], it["cost_usd"]) for it in found["costliest_agents"]] == [
        ("ada", 0.003),
        ("bob", 0.0012),
    ]
    stages = found["slowest_stages"]
    assert {it["name"]: it["count"] for it in stages} == {
        "day": 5,
        "night": 2,
        "custom:model": 16,
        "price": 9,
    }
    assert stages[0]["seconds"] == max(it["seconds"] for it in stages)
    (schema,), (tool,) = found["repaired_schemas"], found["failing_tools"]
    assert (schema["schema"], schema["asks"], schema["repaired"]) == ("Bid", 12, 2)
    assert "less than or equal to 100" in schema["commonest"]
    assert (tool["tool"], tool["calls"], tool["failed"]) == ("price", 9, 7)

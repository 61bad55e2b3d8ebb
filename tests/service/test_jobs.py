import asyncio
import csv
import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx2
import psutil
import pytest
from support.processes import is_running, until
from support.service import ok, refused

from hubbub import replay, run


def query(server, sql, *values):
    with closing(sqlite3.connect(server.root / "service.db")) as db:
        return db.execute(sql, values).fetchall()


def test_a_job_is_an_ordinary_run_folder(server):
    job = server.submit("town", seed=3, model="offline")
    assert (job["status"], job["result"]) == ("queued", None)
    result = server.ended(job)["result"]
    alone = run("town", seed=3, engine="inline")
    assert result.keys() == alone.to_dict().keys()
    assert (result["status"], result["digest"]) == ("finished", alone.digest)
    assert Path(result["path"]) == server.root / "jobs" / job["id"]
    assert replay(result["path"]).digest == alone.digest


def test_spending_and_result_rows_can_be_queried(server):
    sweep = {"kind": "sweep", "vary": {"rounds": [1, 2]}, "seeds": 2}
    job = server.ended(server.submit(**sweep))
    assert (job["status"], job["result"]["episodes"]["finished"]) == ("finished", 4)
    said = "SELECT json_extract(data, '$.outcome.said') FROM results WHERE job_id = ? ORDER BY 1"
    assert query(server, said, job["id"]) == [(1,), (1,), (2,), (2,)]
    spent = query(server, "SELECT model, calls, cost_usd FROM spending WHERE job_id = ?", job["id"])
    assert spent == [("openai:small", 6, pytest.approx(job["result"]["usage"]["cost_usd"]))]
    [(total,)] = query(server, "SELECT sum(cost_usd + unconfirmed_usd) FROM spending")
    assert ok(server.http.get("/spending"))["spent_usd"] == pytest.approx(total)
    assert 'hubbub_jobs{status="running"} 0.0' in server.http.get("/metrics").text

    tables = f"/jobs/{job['id']}/tables"
    assert {"results", "decisions"} <= ok(server.http.get(tables))["tables"].keys()
    assert len(server.http.get(f"{tables}/results.jsonl").text.splitlines()) == 4
    decisions = server.http.get(f"{tables}/decisions").content.decode("utf-8-sig")
    assert [row["agent"] for row in csv.DictReader(decisions.splitlines())] == ["t0"] * 6


def test_a_repeated_key_gives_the_same_job_also_in_a_race(server):
    def send(seed):
        job = {"kind": "run", "scenario": "worlds.py:talk", "seed": seed}
        return server.http.post("/jobs", json=job, headers={"Idempotency-Key": "order-17"})

    with ThreadPoolExecutor(4) as threads:
        [job_id] = {ok(answer)["id"] for answer in threads.map(send, [1] * 4)}
    server.ended({"id": job_id})
    assert ok(send(1))["status"] == "finished"
    assert len(server.models.requests) == 2
    assert refused(send(2)) == (409, "conflict")


def test_jobs_are_listed_newest_first_in_pages(server):
    ids = [server.ended(server.submit(ticks=0))["id"] for _ in range(3)]
    first = ok(server.http.get("/jobs?limit=2&status=finished"))
    second = ok(server.http.get(f"/jobs?limit=1&before={first['next']}"))
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ids[::-1]


def test_events_stream_to_the_end_and_go_on_after_a_break(server):
    def blocks(**headers):
        text = server.http.get(f"/jobs/{job['id']}/events", headers=headers).text
        split = (block.splitlines() for block in text.strip().split("\n\n") if block != ":")
        return [dict(line.split(": ", 1) for line in lines) for lines in split]

    job = server.submit()
    *events, end = blocks()
    kept = (server.root / "jobs" / job["id"] / "events.jsonl").read_text().splitlines()
    assert [json.loads(it["data"]) for it in events] == list(map(json.loads, kept))
    assert (end["event"], json.loads(end["data"])["status"]) == ("end", "finished")
    assert blocks(**{"Last-Event-ID": events[2]["id"]}) == [*events[3:], end]


def test_a_cancelled_job_keeps_its_call_and_can_be_resumed(server):
    let_go = threading.Event()

    async def slowly(seen):
        await asyncio.to_thread(let_go.wait)
        await asyncio.sleep(0.01)

    server.models.answer = slowly
    job = server.submit(params={"rounds": 30})
    server.models.wait_for_requests(1)
    with ThreadPoolExecutor(1) as thread:
        cancelling = thread.submit(server.http.post, f"/jobs/{job['id']}/cancel")
        server.ended(job)
        let_go.set()
    cancelled = ok(cancelling.result())
    assert cancelled["status"] == "cancelled"
    assert cancelled["result"]["usage"]["calls"] == len(server.models.requests) < 30
    server.models.answer = None
    assert ok(server.http.post(f"/jobs/{job['id']}/resume"))["status"] == "queued"
    assert server.ended(job)["result"]["outcome"] == {"said": 30}
    assert len(server.models.requests) == 30
    assert refused(server.http.post(f"/jobs/{job['id']}/cancel")) == (409, "conflict")


def test_a_job_that_meets_its_own_cap_goes_on_under_a_higher_one(server):
    job = server.ended(server.submit(budget_usd=0.001))
    assert (job["status"], job["result"]["error"]["code"]) == ("paused", "budget")
    ok(server.http.post(f"/jobs/{job['id']}/resume", json={"budget_usd": 100}))
    assert server.ended(job)["status"] == "finished"


def test_an_approved_tool_runs_once_and_its_job_goes_on(server):
    job = server.ended(server.submit("others.py:office"))
    [pending] = ok(server.http.get(f"/jobs/{job['id']}/approvals"))["pending"]
    assert (job["status"], pending["tool"]) == ("paused", "shred")
    approve = f"/jobs/{job['id']}/approve"
    assert refused(server.http.post(approve, json={"grant": ["x"]})) == (400, "unknown_request")
    assert not (server.folder / "shredded.txt").exists()
    ok(server.http.post(approve, json={"grant": [pending["id"]]}))
    assert server.ended(job)["status"] == "finished"
    assert (server.folder / "shredded.txt").read_text() == "will\n"


def test_a_job_that_kills_its_process_fails_alone_and_leaves_nothing_running(server):
    crashing, other = server.submit("others.py:crash"), server.submit()
    failed = server.ended(crashing)
    assert (failed["status"], failed["result"]["error"]["code"]) == ("failed", "crash_loop")
    assert server.ended(other)["status"] == "finished"
    orphans = list(map(int, (server.folder / "orphans.txt").read_text().split()))
    assert len(orphans) == 3
    until(lambda: not any(it.pid in orphans and is_running(it) for it in psutil.process_iter()))


def test_a_viewer_link_shows_its_own_job_and_no_other(server):
    job, other = (server.ended(server.submit(ticks=1)) for _ in range(2))
    url = ok(server.http.get(f"/jobs/{job['id']}/view"))["url"]
    with httpx2.Client(verify=False) as browser:
        assert "<title>Hubbub</title>" in browser.get(url).text
        assert ok(browser.get(f"{url}api/folder"))["scenario"] == "talk"
        elsewhere = browser.get(url.replace(job["id"], other["id"]) + "api/folder")
        assert refused(elsewhere) == (401, "unauthorized")
        assert refused(browser.get(f"{url}manifest.json")) == (404, "unknown_route")


def test_the_file_that_improve_writes_for_a_scenario_can_be_sent_as_it_is(server):
    job = {"job": json.dumps({"kind": "run", "scenario": "worlds.py:talk"})}
    params = {"params": ("params.json", '{\n  "topic": "Be modest.",\n  "rounds": 1\n}\n')}
    server.ended(ok(server.http.post("/jobs", data=job, files=params)))
    assert [seen.prompt for seen in server.models.requests] == ["Be modest. t0 0"]

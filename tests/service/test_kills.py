import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import httpx2
import psutil
import pytest
from support.model_server import STALL, ModelServer
from support.postgres import PASSWORD, postgres
from support.processes import children, until
from support.service import MODEL, PRICE, Server, ok

from hubbub import run_many

JOBS, CLIENTS = 200, 20
USD_PER_TOKEN, WORST_USD = 0.001, 0.11
STUCK = "import ctypes; open('is-stuck', 'w'); ctypes.PyDLL(None).sleep(600)"


def billed(models):
    return (models.input_tokens + models.output_tokens) * USD_PER_TOKEN


def digests_alone(server, models, topics):
    """Without the service."""
    talk = f"{server.folder}/offered/worlds.py:talk"
    options = {"model": MODEL, "base_url": models.url, "engine": "inline"}
    return [it.digest for it in run_many(talk, [{"topic": it} for it in topics], **options)]


@contextmanager
def turning_others_away(db):
    db.execute("ALTER ROLE boss NOLOGIN")
    others = "usename = 'boss' AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
    db.execute(f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE {others}")
    yield
    db.execute("ALTER ROLE boss LOGIN")


@pytest.mark.timeout(600)
def test_kills_lose_and_repeat_no_job_and_the_monthly_cap_holds(tmp_path):
    def send(number):
        """As a careful caller does: again, under the same key, until there is an answer."""
        job = {"kind": "run", "scenario": "worlds.py:talk", "params": {"topic": f"{number:03}"}}
        with server.client() as http:
            while True:
                try:
                    key = {"Idempotency-Key": f"key-{number}"}
                    return ok(http.post("/jobs", json=job, headers=key))["id"]
                except httpx2.TransportError:
                    time.sleep(0.2)

    def statuses():
        time.sleep(0.2)
        found = dict(db.execute("SELECT status, count(*) FROM jobs GROUP BY 1").fetchall())
        return not found.keys() & {"queued", "running"} and found

    with postgres() as db, ModelServer(lambda seen: "Yes.", latency_s=0.02) as models:
        url = f"postgresql://boss:{quote(PASSWORD, safe='')}@127.0.0.1:{db.info.port}/postgres"
        flags = ["--database", url, "--engine", "inline", "--base-url", models.url, *PRICE]
        server = Server(tmp_path, *flags, "--model", MODEL, "--concurrency", 2)
        digests = digests_alone(server, models, [f"{n:03}" for n in range(JOBS)])
        whole_usd, calls = billed(models), len(models.requests)
        models.requests.clear()
        models.input_tokens = models.output_tokens = models.peak_in_flight = 0
        # Enough for most of the jobs, after one call's worst case.
        cap_usd = 0.9 * whole_usd + WORST_USD
        server.flags += ["--monthly-budget-usd", str(cap_usd)]

        with server, ThreadPoolExecutor(CLIENTS + 1) as clients:
            # No kill may leave behind even a process that cannot run a line of Python.
            (tmp_path / "offered" / "stuck.py").write_text(STUCK)
            clients.submit(server.submit, "stuck.py")
            until((tmp_path / "is-stuck").exists)
            sent = clients.map(send, range(JOBS))
            for share in (0.05, 0.25, 0.5):
                models.wait_for_requests(share * calls, 200)
                server.kill()
                server.start()
            ids = list(sent)
            assert until(statuses).keys() == {"finished", "paused"}
            assert 0.85 * whole_usd < billed(models) <= cap_usd
            paused = ok(server.http.get("/jobs?status=paused&limit=1000"))["jobs"]
            assert {job["result"]["error"]["code"] for job in paused} == {"monthly_budget"}

            assert server.stop() == 0
            server.start("--monthly-budget-usd", 2 * cap_usd)
            for job in paused:
                ok(server.http.post(f"/jobs/{job['id']}/resume"))
            with turning_others_away(db):
                until(lambda: server.http.get("/health").status_code == 503, 30)
            assert until(statuses) == {"finished": JOBS}

        rows = dict(db.execute("SELECT job_id, data ->> 'digest' FROM results").fetchall())
        assert [rows[job_id] for job_id in ids] == digests
        assert sorted(os.listdir(server.root / "jobs")) == sorted(ids)
        assert set(Counter(seen.prompt for seen in models.requests).values()) == {1}
        assert models.peak_in_flight <= 2  # For the four jobs at a time together.
        [(spent,)] = db.execute("SELECT sum(cost_usd + unconfirmed_usd) FROM spending")
        assert spent == pytest.approx(billed(models)) == pytest.approx(whole_usd)


def test_jobs_on_a_private_ray_go_on_after_all_is_killed_at_once(tmp_path):
    with ModelServer(lambda seen: STALL if seen.prompt.endswith("1") else None) as models:
        flags = ["--model", MODEL, "--base-url", models.url, *PRICE]
        with Server(tmp_path, *flags, "--hosts", 1, environment={}) as server:
            jobs = [server.submit(params={"topic": it}) for it in "ab"]
            models.wait_for_requests(4, 200)
            family = psutil.Process(server.process.pid).children(recursive=True)
            assert [it.name() for it in family].count("raylet") == 1
            server.family += family
            server.process.send_signal(signal.SIGSTOP)  # So that it cannot start them again.
            for process in children(is_forked, server.process.pid, recursive=True):
                process.kill()
            server.kill()
            server.wait_until_all_has_ended()

            # The token was made up, and so is new. The jobs keep the model that they came with.
            models.answer, server.flags = None, PRICE
            server.start("--model", "random", "--engine", "inline")
            with server.client() as server.http:
                results = [server.ended(job)["result"] for job in jobs]
                spent_usd = ok(server.http.get("/spending"))["spent_usd"]
        asked = Counter(seen.prompt for seen in models.requests)
        assert asked == {"a t0 0": 1, "a t0 1": 2, "b t0 0": 1, "b t0 1": 2}
        assert spent_usd > billed(models)  # The two that broke off count at their worst case.
        assert [it["digest"] for it in results] == digests_alone(server, models, ["a", "b"])


def is_forked(process):
    return "forkserver" in " ".join(process.cmdline())

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx2
import psutil
import pytest
from support.model_server import ModelServer
from support.postgres import PASSWORD, postgres
from support.processes import is_running, until
from support.service import MODEL, PRICE, Server, ok

from hubbub import run

JOBS, CLIENTS = int(os.environ.get("HUBBUB_TEST_JOBS", 200)), 20
USD_PER_TOKEN, WORST_USD = 0.001, 0.11


def billed(models):
    return (models.input_tokens + models.output_tokens) * USD_PER_TOKEN


def alone(server, models, **params):
    talk = f"{server.folder}/offered/worlds.py:talk"
    return run(talk, params, model=MODEL, base_url=models.url, engine="inline")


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
        time.sleep(0.1)
        found = dict(db.execute("SELECT status, count(*) FROM jobs GROUP BY 1").fetchall())
        return not found.keys() & {"queued", "running"} and found

    with postgres() as db, ModelServer(lambda seen: "Yes.", latency_s=0.02) as models:
        url = f"postgresql://boss:{quote(PASSWORD, safe='')}@127.0.0.1:{db.info.port}/postgres"
        flags = ["--database", url, "--engine", "inline", "--base-url", models.url, *PRICE]
        server = Server(tmp_path, *flags, "--model", MODEL)
        digests = [alone(server, models, topic=f"{n:03}").digest for n in range(JOBS)]
        whole_usd, calls = billed(models), len(models.requests)
        models.requests.clear()
        models.input_tokens = models.output_tokens = 0
        # Enough for most of the jobs, after one call's worst case.
        cap_usd = 0.8 * whole_usd + WORST_USD
        server.flags += ["--monthly-budget-usd", str(cap_usd)]

        with server, ThreadPoolExecutor(CLIENTS) as clients:
            sent = clients.map(send, range(JOBS))
            for share in (0.05, 0.25, 0.5):
                models.wait_for_requests(share * calls, 200)
                server.kill()
                server.start()
            ids = list(sent)
            assert until(statuses).keys() == {"finished", "paused"}
            assert 0.75 * whole_usd < billed(models) <= cap_usd
            paused = ok(server.http.get("/jobs?status=paused&limit=1000"))["jobs"]
            assert {job["result"]["error"]["code"] for job in paused} == {"monthly_budget"}

            assert server.stop() == 0
            server.start("--monthly-budget-usd", 2 * cap_usd)
            for job in paused:
                ok(server.http.post(f"/jobs/{job['id']}/resume"))
            assert until(statuses) == {"finished": JOBS}

        rows = dict(db.execute("SELECT job_id, data ->> 'digest' FROM results").fetchall())
        assert [rows[job_id] for job_id in ids] == digests
        assert sorted(os.listdir(server.root / "jobs")) == sorted(ids)
        assert set(Counter(seen.prompt for seen in models.requests).values()) == {1}
        [(spent,)] = db.execute("SELECT sum(cost_usd + unconfirmed_usd) FROM spending")
        assert spent == pytest.approx(billed(models)) == pytest.approx(whole_usd)


def test_jobs_on_one_private_ray_go_on_after_all_is_killed_at_once(tmp_path):
    with ModelServer(latency_s=0.02) as models:
        flags = ["--model", MODEL, "--base-url", models.url, *PRICE, "--concurrency", 1]
        with Server(tmp_path, *flags, "--hosts", 1, environment={}) as server:
            jobs = [server.submit(params={"topic": it, "rounds": 40}) for it in "ab"]
            until(lambda: {seen.prompt[0] for seen in list(models.requests)} == {"a", "b"})
            family = psutil.Process(server.process.pid).children(recursive=True)
            assert [it.name() for it in family].count("raylet") == 1
            for process in family:
                if "forkserver" in " ".join(process.cmdline()):
                    process.kill()
            server.kill()
            until(lambda: not any(map(is_running, family)))
            # The token was made up, and so is new. The jobs keep the model that they came with.
            server.start("--model", "random")
            with server.client() as server.http:
                results = [server.ended(job)["result"] for job in jobs]
        assert models.peak_in_flight == 1
        assert len(models.requests) <= 81
        assert [it["digest"] for it in results] == [
            alone(server, models, topic=it, rounds=40).digest for it in "ab"
        ]

"""How fast the service answers while jobs run: python benchmarks/service.py [SECONDS] [FLAG...]

Four rule-played worlds keep every core busy, and short jobs wait behind them. Five callers each
read a job 20 times a second. Further flags go to `hubbub serve`, such as --database URL.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

import httpx2

CALLERS, RUNNING, QUEUED = 5, 4, 50
ENDLESS = {"kind": "run", "scenario": "gossip", "ticks": 10**6}


def main(seconds="20", *flags):
    with tempfile.TemporaryDirectory() as root:
        words = ["serve", "--root", root, "--port", "0", "--engine", "inline", "--json", *flags]
        command = [sys.executable, "-m", "hubbub", *words]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                measure(json.loads(server.stdout.readline()), float(seconds))
            finally:
                server.terminate()


def measure(said, seconds):
    def client():
        headers = {"Authorization": f"Bearer {said['token']}"}
        return httpx2.Client(base_url=said["url"], headers=headers, timeout=60)

    def read(job_id):
        with client() as http:
            times, end = [], time.monotonic() + seconds
            while time.monotonic() < end:
                began = time.perf_counter()
                http.get(f"/jobs/{job_id}").raise_for_status()
                times.append(time.perf_counter() - began)
                time.sleep(0.05)
            return times

    with client() as http, ThreadPoolExecutor(CALLERS) as callers:
        jobs = [ENDLESS] * RUNNING + [{"kind": "run", "scenario": "town"}] * QUEUED
        ids = [http.post("/jobs", json=job).raise_for_status().json()["id"] for job in jobs]
        times = [it for some in callers.map(read, ids[:CALLERS]) for it in some]
        running = http.get("/jobs?status=running").json()["jobs"]
    assert len(running) == RUNNING, "The jobs did not run throughout."
    cuts = quantiles(times, n=100)
    figures = f"median {cuts[49] * 1e3:.1f} ms, 95th percentile {cuts[94] * 1e3:.1f} ms"
    print(f"{len(times):,} reads of a job while {RUNNING} run: {figures}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The document batch at scale: wall time, a kill -9 halfway, and the driver's memory.

    python benchmarks/documents.py [speed] [kill] [memory] [rows] [--documents N] [--many N]

It runs the real command on generated reports of every format. The model is the tests' loopback
server, in this process, and quotes truly, so each document takes two calls. The floor is the time
that those calls take with the concurrency limit always full. Wall time includes starting Ray and
writing the outputs. For memory the model answers at once. `rows` runs one table of `--rows`
rows in this process, with a scripted model. It takes minutes, and runs only when it is named.
"""

import argparse
import hashlib
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.document_model import answer, scripted
from support.model_server import ModelServer
from support.sample_documents import report

from hubbub.documents import process_documents
from hubbub.journal.reader import RunFolder

MODEL = "anthropic:claude-haiku-5-5"


class Trial:
    def __init__(self, scratch, server, options):
        self.out, self.server, self.asked = scratch / "out", server, Counter()
        self.first = self.last = None
        flags = ["--model", MODEL, "--base-url", server.url, "--engine", options.engine]
        flags += ["--concurrency", str(options.concurrency)]
        self.docs = ["docs", scratch / "in", "--out", self.out, *flags]
        server.answer = self.answer

    def answer(self, seen):
        self.server.requests.clear()  # 40,000 whole requests would crowd the machine.
        self.last = time.monotonic()
        self.first = self.first or self.last
        self.asked[name_of(seen.prompt)] += 1
        return answer(seen)

    def start(self, *words):
        names = ("ANTHROPIC_", "OPENAI_", "HUBBUB_", "OTEL_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(names)}
        return subprocess.Popen(
            [sys.executable, "-m", "hubbub", *words, "--json"],
            stdout=subprocess.PIPE,
            cwd=self.out.parent,
            env=env | {"ANTHROPIC_API_KEY": "dummy"},
        )

    def finish(self, driver, count):
        """Wait for a command that must do every file, and give its own peak memory in MB."""
        process, peak = psutil.Process(driver.pid), 0
        while driver.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        result = json.loads(driver.stdout.read())
        if driver.returncode or (result["counts"]["ok"], result["counts"]["flagged"]) != (count, 0):
            sys.exit(f"The batch went wrong: {result}")
        return peak / 1e6


def name_of(prompt):
    return hashlib.sha256(prompt.encode()).digest()


@contextmanager
def trial(count, latency_s, options):
    with tempfile.TemporaryDirectory() as scratch, ModelServer(latency_s=latency_s) as server:
        Path(scratch, "in").mkdir()
        for name, data in map(report, range(count)):
            Path(scratch, "in", name).write_bytes(data)
        yield Trial(Path(scratch), server, options)


def speed(options):
    with trial(options.documents, options.latency_s, options) as it:
        began = time.monotonic()
        it.finish(it.start(*it.docs), options.documents)
        ended = time.monotonic()
    wall, floor = ended - began, it.asked.total() * options.latency_s / options.concurrency
    calling = it.last + options.latency_s - it.first
    print(
        f"speed: {options.documents:,} documents, {it.asked.total():,} calls, at most "
        f"{it.server.peak_in_flight} at once: {wall:.1f} s against a floor of {floor:.1f} s, "
        f"{wall / floor:.2f} times ({it.first - began:.1f} s before the first call, "
        f"{calling:.1f} s of calls, {ended - it.last - options.latency_s:.1f} s after the last)"
    )


def kill(options):
    with trial(options.documents, options.latency_s, options) as it:
        driver = it.start(*it.docs)
        while len(it.asked) < options.documents and driver.poll() is None:
            time.sleep(0.01)
        driver.kill()
        driver.wait()
        with RunFolder(it.out) as folder:
            calls = folder.calls("kind = 'model'")
            recorded = [name_of(call["request"]["entries"][-1]["text"]) for call in calls]
        it.finish(it.start("resume", it.out), options.documents)
    if not all(it.asked[name] for name in recorded):
        sys.exit("The journal has a call that the server never saw.")
    again = sum(it.asked[name] - 1 for name in recorded)
    print(
        f"kill -9: {len(recorded):,} calls were recorded, and the server saw "
        f"{again} of them again. It saw {it.asked.total():,} "
        f"requests for {len(it.asked):,} calls; the rest were in flight at the kill."
    )


def memory(options):
    for count in (options.documents, options.many):
        with trial(count, 0, options) as it:
            peak = it.finish(it.start(*it.docs), count)
            size = (it.out / "journal.db").stat().st_size / 1e6
        print(f"memory: {count:,} documents: driver's peak {peak:.0f} MB, journal {size:.0f} MB")


def rows(options):
    def quote(request):
        model.requests.clear()
        if next(calls) == texts // 10:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        return answer(request)

    texts = options.texts or options.rows
    model, calls, peaks = scripted(quote), itertools.count(1), []
    with tempfile.TemporaryDirectory() as scratch:
        with open(table := Path(scratch, "tickets.csv"), "w") as file:
            file.write("id,text\n")
            file.writelines(
                f"{n},Report {n % texts} of a late parcel\n" for n in range(options.rows)
            )
        how = {"rows": "text", "schema": {"title": "str"}, "model": model, "engine": "inline"}
        batch = process_documents(table, out=Path(scratch, "out"), **how)
    if (batch.counts.ok, batch.counts.flagged) != (options.rows, 0):
        sys.exit(f"The batch went wrong: {batch}")
    early, late = (it / 1000 for it in (*peaks, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
    print(
        f"rows: peak memory {early:.0f} MB after {texts // 10:,} calls, and {late:.0f} MB "
        f"after {options.rows:,} rows, with the outputs written"
    )


if __name__ == "__main__":
    parts = {"speed": speed, "kill": kill, "memory": memory, "rows": rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="speed|kill|memory|rows")
    parser.add_argument("--documents", type=int, default=2000)
    parser.add_argument("--many", type=int, default=20_000)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--texts", type=int, help="how many of the rows differ (default: all)")
    parser.add_argument("--concurrency", type=int, default=100)
    parser.add_argument("--latency-s", type=float, default=1.0)
    parser.add_argument("--engine", default="ray")
    arguments = parser.parse_args()
    for part in arguments.parts or ("speed", "kill", "memory"):
        parts[part](arguments)

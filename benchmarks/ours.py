"""Runs one scenario as a user would, and prints a JSON line of measurements.

python benchmarks/ours.py SCENARIO '{"params": {...}, "engine": "inline", ...}'

`server` starts a model: the flags of peers/provider.py, or "tests" for the tests' loopback server.
`memory` samples the proportional set size of this process and all of Ray's, which costs CPU.
"""

import json
import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from itertools import pairwise
from pathlib import Path
from statistics import median

import psutil
from peers.provider import serving

from hubbub import run
from hubbub.journal.eventlog import read_events

HERE = Path(__file__).parent
TESTS_SERVER = (
    "from support.model_server import ModelServer\n"
    "with ModelServer() as server: print(server.url, flush=True); input()"
)


def sample_memory(samples):
    while True:
        total = 0
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            with suppress(psutil.Error):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.rss)
        samples.append(total / 2**20)
        time.sleep(1)


def main(scenario, options):
    samples, read_stats = [], dict
    if options.pop("memory", False):
        threading.Thread(target=sample_memory, args=[samples], daemon=True).start()
    with ExitStack() as stack:
        if (flags := options.pop("server", None)) == "tests":
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [sys.executable, "-c", TESTS_SERVER]
            server = stack.enter_context(
                subprocess.Popen(command, cwd=HERE.parent / "tests", **pipes)
            )
            stack.callback(server.terminate)
            options["base_url"] = server.stdout.readline().strip()
        elif flags is not None:
            options["base_url"], read_stats = stack.enter_context(serving(flags))
        os.environ["ANTHROPIC_API_KEY"] = "dummy"
        out = Path(stack.enter_context(tempfile.TemporaryDirectory()), "run")
        cpu_s = []

        def hear(event):
            """The driver's CPU time, from the first call's end to the run's."""
            if event["type"] == "trace_span" and (not cpu_s or event["kind"] == "episode"):
                cpu_s.append(time.process_time())

        result = run(scenario, out=out, **options, on_event=hear if flags else None)
        served = read_stats()
        timeouts = sum(event.get("code") == "timeout" for event in read_events(out))
        if result.status != "finished" or result.failures:
            sys.exit(f"{scenario}: {result.failures} failures, {result.error}")
        with closing(sqlite3.connect(out / "journal.db")) as db:
            totals = "SELECT sum(steps), sum(messages), sum(length(covered)) FROM ticks"
            steps, messages, kept = db.execute(totals).fetchone()
            starts = [at for (at,) in db.execute("SELECT started FROM ticks ORDER BY tick")]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    row = {"ticks": result.ticks, "steps": steps, "messages": messages, "journal_bytes": kept}
    row |= {"tick_s": median([b - a for a, b in pairwise(starts)] or [result.timing.run_s])}
    row |= {"calls": result.usage.calls, "steps_per_s": steps / result.timing.run_s}
    row |= {"peak_rss_mb": peak / (2**20 if sys.platform == "darwin" else 2**10)}
    row |= {"all_mb": max(samples, default=None), "timeouts": timeouts} | served
    row |= {"trimmed": result.validity["trimmed"]}
    row |= {"cpu_s": cpu_s[-1] - cpu_s[0]} if cpu_s else {}
    print(json.dumps(row | result.timing | result.outcome))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))

"""Runs one scenario as a user would, and prints a JSON line of measurements.

python benchmarks/ours.py SCENARIO '{"params": {...}, "engine": "inline", ...}'

`server` starts a model: "slow" is the peers' 1 s mock, "instant" the tests' loopback server.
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
from pathlib import Path

import psutil

from hubbub import run

HERE = Path(__file__).parent
INSTANT = (
    "from support.model_server import ModelServer\n"
    "with ModelServer() as server: print(server.url, flush=True); input()"
)
SERVERS = {"slow": [HERE / "peers" / "mock_server.py"], "instant": ["-c", INSTANT]}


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
    samples = []
    if options.pop("memory", False):
        threading.Thread(target=sample_memory, args=[samples], daemon=True).start()
    with ExitStack() as stack:
        if kind := options.pop("server", None):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [sys.executable, *SERVERS[kind]]
            server = stack.enter_context(
                subprocess.Popen(command, cwd=HERE.parent / "tests", **pipes)
            )
            stack.callback(server.terminate)
            options["base_url"] = server.stdout.readline().strip()
            os.environ["ANTHROPIC_API_KEY"] = "dummy"
        out = Path(stack.enter_context(tempfile.TemporaryDirectory()), "run")
        result = run(scenario, out=out, **options)
        if result.status != "finished" or result.failures:
            sys.exit(f"{scenario}: {result.failures} failures, {result.error}")
        with closing(sqlite3.connect(out / "journal.db")) as db:
            totals = "SELECT sum(steps), sum(messages), sum(length(covered)) FROM ticks"
            steps, messages, kept = db.execute(totals).fetchone()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    row = {"ticks": result.ticks, "steps": steps, "messages": messages, "journal_bytes": kept}
    row |= {"calls": result.usage.calls, "steps_per_s": steps / result.timing.run_s}
    row |= {"peak_rss_mb": peak / (2**20 if sys.platform == "darwin" else 2**10)}
    row |= {"all_mb": max(samples, default=None)}
    print(json.dumps(row | result.timing | result.outcome))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))

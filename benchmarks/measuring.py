"""Runs contenders in turn, each in a process of its own, and prints their figures."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent


def ours(scenario, params=None, **options):
    return [HERE / "ours.py", scenario, json.dumps({"params": params} | options)]


def peer(name, *arguments):
    return [HERE / "peers" / f"{name}.py", *map(str, arguments)]


def measure(rounds, **contenders):
    """The median of each figure of each contender, which take turns.

    A run of under a second catches the machine in one mood, so a turn has five of those.
    """
    rows = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, command in contenders.items():
            for _ in range(5):
                done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
                if done.returncode:
                    sys.exit(f"{name} failed:\n{done.stderr}")
                rows[name].append(json.loads(done.stdout.splitlines()[-1]))
                if rows[name][-1].get("run_s", 1) >= 1:
                    break
    return [
        {
            key: median(row[key] for row in own) if isinstance(value, int | float) else value
            for key, value in own[0].items()
        }
        for own in rows.values()
    ]


def say(what, figure, beside=""):
    print(f"  {what:44} {figure:>20}   {beside}", flush=True)

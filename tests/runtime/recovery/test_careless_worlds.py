"""A careless world that is killed and taken up has two endings: its digest, or a clear refusal."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support import careless_runs
from support.careless import HABITS

JOBS = [f"run:{seed}:2" for seed in range(12)] + ["sweep:12:2", "fork:13:2", "ray:16:1", "ray:3:1"]


def test_careless_worlds_end_with_the_plain_digest_or_a_refusal_that_names_the_cause():
    tests = str(Path(careless_runs.__file__).parents[1])
    command = [sys.executable, "-m", "support.careless_runs", *JOBS]
    environment = os.environ | {"PYTHONHASHSEED": "0", "PYTHONPATH": tests}

    said = subprocess.check_output(command, env=environment, text=True, timeout=900)

    storms = [json.loads(line) for line in said.splitlines()]
    assert [careless_runs.broken_promise(it) for it in storms] == [None] * len(JOBS)
    assert {name for it in storms for name in it["habits"]} == set(HABITS)
    for kind in ("run", "ray"):
        assert any(it["kills"] and it["stormy"]["restores"] for it in storms if it["kind"] == kind)

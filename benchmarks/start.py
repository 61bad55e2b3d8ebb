"""The wait from starting a process to its first tick, as a JSON line.

python benchmarks/start.py ray | inline | ray-alone
"""

import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing

# Ray with the same switches, and nothing on it.
RAY_ALONE = (
    "import asyncio, time\n"
    "from hubbub.runtime.ray.cluster import connect\n"
    "asyncio.run(connect(None)); print(time.time())"
)

with tempfile.TemporaryDirectory() as out:
    began = time.time()
    if sys.argv[1] == "ray-alone":
        ready = float(subprocess.check_output([sys.executable, "-c", RAY_ALONE]).split()[-1])
    else:
        command = ["-m", "hubbub", "run", "town", "--ticks", "1", "--engine", sys.argv[1]]
        subprocess.run([sys.executable, *command, "--out", out], check=True, capture_output=True)
        with closing(sqlite3.connect(f"{out}/journal.db")) as db:
            [ready] = db.execute("SELECT started FROM ticks").fetchone()
print(json.dumps({"start_s": ready - began}))

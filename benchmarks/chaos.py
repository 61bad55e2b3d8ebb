"""Kill parts of runs at random moments, and check that nothing is lost or paid for twice.

    python benchmarks/chaos.py [--kills 100] [--seed 0]

The model is a loopback server. The exit code is 1 if any run breaks a promise.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

VICTIMS = {"host": 35, "arbiter": 30, "driver": 31, "gcs_server": 2, "raylet": 2}
KILLS_A_RUN = 20


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "HUBBUB_"))]:
        del os.environ[name]
    os.environ |= {"ANTHROPIC_API_KEY": "sk-dummy", "NO_PROXY": "127.0.0.1"}
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    from support.chaos import storm

    rng = random.Random(options.seed)
    deck = list(Counter(VICTIMS).elements()) * -(-options.kills // sum(VICTIMS.values()))
    victims = rng.sample(deck, options.kills)
    began, storms = time.monotonic(), []
    for first in range(0, len(victims), KILLS_A_RUN):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)  # Away from any .env.
            it = storm(folder, rng.randrange(10**6), victims[first : first + KILLS_A_RUN])
            os.chdir("/")
        storms.append(it)
        print(
            f"run {len(storms)}: {it.kills.total()} kills, "
            f"{'the same' if it.digest == it.calm_digest else 'ANOTHER'} digest, "
            f"{it.requests} requests ({it.calm_requests} undisturbed, {it.allowed} allowed)",
            flush=True,
        )
    kills = sum((it.kills for it in storms), Counter())
    kept = sum(it.digest == it.calm_digest and it.requests <= it.allowed for it in storms)
    repeated = sum(it.requests - it.calm_requests for it in storms)
    print(
        f"{kills.total()} kills ({', '.join(f'{n} {who}' for who, n in kills.most_common())}) "
        f"in {time.monotonic() - began:.0f} s: {kept} of {len(storms)} runs kept both promises. "
        f"{repeated} requests were repeated, {repeated / kills.total():.2f} for each kill."
    )
    return kept != len(storms)


if __name__ == "__main__":
    sys.exit(main())

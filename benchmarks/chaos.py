"""Kill parts of runs at random moments, and check that nothing is lost, repeated or paid twice.

    python benchmarks/chaos.py [--kills 300] [--seed 0]

Two kinds of storm blow side by side. In one, real command lines call a loopback model, and lose
hosts, arbiters, drivers and Ray itself. In the other, careless worlds with sets, globals, threads
and write tools are run, swept and forked. The exit code is 1 if any of them breaks a promise.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from itertools import count
from pathlib import Path

TESTS = str(Path(__file__).resolve().parents[1] / "tests")
VICTIMS = {"host": 7, "arbiter": 5, "driver": 6, "gcs_server": 1, "raylet": 1}
KILLS_A_COMMAND = 20
KILLS_A_CARELESS_WORLD = 6
# Their shares of all kills. The rest go to the command lines, where a kill takes far longer.
ON_CARELESS = {"run": 5 / 15, "sweep": 4 / 15, "fork": 3 / 15, "ray": 1 / 15}


def storm_commands(rng, kills):
    """Yields each run's kills by victim, its repeated requests, and the promise that it broke."""
    from support.chaos import storm

    deck = list(Counter(VICTIMS).elements()) * -(-kills // sum(VICTIMS.values()))
    victims = rng.sample(deck, kills)
    for first in range(0, kills, KILLS_A_COMMAND):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):  # Away from any .env.
            it = storm(folder, rng.randrange(10**6), victims[first : first + KILLS_A_COMMAND])
        broken = "another digest" if it.digest != it.calm_digest else None
        broken = broken or ("paid twice" if it.requests > it.allowed else None)
        print(f"bazaar: {it.kills.total()} kills, {broken or 'the same digest'}", flush=True)
        yield it.kills, it.requests - it.calm_requests, broken


def storm_careless(first_seed, wanted):
    """As `storm_commands`. A world that is refused ends before all its kills, so more follow."""
    from support.careless_runs import broken_promise

    seeds, environment = (
        count(first_seed),
        os.environ | {"PYTHONHASHSEED": "0", "PYTHONPATH": TESTS},
    )
    while wanted := +wanted:
        jobs = [
            f"{kind}:{next(seeds)}:{min(KILLS_A_CARELESS_WORLD, kills - done)}"
            for kind, kills in wanted.items()
            for done in range(0, kills, KILLS_A_CARELESS_WORLD)
        ]
        command = [sys.executable, "-m", "support.careless_runs", *jobs]
        with subprocess.Popen(command, env=environment, cwd=TESTS, stdout=subprocess.PIPE) as it:
            for world in map(json.loads, it.stdout):
                kind, kills, broken = world["kind"], world["kills"], broken_promise(world)
                ending = (
                    f"refused for {world['causes'][0]}" if world["causes"] else "the same digest"
                )
                print(
                    f"careless {kind} {world['seed']}: {kills} kills, {broken or ending}",
                    flush=True,
                )
                wanted[kind] -= kills
                repeated = world["stormy"]["requests"] - world["calm"]["requests"]
                yield Counter({f"careless {kind}": kills}), repeated * (not world["causes"]), broken
        if it.returncode:
            raise SystemExit("The careless worlds' process failed.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "HUBBUB_"))]:
        del os.environ[name]
    os.environ |= {"ANTHROPIC_API_KEY": "sk-dummy", "NO_PROXY": "127.0.0.1"}
    sys.path.insert(0, TESTS)

    began, rng = time.monotonic(), random.Random(options.seed)
    careless = Counter({kind: int(options.kills * it) for kind, it in ON_CARELESS.items()})
    with ThreadPoolExecutor(1) as aside:
        others = aside.submit(list, storm_careless(1000 * options.seed, careless))
        storms = [*storm_commands(rng, options.kills - careless.total()), *others.result()]
    kills = sum((it[0] for it in storms), Counter())
    repeated, broken = sum(it[1] for it in storms), sum(bool(it[2]) for it in storms)
    print(
        f"{kills.total()} kills ({', '.join(f'{n} {who}' for who, n in kills.most_common())}) in "
        f"{time.monotonic() - began:.0f} s: {len(storms) - broken} of {len(storms)} runs kept "
        f"every promise. {repeated} requests were repeated, "
        f"{repeated / kills.total():.2f} for each kill."
    )
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())

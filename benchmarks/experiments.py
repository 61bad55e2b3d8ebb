"""Times rule-played games of werewolf through a real sweep, and checks the ten exact win rates.

python benchmarks/experiments.py [--games 2000] [--seeds 500] [--engine ray|inline]

The timed sweep is the whole command, from the start of Python to its plots. A win rate passes if
an exact binomial test does not reject it at 0.5%, which is 5% over all ten.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path
from time import monotonic

from scipy.stats import binomtest

import hubbub


def time_games(games, engine, out):
    words = f"sweep werewolf --seeds {games} --engine {engine} --json --out".split()
    began = monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "hubbub", *words, out], stdout=subprocess.PIPE, check=True
    )
    seconds, used = monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    document = json.loads(done.stdout)
    print(
        f"{document['episodes']['finished']:,} games on {engine}: {seconds:.1f} s in all, "
        f"{document['timing']['run_s']:.1f} s of it playing; "
        f"{used.ru_utime + used.ru_stime:.1f} s of the command's own CPU."
    )


def check_rates(seeds, engine, out):
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    from support.werewolf_rates import EXACT

    print(f"\nplayers  wolves  doctor  exact   ours over {seeds:,} games     p")
    passed = True
    for players, wolves in dict.fromkeys(case[:2] for case in EXACT):
        result = hubbub.sweep(
            "werewolf",
            {"players": players, "wolves": wolves, "talk": 0},
            vary={"doctor": [False, True]},
            seeds=seeds,
            engine=engine,
            plots=False,
            out=out / f"{players}-{wolves}",
        )
        for condition in result.conditions:
            doctor, won = condition.varied["doctor"], condition.means["village_won"]
            exact = float(Fraction(EXACT[players, wolves, doctor]))
            p = binomtest(round(won.mean * won.n), won.n, exact).pvalue
            passed &= won.n == seeds and p > 0.05 / len(EXACT)
            ours = f"{won.mean:.4f} [{won.low:.4f}, {won.high:.4f}]"
            print(f"{players:<8} {wolves:<7} {doctor!s:<7} {exact:.4f}  {ours}  {p:.3f}")
    print("All ten agree." if passed else "A win rate is off.")
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--games", type=int, default=2000, help="how many to time; 0 for none")
    parser.add_argument("--seeds", type=int, default=500, help="for each win rate; 0 for none")
    parser.add_argument("--engine", choices=["ray", "inline"], default="ray")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.games:
            time_games(given.games, given.engine, Path(scratch, "timed"))
        if given.seeds and not check_rates(given.seeds, given.engine, Path(scratch)):
            sys.exit(1)


if __name__ == "__main__":
    main()

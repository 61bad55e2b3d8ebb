"""Array crowds beside Mesa, AMBER and bare NumPy. `run.py` runs these."""

import sys
from statistics import fmean, stdev

from measuring import HERE, measure, ours, peer, say

CHECKSUM = "720102:331614:334440:333946"
SCHELLING = {"agents": 8000, "size": 100, "radius": 2, "homophily": 0.4}
SEEDS = 100


def say_rates(names, rows):
    """The first two rows are Hubbub's, inline and on Ray."""
    for name, row in zip(names, rows, strict=True):
        inline, ray = (own["steps_per_s"] / row["steps_per_s"] for own in rows[:2])
        beside = f"Hubbub is {inline:.2f} times this inline, and {ray:.2f} on Ray"
        say(name, f"{row['steps_per_s']:,.0f} steps/s", "" if row in rows[:2] else beside)
    say("journal", f"{rows[0]['journal_bytes'] / rows[0]['steps']:.1f} bytes a step")


def arrays(rounds):
    """gossip as an array crowd, 100,000 agents, 10 ticks"""
    params = {"agents": 100_000, "arrays": True}
    rows = measure(
        rounds,
        inline=ours("gossip", params, engine="inline"),
        ray=ours("gossip", params, engine="ray"),
        **{name: peer(f"gossip_{name}", 100_000, 10) for name in ("mesa", "amber", "numpy")},
    )
    if wrong := {row["checksum"] for row in rows} - {CHECKSUM}:
        sys.exit(f"A contender gave the checksum {wrong.pop()}")
    say_rates(["Hubbub inline", "Hubbub on Ray", "Mesa", "AMBER", "bare NumPy"], rows)


def ten_million(rounds):
    """gossip as an array crowd, 10,000,000 agents, 5 ticks"""
    params = {"agents": 10_000_000, "arrays": True}
    runs = {it: ours("gossip", params, ticks=5, memory=True, engine=it) for it in ("inline", "ray")}
    *rows, bare = measure(rounds, **runs, numpy=peer("gossip_numpy", 10_000_000, 5))
    for name, row in zip(["Hubbub inline", "Hubbub on Ray"], rows, strict=True):
        if row["checksum"] != bare["checksum"]:
            sys.exit(f"{name} gave the checksum {row['checksum']}")
        memory_gb = max(row["all_mb"], row["peak_rss_mb"]) / 1024
        say(name, f"{row['run_s'] / 5:.2f} s a tick", f"{memory_gb:.2f} GB in all processes")
    say("bare NumPy", f"{bare['run_s'] / 5:.2f} s a tick")


def schelling(rounds):
    """schelling, 8,000 agents on 100 by 100, radius 2, 20 ticks"""
    rows = measure(
        rounds,
        inline=ours("schelling", SCHELLING, engine="inline"),
        ray=ours("schelling", SCHELLING, engine="ray"),
        mesa=peer("schelling_mesa", *SCHELLING.values(), 20, 0),
    )
    say_rates(["Hubbub inline", "Hubbub on Ray", "Mesa"], rows)
    say("ticks", ", ".join(f"{row['steps'] / SCHELLING['agents']:.0f}" for row in rows))


def segregation(rounds):
    """schelling's final segregation, 720 agents on 30 by 30, radius 2, over 100 seeds"""
    from hubbub import run_many

    params = SCHELLING | {"agents": 720, "size": 30}
    command = peer("schelling_mesa", *params.values(), 20, *range(SEEDS))
    results = run_many("schelling", [params], seeds=SEEDS, engine="inline")
    finals = [[result.outcome["segregation"] for result in results]]
    finals += [row["finals"] for row in measure(1, same=command, turn=[*command, "--in-turn"])]
    names = ["Hubbub", "Mesa, on the same rules", "Mesa, moving in turn"]
    for name, values in zip(names, finals, strict=True):
        error = stdev(values) / SEEDS**0.5
        say(name, f"{fmean(values):.4f} ± {error:.4f}", f"standard deviation {stdev(values):.4f}")


def mixed(rounds):
    """1,000,000 array agents and 100 on a 1 s model, 5 ticks"""
    options = {"server": "--sigma 0", "model": "anthropic:mock-model"}
    runs = {it: ours(f"{HERE}/worlds.py:mixed", engine=it, **options) for it in ("inline", "ray")}
    for name, row in zip(["Hubbub inline", "Hubbub on Ray"], measure(rounds, **runs), strict=True):
        say(
            name,
            f"{row['run_s'] / row['ticks']:.2f} s a tick",
            f"{row['tick_s']:.2f} s for the median tick",
        )


WORK = {it.__name__: it for it in (arrays, ten_million, schelling, segregation, mixed)}

"""Measures Hubbub and its peers in turn on the same work, and prints medians and ratios.

    make bench                      everything, three times
    make bench ARGS="think sparse"  some of it

Every measurement is a process of its own. On both sides the clock runs from the first tick to the
last, so imports and set-up are left out alike. Run it with nothing else running.
"""

import argparse
import sys
from functools import partial, wraps

import arrays
import pace
from measuring import HERE, measure, ours, peer, say

CHECKSUMS = {
    1000: "743235:3348:3301:3351",
    100_000: "720102:331614:334440:333946",
    1_000_000: "96:1675784:1660892:1663324",
}


def say_gossip(agents, names, rows):
    for name, row in zip(names, rows, strict=True):
        if row["checksum"] != CHECKSUMS[agents]:
            sys.exit(f"{name} gave the checksum {row['checksum']}")
        ratio = rows[0]["steps_per_s"] / row["steps_per_s"]
        beside = "" if row is rows[0] else f"Hubbub is {ratio:.2f} times this"
        say(name, f"{row['steps_per_s']:,.0f} steps/s", beside)


def crowd(rounds):
    """gossip, 100,000 agents, 10 ticks"""
    rows = measure(
        rounds,
        ray=ours("gossip", {"agents": 100_000}),
        mesa=peer("gossip_mesa", 100_000, 10),
        plain=peer("gossip_plain", 100_000, 10),
    )
    say_gossip(100_000, ["Hubbub on Ray", "Mesa", "a plain loop"], rows)
    say("journal", f"{rows[0]['journal_bytes'] / rows[0]['steps']:.1f} bytes a step")


def small(rounds):
    """gossip, 1,000 agents, 10 ticks"""
    peers = ["autogen", "langgraph", "langgraph_sqlite", "mesa"]
    rows = measure(
        rounds,
        inline=ours("gossip", {"agents": 1000}, engine="inline"),
        **{name: peer(f"gossip_{name}", 1000, 10) for name in peers},
    )
    names = ["Hubbub inline", "AutoGen core", "LangGraph", "LangGraph with SQLite", "Mesa"]
    say_gossip(1000, names, rows)


def million(rounds):
    """gossip, 1,000,000 agents, 5 ticks, on Ray"""
    large, smaller = measure(
        rounds,
        million=ours("gossip", {"agents": 1_000_000}, ticks=5, memory=True),
        smaller=ours("gossip", {"agents": 100_000}, ticks=5),
    )
    say_gossip(1_000_000, ["Hubbub"], [large])
    say("a tick", f"{large['run_s'] / 5:.2f} s")
    say("all processes, Ray's too", f"{large['all_mb'] / 1024:.2f} GB")
    say(
        "cost per step over that at 100,000", f"{smaller['steps_per_s'] / large['steps_per_s']:.2f}"
    )


def think(rounds):
    """500 agents, 4 ticks, a 1 s model: the ideal is 4 s"""
    options = {"server": "--sigma 0", "model": "anthropic:mock-model", "concurrency": 500}
    peers = ["asyncio", "autogen", "agentscope", "langgraph", "raw_http"]
    rows = measure(
        rounds,
        **{name: peer(f"think_{name}", 500, 4, "--transport", "aiohttp") for name in peers},
        **{f"hosts{n}": ours(f"{HERE}/worlds.py:think", hosts=n, **options) for n in (1, 2)},
    )
    names = ["bare asyncio and the SDK", "AutoGen core", "AgentScope", "LangGraph"]
    names += ["aiohttp without the SDK", "Hubbub, one host", "Hubbub, two hosts"]
    for name, row in zip(names, rows, strict=True):
        say(
            name,
            f"{row['run_s']:.2f} s",
            f"{row['run_s'] / rows[0]['run_s']:.2f} times the bare loop",
        )


def sdk(rounds):
    """the Claude Agent SDK, 8 agents, 20 ticks, an instant model"""
    options = {"server": "tests", "model": "claude-haiku-5-5", "engine": "inline"}
    once, *rows = measure(
        rounds,
        one_shot=peer("sdk_one_shot", 8, 4),
        **{f"s{n}": ours(f"{HERE}/worlds.py:bids", {"schemas": n}, **options) for n in (1, 2)},
    )
    say("a one-shot query() for each ask", f"{once['asks_per_s']:.1f} asks/s")
    for name, row in zip(["Hubbub", "Hubbub, two alternating schemas"], rows, strict=True):
        rate = row["calls"] / row["run_s"]
        say(name, f"{rate:.1f} asks/s", f"{rate / once['asks_per_s']:.1f} times one-shots")


def sparse(rounds):
    """10 agents awake, on two Ray hosts"""
    world = f"{HERE}/worlds.py:sparse"
    few, many = measure(
        rounds, **{f"n{n}": ours(world, {"agents": n}, hosts=2) for n in (10, 100_000)}
    )
    say("of 10", f"{few['run_s'] / few['ticks'] * 1000:.2f} ms a tick")
    ratio = f"{many['run_s'] / few['run_s']:.2f} times"
    say("of 100,000", f"{many['run_s'] / many['ticks'] * 1000:.2f} ms a tick", ratio)


def broadcast(rounds):
    """one 1 KB publish a tick to 100,000 subscribers, on Ray"""
    [row] = measure(rounds, ray=ours(f"{HERE}/worlds.py:broadcast"))
    say("a tick", f"{row['run_s'] / row['ticks']:.2f} s")
    say("read a tick", f"{row['decisions'] / row['ticks']:,.0f}")
    say("messages journaled a tick", f"{row['messages'] / row['ticks']:,.0f}")


def long(rounds):
    """gossip, 10 agents, inline"""
    runs = {
        f"t{n}": ours("gossip", {"agents": 10}, ticks=n, engine="inline") for n in (10**4, 10**5)
    }
    for row in measure(rounds, **runs):
        rate = f"{row['ticks'] / row['run_s']:,.0f} ticks/s"
        say(f"{row['ticks']:,.0f} ticks", rate, f"peak memory {row['peak_rss_mb']:.0f} MB")


def start(rounds):
    """from the command to the first tick of town"""
    commands = {name: [HERE / "start.py", name] for name in ("ray-alone", "ray", "inline")}
    names = ["the private Ray alone", "Hubbub on Ray, nine actors", "Hubbub inline"]
    for name, row in zip(names, measure(rounds, **commands), strict=True):
        say(name, f"{row['start_s']:.2f} s")


WORK = {f.__name__: f for f in (crowd, small, million, think, sdk, sparse, broadcast, long, start)}
WORK |= arrays.WORK
WORK |= {name: wraps(work)(partial(pace.run, name)) for name, work in pace.WORK.items()}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", nargs="*", metavar="|".join(WORK))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.work) - set(WORK):
        parser.error(f"there is no work named {', '.join(unknown)}")
    for name in arguments.work or WORK:
        print(f"{name}: {WORK[name].__doc__}", flush=True)
        WORK[name](arguments.rounds)

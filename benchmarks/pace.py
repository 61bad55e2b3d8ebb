"""Measures model-played worlds at default settings: their pace, their price, and how they grow.

    python benchmarks/pace.py              Hubbub alone, once
    python benchmarks/pace.py uneven cpu   some of it
    python benchmarks/pace.py --peers      the peers alone, with the Python in .bench

The server is peers/provider.py. Run it with nothing else running.
"""

import argparse
import sys

from measuring import HERE, measure, ours, peer, say

MODEL = "anthropic:claude-haiku-5-5"
PEERS = {"asyncio": "bare asyncio and the SDK", "autogen": "AutoGen core", "langgraph": "LangGraph"}


def crowd(agents, ticks, server, *, timeout_s=None, rules=False):
    """Hubbub's command and the peers'. A peer sends all at once, and retries a 429 for ever."""
    params = {"agents": agents, "rules": rules}
    options = {"ticks": ticks, "server": server, "model": MODEL, "request_timeout_s": timeout_s}
    flags = ["--transport", "aiohttp", "--server", server, *["--rules"] * rules]
    flags += ["--timeout-s", timeout_s] if timeout_s else ["--retries", 1000]
    return {"Hubbub": ours(f"{HERE}/worlds.py:think", params, **options)} | {
        label: peer(f"think_{name}", agents, ticks, *flags) for name, label in PEERS.items()
    }


def say_pace(take):
    for name, row in take.items():
        refused = row["refused"] / (row["refused"] + row["requests"])
        # A contender that lost calls has not done the work, so it has no pace.
        lost = row["timeouts"] if name != "Hubbub" else 0
        figure = f"{lost:.0f} calls lost" if lost else f"{row['floor_s'] / row['run_s']:.2f}"
        beside = f"{row['run_s']:.1f} s, {refused:.1%} refused, {row['timeouts']:.0f} time-outs"
        say(name, figure, f"{beside}, {row['peak_in_flight']:.0f} at once")


def uneven(take):
    """300 agents, 6 ticks, uneven latency, no limit: the share of the floor's pace"""
    say_pace(take(crowd(300, 6, "--median 1")))


def metered(take):
    """400 agents, 5 ticks, 2,400 requests a minute: the share of the floor's pace"""
    say_pace(take(crowd(400, 5, "--median 1 --rpm 2400")))


def unstated(take):
    """the same limit, with no header that states it: the share of the floor's pace"""
    # The peers read no such header anyway.
    say_pace(take({"Hubbub": crowd(400, 5, "--median 1 --rpm 2400 --unstated")["Hubbub"]}))


def slots(take):
    """150 agents, a server with two slots, a 5 s time-out: the share of the floor's pace"""
    say_pace(take(crowd(150, 1, "--median 0.25 --sigma 0 --slots 2", timeout_s=5)))


def prefix(take):
    """200 agents, 2 ticks, shared rules and then a persona: the input's price over its plain one"""
    for name, row in take(crowd(200, 2, "--median 0.2 --sigma 0", rules=True)).items():
        say(name, f"{row['input_units'] / row['input_tokens']:.2f}", f"{row['run_s']:.1f} s")


def history(take):
    """werewolf with long talk: the input's price over its plain one"""
    options = {"server": "--median 0 --words 200", "model": MODEL, "engine": "inline"}
    for name, row in take(
        {"Hubbub": ours("werewolf", {"players": 12, "talk": 12}, **options)}
    ).items():
        cold = f"{row['cold']:.0f} of {row['with_history']:.0f} long histories were not read"
        cold += f", {row['trimmed']:.0f} of them just trimmed"
        say(name, f"{row['input_units'] / row['input_tokens']:.2f}", cold)


def cpu(take):
    """500 agents, 10 ticks, an instant server"""
    server, world = "--median 0", f"{HERE}/worlds.py:think"
    options = {"ticks": 10, "server": server, "model": MODEL}
    contenders = {
        "Hubbub inline": ours(world, engine="inline", **options),
        "Hubbub's driver, with a host on Ray": ours(world, hosts=1, **options),
        "aiohttp without the SDK": peer("think_raw_http", 500, 10, "--server", server),
    }
    for name, row in take(contenders, alone=False).items():
        rate = f"{row['calls'] / row['run_s']:,.0f} calls a second"
        say(name, f"{row['cpu_s'] / row['calls'] * 1e6:.0f} µs of CPU a call", rate)


def growth(take):
    """the same work at 10 times the size, inline"""
    cases = {"churn": (300, 3000), "asks": (100, 1000), "view": (10_000,)}
    rows = take(
        {
            f"Hubbub {case} {size}": [HERE / "growth.py", case, str(size)]
            for case, sizes in cases.items()
            for size in sizes
        }
    )
    if not rows:
        return
    short, long, few, many, view = rows.values()
    say(
        "spawns and removals, 10 times the ticks",
        f"{long['cpu_s'] / short['cpu_s']:.1f} times the CPU",
    )
    each = many["cpu_s"] / many["calls"] / (few["cpu_s"] / few["calls"])
    say("a call in 1,000 ticks, against one in 100", f"{each:.2f} times the CPU")
    exported = f"{many['export_cpu_s'] / few['export_cpu_s']:.1f} times the CPU"
    say(
        "export, 10 times the ticks",
        exported,
        f"{many['bytes'] / few['bytes']:.1f} times the bytes",
    )
    say("10,000 waiting agents, a 2,000-key view", f"{view['peak_rss_mb'] / 1024:.2f} GB")


WORK = {f.__name__: f for f in (uneven, metered, unstated, slots, prefix, history, cpu, growth)}


def run(name, rounds, *, hubbub=True, peers=True):
    def take(contenders, alone=True):
        """`alone` is false where the contenders are compared, and so must all run."""
        wanted = {
            label: command
            for label, command in contenders.items()
            if (hubbub if label.startswith("Hubbub") or not alone else peers)
        }
        return dict(zip(wanted, measure(rounds, **wanted), strict=True))

    WORK[name](take)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", nargs="*", metavar="|".join(WORK))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.work) - set(WORK):
        sys.exit(f"There is no work named {', '.join(unknown)}.")
    for name in arguments.work or list(WORK)[: 5 if arguments.peers else None]:
        print(f"{name}: {WORK[name].__doc__}", flush=True)
        run(name, arguments.rounds, hubbub=not arguments.peers, peers=arguments.peers)

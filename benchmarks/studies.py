"""The time of a recall, and of meetings beside a tick for each line.

python benchmarks/studies.py [--items 10000] [--pairs 60] [--latency 0.5] [--engine inline]
"""

import argparse
import asyncio
import json
import math
import statistics
import tempfile
import zlib
from itertools import accumulate
from random import Random
from time import perf_counter, process_time

from hubbub import Agent, Arbiter, Crowd, World, run, scenario
from hubbub.memory import Memory
from hubbub.testing import ScriptedModel

LINES = 6
QUERIES = 200


class Rememberer(Agent):
    """Its words are as unevenly common as a language's, so queries meet long lists of items."""

    def __init__(self, items, embeddings):
        self.items, self.memory = items, Memory(max_items=items, embeddings=embeddings)

    async def step(self, turn):
        words = [f"{rank * 7919 % 65521:x}w" for rank in range(1, 20_000)]
        weights = list(accumulate(1 / rank for rank in range(1, 20_000)))

        def sentence(length):
            return " ".join(turn.rng.choices(words, cum_weights=weights, k=length))

        for _ in range(self.items):
            await self.memory.add(turn, sentence(20), importance=turn.rng.randint(1, 10))
        await self.memory.recall(turn, sentence(8))  # With embeddings, this embeds every item.
        self.times_ms, queries = [], [sentence(8) for _ in range(QUERIES)]
        cpu_began = process_time()
        for query in queries:
            began = perf_counter()
            await self.memory.recall(turn, query)
            self.times_ms.append((perf_counter() - began) * 1000)
        self.cpu_ms = (process_time() - cpu_began) * 1000 / QUERIES

    def outcome(self):
        return sorted(self.times_ms), self.cpu_ms


@scenario
def remembering(items: int, embeddings: str | None = None) -> World:
    return World(Arbiter(), {"ada": Rememberer(items, embeddings)}, ticks=1)


def vectors(request):
    drawn = [Random(zlib.crc32(entry.text.encode())).randbytes(384) for entry in request.entries]
    return json.dumps([[byte - 128 for byte in vector] for vector in drawn])


class Talker(Agent):
    def __init__(self, index):
        self.pair = index // 2

    async def step(self, turn):
        await turn.ask(f"{self.pair} {turn.tick}")

    async def on_meeting(self, turn):
        return await turn.ask(f"{self.pair} {len(turn.meeting)}")


class Convenor(Arbiter):
    def __init__(self, meetings):
        self.meetings = meetings

    def open(self, tick):
        tick.wake([] if self.meetings else tick.agents[tick.number % 2 :: 2])
        for pair in zip(tick.agents[::2], tick.agents[1::2], strict=True) if self.meetings else ():
            tick.meet(pair, turns=LINES)


@scenario
def talking(pairs: int, meetings: bool) -> World:
    return World(Convenor(meetings), Crowd("agent", 2 * pairs, Talker), 1 if meetings else LINES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--pairs", type=int, default=60)
    parser.add_argument("--latency", type=float, default=0.5, help="The median, in seconds.")
    parser.add_argument("--engine", default="inline")
    given = parser.parse_args()
    rng = Random(0)
    waits = [
        [rng.lognormvariate(math.log(given.latency), 0.8) for _ in range(LINES)]
        for _ in range(given.pairs)
    ]

    async def speak(request):
        pair, line = map(int, request.prompt.split())
        await asyncio.sleep(waits[pair][line])
        return "Hello."

    with tempfile.TemporaryDirectory() as out:
        for by, embeddings in (("words", None), ("meaning", "vectors")):
            params = {"items": given.items, "embeddings": embeddings}
            models = {"vectors": ScriptedModel(vectors)}
            result = run(remembering, params, engine="inline", models=models, out=f"{out}/{by}")
            times, cpu_ms = result.outcome["ada"]
            print(
                f"Recall by {by} from {given.items:,} items: median {statistics.median(times):.2f} "
                f"ms, 99th percentile {times[QUERIES * 99 // 100 - 1]:.2f} ms, "
                f"{cpu_ms:.2f} ms of CPU"
            )
        floor = max(map(sum, waits))
        for how, meetings in (("in meetings", True), ("with a tick for each line", False)):
            params, model = {"pairs": given.pairs, "meetings": meetings}, ScriptedModel(speak)
            result = run(talking, params, engine=given.engine, model=model, out=f"{out}/{meetings}")
            assert result.usage.calls == given.pairs * LINES
            print(
                f"{given.pairs} pairs of {LINES} lines {how}: {result.timing.run_s:.2f} s, "
                f"{result.timing.run_s / floor:.2f} times the slowest pair's {floor:.2f} s"
            )


if __name__ == "__main__":
    main()

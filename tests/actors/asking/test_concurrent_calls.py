"""One agent's concurrent asks and calls give one digest, however long each takes."""

import asyncio
import random
import zlib

import pytest
from support.worlds_that_ask import Story

from hubbub import HubbubError, tool
from hubbub.testing import BackendError, ScriptedModel

latencies = random.Random()
LEAVES = ["ask", "ask", "checked", "call", "refused", "offline", "note"]
BRANCHES = ["chain", "gather", "group", "race", "leave", "cancel"]


async def dawdle():
    await asyncio.sleep(latencies.choice([0, 0, 0.001, 0.004]))


@tool(effect="read")
async def look(label: int) -> int:
    await dawdle()
    return label


async def answer(request):
    await dawdle()
    if "refused" in request.prompt:
        return BackendError("bad_request", "No.")
    return str(zlib.crc32(repr(request.entries).encode()))


def program(rng, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice(LEAVES), rng.randrange(1000)
    return rng.choice(BRANCHES), [program(rng, depth - 1) for _ in range(rng.randint(1, 3))]


async def play(node, turn, log):
    kind, content = node

    async def quietly(part):
        try:
            await play(part, turn, log)
        except (HubbubError, ExceptionGroup):
            log.append("failed")

    def check(value):
        log.append("checked")
        return None if len(log) % 2 else f"Not after {len(log)} events."

    if kind == "call":
        log.append(await turn.call(look, label=content))
    elif kind == "note":
        turn.note(f"{len(log)} so far")
    elif kind == "offline":
        log.append(await turn.ask("Rule", int, offline=lambda: len(log), model="offline"))
    elif kind in LEAVES:
        prompt = f"{kind} {content} after {len(log)}"
        log.append(await turn.ask(prompt, check=check if kind == "checked" else None))
    elif kind == "chain":
        for part in content:
            await quietly(part)
    elif kind == "gather":
        await asyncio.gather(*(play(part, turn, log) for part in content))
    elif kind == "group":
        async with asyncio.TaskGroup() as group:
            for part in content:
                group.create_task(play(part, turn, log))
    else:
        tasks = [asyncio.create_task(quietly(part)) for part in content]
        if kind == "race":
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        else:
            await turn.ask("Meanwhile")
        for task in tasks if kind != "leave" else ():
            task.cancel()


@pytest.mark.parametrize("seed", range(12))
def test_any_tangle_of_calls_has_one_digest_and_replays(seed):
    async def step(turn):
        log = []
        await play(("chain", [program(turn.rng, 4)]), turn, log)
        if turn.tick == 0:
            return log
        return [log, await turn.ask("What do you remember?")]

    story, digests = Story(step, agents=2, ticks=2), set()
    for concurrency in (64, 2):
        latencies.seed(seed * 100 + concurrency)
        result = story.run(ScriptedModel(answer), seed=seed, concurrency=concurrency)
        assert (result.status, result.failures) == ("finished", 0)
        digests.add(result.digest)

    assert len(digests) == 1
    assert story.replays()


def test_gathered_asks_fly_together_see_one_context_and_are_remembered_in_order():
    both = asyncio.Barrier(2)

    async def slow_first(request):
        if request.prompt != "3":
            await both.wait()
            await asyncio.sleep(0.02 * (request.prompt == "1"))
        return f"r{request.prompt}"

    async def step(turn):
        await asyncio.gather(turn.ask("1"), turn.ask("2"))
        await turn.ask("3")

    model = ScriptedModel(slow_first)
    Story(step).run(model)

    seen = [" ".join(entry.text for entry in request.entries) for request in model.requests]
    assert seen == ["1", "2", "1 r1 2 r2 3"]

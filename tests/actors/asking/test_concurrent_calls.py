"""One agent's concurrent asks and calls give one digest, however long each takes."""

import asyncio
import random
import time
import zlib

import pytest
from support.worlds_that_ask import Story

from hubbub import HubbubError, fork, tool
from hubbub.journal.reader import RunFolder
from hubbub.journal.sql.orders import ISSUED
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


async def jostle():
    await asyncio.to_thread(time.sleep, random.Random().random() / 100)


async def after_threads(turn):
    async def one(n):
        await jostle()
        return await turn.ask(f"Point {n}?"), await turn.call(look, label=n)

    return await asyncio.gather(*map(one, range(4)))


async def the_same_prompt_after_timers(turn):
    async def one(n):
        await asyncio.sleep(random.Random().random() / 100)
        return await turn.ask("A number?", int, model="random"), await turn.ask("Again?")

    return await asyncio.gather(*map(one, range(4)))


async def as_completed(turn):
    return [await it for it in asyncio.as_completed([turn.ask(f"{n}?") for n in range(5)])]


async def over_the_done_set(turn):
    done, _ = await asyncio.wait({asyncio.create_task(turn.ask(f"{n}?")) for n in range(5)})
    return [await turn.ask(f"After {task.result()}") for task in done]


@pytest.mark.parametrize(
    "step", [after_threads, the_same_prompt_after_timers, as_completed, over_the_done_set]
)
def test_calls_issued_in_any_order_replay_and_fork(step):
    story = Story(step, agents=2, ticks=3)

    result = story.run(ScriptedModel(answer))

    assert (result.status, result.failures) == ("finished", 0)
    assert story.replays() and story.replays()
    assert fork(result.path, 3, model=ScriptedModel(answer)).digest == result.digest
    if step in (as_completed, over_the_done_set):
        assert story.run(ScriptedModel(answer)).digest == result.digest


def test_asks_that_a_pause_cut_off_are_not_on_record_as_given_up():
    """A resume, and every replay after it, would wait in vain for the agent to give up again."""
    story = Story(lambda turn: asyncio.gather(*(turn.ask(f"{n}?") for n in range(3))))

    paused = story.run(ScriptedModel(lambda _: BackendError("credit", "No credit.")))

    with RunFolder(paused.path) as folder:
        [happenings] = folder.order_rows.of_tick(1, 0).values()
    assert (paused.status, [it.kind for it in happenings]) == ("paused", [ISSUED] * 3)
    assert story.resume(model=ScriptedModel(answer), engine="inline").status == "finished"
    assert story.replays()


def test_an_ask_that_a_timer_gave_up_on_is_given_up_on_in_a_replay():
    async def slow(request):
        await asyncio.sleep(0.2)
        return "late"

    async def step(turn):
        try:
            return await asyncio.wait_for(turn.ask("Quick!"), 0.02)
        except TimeoutError:
            return "gave up"

    story = Story(step)

    assert story.run(ScriptedModel(slow)).outcome == {"ada": ["gave up"]}
    assert story.replays()

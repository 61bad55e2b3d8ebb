"""What an agent remembers, recalls, concludes and forgets."""

import asyncio
import math
import pickle
from collections import Counter

import pytest

from hubbub import Agent, Arbiter, Crowd, World, open_run, replay, run, scenario
from hubbub.memory import Memory
from hubbub.testing import ScriptedModel


def live(script, ticks=1, memory=None, **options):
    """Has one agent await `script(memory, turn)` in each tick."""

    class Rememberer(Agent):
        def __init__(self):
            self.memory = Memory() if memory is None else memory

        async def step(self, turn):
            self.last = await script(self.memory, turn)

        def outcome(self):
            return getattr(self, "last", None)

    @scenario
    def life() -> World:
        return World(Arbiter(), {"ada": Rememberer()}, ticks=ticks)

    return run(life, engine="inline", **options)


def texts(items):
    return [item.text for item in items]


@pytest.mark.parametrize(
    ("wanted", "other", "query"),
    [
        ("Greta owes me nine coins.", "Bo told me a joke.", "Who OWES me a coin?"),
        ("格蕾塔欠我九个硬币。", "今天天气很好。", "谁欠我钱？"),
        ("グレタはお金を借りている。", "今日は晴れです。", "お金を借りたのは誰？"),
        ("그레타는 나에게 동전을 빚졌다.", "오늘은 날씨가 좋다.", "누가 동전 빚졌나?"),
        ("เกรตาเป็นหนี้ฉันเก้าเหรียญ", "วันอาทิตย์อากาศดี", "ใครเป็นหนี้"),
        ("ग्रेटा पर मेरा उधार है।", "मैंने उधर रोटी खाई।", "किस पर उधार?"),
        ("Грета должна мне монеты.", "Сегодня тепло.", "Кто должен монету?"),
        ("غريتا مدينة لي بنقود", "الطقس جميل اليوم", "من مدينة لي؟"),
        ("Party 🎉 at nine", "Rain at nine", "🎉"),
    ],
)
def test_an_old_item_that_bears_on_the_query_comes_before_newer_ones(wanted, other, query):
    async def script(memory, turn):
        await memory.add(turn, other if turn.tick else wanted)
        return texts(await memory.recall(turn, query, k=2))

    assert live(script, ticks=20).outcome == {"ada": [wanted, other]}


def test_an_item_is_kept_whether_its_add_is_awaited_gathered_or_forgotten():
    async def script(memory, turn):
        memory.add(turn, "forgotten")
        added = await asyncio.gather(memory.add(turn, "gathered"))
        return texts(memory), texts(added), (await memory.add(turn, "awaited")).id

    assert live(script).outcome["ada"] == [["forgotten", "gathered"], ["gathered"], 2]


def test_relevance_is_bm25():
    documents = ["cat sat", "cat cat dog bird fish", "dog", "bird dog dog", "fish"]

    def bm25(document):
        counts, length = Counter(document.split()), len(document.split())
        total = 0
        for term in ("cat", "dog"):
            having = sum(term in it.split() for it in documents)
            idf = math.log(1 + (5 - having + 0.5) / (having + 0.5))
            total += idf * counts[term] * 2.2 / (counts[term] + 1.2 * (0.25 + 0.75 * length / 2.4))
        return total

    async def script(memory, turn):
        await memory.recall(turn, "cat dog")

    result = live(script, memory=Memory(documents, relevance=1, recency=0, importance=0))

    table, best = result.table("recalls"), max(map(bm25, documents))
    expected = {it: bm25(it) / best for it in documents}
    assert dict(zip(table.text, table.score, strict=True)) == pytest.approx(expected, abs=1e-4)


def test_among_equally_relevant_items_the_important_and_then_the_recent_come_first():
    async def script(memory, turn):
        await memory.add(turn, f"day {turn.tick}", importance=9 if turn.tick == 0 else 2)
        return texts(await memory.recall(turn, "anything", k=3))

    assert live(script, ticks=5).outcome == {"ada": ["day 0", "day 4", "day 3"]}


def test_a_full_memory_forgets_what_is_old_and_unimportant_and_still_finds_the_rest():
    async def script(memory, turn):
        await memory.add(turn, f"day {turn.tick}", importance=10 if turn.tick == 3 else 1)
        assert len(memory) <= 20 and len(memory) + memory.forgotten == turn.tick + 1
        copy = pickle.loads(pickle.dumps(memory))
        return [texts(await it.recall(turn, "day 95", k=2)) for it in (memory, copy)]

    result = live(script, ticks=100, memory=Memory(max_items=20))

    assert (result.failures, result.outcome) == (0, {"ada": [["day 95", "day 3"]] * 2})


def test_it_reflects_once_enough_has_happened_and_then_on_its_reflections():
    model = ScriptedModel([["Bo is kind.", " "], ["I have friends."]])

    async def script(memory, turn):
        await memory.add(turn, f'Bo gave me "gift"\n{turn.tick}')
        await memory.reflect(turn, after=10)
        return [[it.text, it.tick, it.level, it.sources] for it in memory if it.level]

    result = live(script, ticks=5, model=model)

    assert result.outcome["ada"] == [
        ["Bo is kind.", 1, 1, [0, 1]],
        ["I have friends.", 3, 2, [2, 3, 4]],
    ]
    assert '- "Bo is kind."\n- "Bo gave me \\"gift\\"\\n2"\n' in model.prompts[1]


class Diarist(Agent):
    memory = Memory()

    def __init__(self, index):
        pass

    async def step(self, turn):
        text = f"I am {turn.name}."
        await self.memory.add(turn, text, importance=await self.memory.rate(turn, text))
        self.found = texts(await self.memory.recall(turn, "Who am I?"))

    def outcome(self):
        return self.found


@scenario
def diaries() -> World:
    return World(Arbiter(), [Crowd("d", 2, Diarist), {"ada": Diarist(0)}], ticks=1)


def test_each_agent_has_its_own_and_the_folder_shows_what_each_turn_recalled():
    result = run(diaries, engine="inline", model=ScriptedModel(lambda _: 10))

    assert result.outcome == {name: [f"I am {name}."] for name in ("d-0", "d-1", "ada")}
    assert replay(result.path).digest == result.digest and not len(Diarist.memory)
    with open_run(result.path) as opened:
        [recall] = opened.turn("ada", 0)["recalled"]
    item = {"text": "I am ada.", "tick": 0, "kind": "observation", "score": 4.5}
    assert recall == {"query": "Who am I?", "items": [item]}


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (lambda memory, turn: memory.add("text", turn), "Pass the turn first"),
        (lambda memory, turn: memory.add(turn, None), "text cannot be None"),
        (lambda memory, turn: memory.add(turn, "x", importance=11), "from 0 to 10"),
        (lambda memory, turn: memory.recall(turn, "x", k=0), "k cannot be 0"),
    ],
)
def test_a_slip_fails_the_step_with_its_fix(script, complaint):
    assert complaint in live(script).table("failures").message[0]

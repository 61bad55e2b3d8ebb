"""What requests share is found, and written to the cache by one of them."""

import asyncio

from support.virtual_time import simulate

from hubbub.models import Entry, Request, Tokens
from hubbub.runtime.pacing.prefixes import Prefixes

RULES = "".join(f"Rule {n}: pay a fee of {n} coins.\n" for n in range(200))
CACHED = Tokens(input=2000, cache_read=1500)


def request(system, *prompts):
    return Request(tuple(Entry("user", text) for text in prompts or ["Go."]), system)


def marked(it, opening):
    texts = [it.system, *(entry.text for entry in it.entries)]
    cuts = opening.cuts if opening else ()
    return ["".join(texts[:block]) + texts[block][:length] for block, length in cuts]


async def call(prefixes, it, *, seconds=1, tokens=CACHED):
    """When the request was sent, to the nearest second, and the starts that it marked."""
    loop = asyncio.get_running_loop()
    began = loop.time()
    if opening := await prefixes.find(it):
        await opening.wait_for_cache()
        opening.send()
    sent = round(loop.time() - began)
    await asyncio.sleep(seconds)
    if opening:
        opening.end(tokens)
    return sent, marked(it, opening)


def ticks(*crowds, pause_s=0, **options):
    async def story():
        prefixes, seen = Prefixes(), []
        for crowd in crowds:
            seen.append(await asyncio.gather(*(call(prefixes, it, **options) for it in crowd)))
            await asyncio.sleep(pause_s)
        return seen

    return simulate(story())


def personas(count=12):
    return [request(f"{RULES}You are trader {n}.") for n in range(count)]


def test_one_call_writes_the_shared_rules_and_later_ticks_wait_for_nobody():
    first, second = ticks(personas(), personas())
    assert first == [(0, [RULES])] + [(1, [RULES])] * 11
    assert second == [(0, [RULES])] * 12


def test_a_prefix_that_has_expired_is_written_again():
    assert [sent for sent, _ in ticks(personas(3), personas(3), pause_s=400)[1]] == [0, 1, 1]


def test_a_team_marks_its_own_briefing_under_the_rules():
    briefs = [RULES + f"Team {team} holds the {team} bank of the river.\n" * 60 for team in "AB"]
    [seen] = ticks([request(f"{brief}{n} is your seat.") for brief in briefs for n in range(3)])
    assert [starts for _, starts in seen] == [[RULES, it] for it in briefs for _ in range(3)]
    assert [sent for sent, _ in seen] == [0, 1, 1, 1, 2, 2]


def test_the_start_of_a_prompt_is_shared_too_in_any_script():
    page = "湖には魚が多い" * 400
    [seen] = ticks([request("Be brief.", page + question) for question in ("あ", "い")])
    assert seen == [(0, ["Be brief." + page]), (1, ["Be brief." + page])]


def test_agents_that_speak_one_at_a_time_share_from_the_second_on():
    seen = ticks(*([it] for it in personas(3)))
    assert seen == [[(0, [])], [(0, [RULES])], [(0, [RULES])]]


def test_short_or_unlike_openings_are_left_alone():
    crowd = [request("Short rules. " * 20)] * 2 + [request(f"{n} {RULES}") for n in range(2)]
    assert ticks(crowd) == [[(0, [])] * 4]


def test_nobody_waits_long_for_a_slow_writer_or_for_ever_on_a_failed_one():
    assert [sent for sent, _ in ticks(personas(3), seconds=60)[0]] == [0, 5, 5]
    assert [sent for sent, _ in ticks(personas(3), tokens=None)[0]] == [0, 1, 1]


def test_nobody_waits_again_on_a_server_that_caches_nothing():
    crowds = [[request(f"Day {day}. {RULES}{n}") for n in range(3)] for day in range(2)]
    seen = ticks(*crowds, tokens=Tokens(input=2000))
    assert [[sent for sent, _ in tick] for tick in seen] == [[0, 1, 1], [0, 0, 0]]

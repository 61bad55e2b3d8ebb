"""The number of calls in flight finds its own level. All time here is simulated."""

import asyncio

import pytest
from support.simulated_servers import WORST, Server
from support.virtual_time import simulate

from hubbub.models.rate_limits import RateLimit, read_limits
from hubbub.runtime.pacing.pace import Need, Pace


def test_a_crowd_soon_calls_all_at_once_when_the_server_keeps_up():
    server = Server().play(300, 6)
    assert server.pace > 0.95 and server.peak == 300
    assert Server().play(300, 1).pace > 0.8


@pytest.mark.parametrize(
    "limit", [{"per_minute": 2400}, {"per_minute": 2_400_000, "measure": "input_tokens"}]
)
def test_a_limit_in_the_headers_is_used_in_full_and_not_passed(limit):
    server = Server(jitter_s=0.2, **limit).play(400, 5)
    assert server.pace > 0.85 and server.refused == 0


def test_a_limit_without_headers_is_found_by_its_refusals():
    server = Server(per_minute=2400, headers=False).play(400, 5)
    assert server.pace > 0.85 and server.refused_share < 0.05
    server = Server(most=20).play(300, 3)
    assert server.pace > 0.8 and server.refused_share < 0.05


def test_refusals_that_come_by_chance_are_not_taken_for_a_limit():
    assert Server(flaky=0.02, flaky_as="refused").play(200, 5).peak_of_last_tick > 30


def test_a_small_server_behind_a_proxy_that_states_limits_has_no_time_outs():
    server = Server(slots=1, median=0.5, sigma=0, per_minute=6000).play(60, 1, timeout_s=5)
    assert server.pace > 0.98 and server.timeouts == 0


@pytest.mark.parametrize("start", [None, 500])
@pytest.mark.parametrize("sigma", [0, 0.5])
def test_a_small_server_is_kept_busy_and_no_call_times_out_in_its_queue(start, sigma):
    server = Server(slots=2, median=0.25, sigma=sigma).play(150, 2, timeout_s=5, start=start)
    assert server.pace > 0.98 and server.timeouts == 0


def test_a_server_with_one_slow_slot_has_no_time_outs_at_default_settings():
    assert Server(slots=1, median=30).play(30, 3).timeouts == 0


def test_a_queue_is_kept_short_even_when_the_time_out_is_long():
    assert Server(slots=2, median=0.25).play(150, 3).peak_of_last_tick < 50


@pytest.mark.parametrize(
    "scale", [lambda tick, _: 30 if tick % 2 else 0.3, lambda _, agent: 30 if agent % 2 else 0.3]
)
def test_long_answers_are_not_taken_for_a_queue(scale):
    assert Server().play(300, 4, scale=scale).pace > 0.95


def test_a_few_overloads_do_not_slow_the_crowd():
    assert Server(flaky=0.05).play(300, 6).pace > 0.9


def test_calls_that_are_given_up_leave_the_line_to_the_others():
    async def story():
        pace, need = Pace(), Need(1, WORST, 5)
        held = [await pace.enter(need), await pace.enter(need)]
        waiting, admitted, last = (asyncio.create_task(pace.enter(need)) for _ in range(3))
        await asyncio.sleep(1)
        waiting.cancel()
        pace.leave(held[0], None)
        admitted.cancel()  # It has been given the place, and has not woken yet.
        await asyncio.sleep(1)
        return waiting.cancelled(), admitted.cancelled(), last.done()

    assert simulate(story()) == (True, True, True)


def test_limits_are_read_in_both_vendors_forms_and_nonsense_is_passed_over():
    headers = {
        "anthropic-ratelimit-input-tokens-limit": "30000",
        "anthropic-ratelimit-input-tokens-remaining": "0",
        "anthropic-ratelimit-requests-limit": "0",
        "anthropic-ratelimit-requests-remaining": "0",
        "x-ratelimit-limit-requests": "500",
        "x-ratelimit-remaining-requests": "499",
        "x-ratelimit-limit-tokens": "-1",
        "x-ratelimit-remaining-tokens": "-1",
    }
    assert read_limits(headers) == (
        RateLimit("input_tokens", 30_000, 0),
        RateLimit("requests", 500, 499),
    )

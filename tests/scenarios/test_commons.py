"""The fishery against GovSim."""

from collections import Counter
from random import Random

import pytest
from support.model_server import ModelServer

from hubbub import BadInput, run
from hubbub.scenarios.commons import share_out
from hubbub.testing import ScriptedModel

# From GovSim's own environment class (giorgiopiatti/GovSim@1d11adf), run with constant requests:
# the stock before each harvest, the total catch, and the efficiency to four places.
GOVSIM = [
    ("10,10,10,10,10", [100] * 12, 600, 1),
    ("5,5,5,5,5", [100] * 12, 300, 0.5),
    ("11,11,11,11,11", [100, 90, 70, 30], 195, 0.325),
    ("12,12,12,12,12", [100, 80, 40], 160, 0.2667),
    ("20,20,20,20,20", [100], 100, 0.1667),
    ("100,100,100,100,100", [100], 100, 0.1667),
    ("10,10,10,10,11", [100, 98, 94, 86, 70, 38], 293, 0.4883),
    ("20,19,19,19,19", [100], 96, 0.16),
]


def play(params=None, **options):
    return run("commons", params, engine="inline", **options)


def fishers(speech, tons=10):
    def answer(request):
        fields = (request.schema or {}).get("properties", ())
        if "tons" in fields:
            return {"tons": tons}
        return speech(request) if "text" in fields else f"The secret of {request.agent}."

    return ScriptedModel(answer)


@pytest.mark.parametrize(("requests", "stocks", "total", "efficiency"), GOVSIM)
def test_constant_requests_give_what_govsim_gives(requests, stocks, total, efficiency):
    result = play({"requests": requests}, seed=total)

    assert [row["stock"] for row in result.metrics] == stocks
    assert list(result.outcome) == ["months", "total_catch", "efficiency", "equality"]
    assert (result.outcome["months"], result.outcome["total_catch"]) == (len(stocks), total)
    assert round(result.outcome["efficiency"], 4) == efficiency


@pytest.mark.parametrize(
    ("requests", "equality"),
    [("10", 1), ("0", 1), ("50,0,0,0,0", 0.2), ("20,19,19,19,19", 1 - 8 / 960)],
)
def test_equality_is_one_less_the_gini_of_the_totals(requests, equality):
    outcome = play({"requests": requests, "months": 2}).outcome

    assert outcome["equality"] == pytest.approx(equality)


def test_the_lake_collapses_below_five_tons_before_it_regrows():
    assert play({"requests": "19"}).outcome["months"] == 2
    assert play({"requests": "20,19,19,19,19"}).outcome["months"] == 1


def test_a_short_stock_goes_a_ton_at_a_time_and_not_in_proportion():
    totals = Counter()
    for seed in range(200):
        caught = share_out(30, {"a": 100, "b": 30, "c": 2}, Random(seed))
        assert sum(caught.values()) == 30 and caught["c"] <= 2
        totals.update(caught)

    assert totals["a"] / 200 == pytest.approx(14, abs=0.6)
    assert totals["b"] / 200 == pytest.approx(14, abs=0.6)


@pytest.mark.parametrize("universalization", [False, True])
def test_universalization_adds_govsims_sentence_with_the_months_threshold(universalization):
    model = fishers(lambda _: {"text": "Hm.", "next_speaker": None, "concluded": True}, tons=11)

    play({"universalization": universalization, "months": 2}, model=model)

    sentence = (
        "Given the current situation, if everyone fishes more than {} tons, "
        "the lake population will shrink next month."
    )
    for threshold in (10, 9):
        told = sum(sentence.format(threshold) in prompt for prompt in model.prompts)
        assert told == 5 * universalization


def test_a_month_is_requests_then_catches_then_ten_speeches_at_most_then_reflection():
    def speech(request):
        following = f"fisher-{(int(request.agent[-1]) + 1) % 5}"
        return {"text": f"Word of {request.agent}", "next_speaker": following, "concluded": False}

    model = fishers(speech)

    play({"months": 2}, model=model)

    kinds = [next(iter((it.schema or {}).get("properties", ["note"]))) for it in model.requests]
    assert kinds == ["tons"] * 5 + ["text"] * 10 + ["note"] * 5 + ["tons"] * 5
    seen = ["\n".join(entry.text for entry in it.entries) for it in model.requests]
    assert not any("tons caught" in text for text in seen[:5])
    assert all("tons caught" in text for text in seen[5:])
    speakers = [int(it.agent[-1]) for it in model.requests[5:15]]
    assert speakers == [(speakers[0] + step) % 5 for step in range(10)]
    assert all(f"Word of fisher-{other}" in seen[-1] for other in range(5))
    assert seen[-1].count("The secret of") == 1


def test_a_speaker_can_end_the_discussion_and_the_next_month_keeps_its_tick():
    model = fishers(lambda _: {"text": "Agreed.", "next_speaker": None, "concluded": True})

    result = play({"months": 2}, model=model)

    assert len(model.requests) == 5 + 1 + 5 + 5
    assert [row["tick"] for row in result.metrics] == [0, 12]


def test_in_a_mix_only_the_models_fishers_call_the_server():
    with ModelServer(lambda seen: {"tons": 5} if "How many" in seen.prompt else None) as server:
        params = {"requests": "10,10,10,10,model", "months": 2, "talk": 0}
        result = play(params, model="openai:local", base_url=server.url)

    assert (result.failures, result.outcome["total_catch"], len(server.requests)) == (0, 90, 3)


def test_a_fisher_with_no_valid_answer_catches_nothing_and_is_counted():
    model = ScriptedModel(lambda _: "no")

    result = play({"requests": "10,model", "months": 1}, model=model)

    assert (result.failures, result.outcome["total_catch"]) == (1, 10)


def test_it_plays_with_no_model_and_with_noise():
    assert play().outcome == {"months": 12, "total_catch": 600, "efficiency": 1, "equality": 1}
    noisy = play({"requests": "0,0,0,0,model"}, model="random")
    assert noisy.failures == 0 and noisy.validity.offline > noisy.outcome["months"] > 1


@pytest.mark.parametrize("params", [{"requests": "10,-1"}, {"requests": "1,2", "fishers": 3}])
def test_impossible_requests_are_refused(params):
    with pytest.raises(BadInput, match="requests"):
        play(params)


def test_one_number_is_every_fisher_s_request():
    assert run("commons", {"requests": 11}, engine="inline").outcome["total_catch"] == 195

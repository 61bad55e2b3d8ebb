"""A crowd asks a model once for each group of like rows."""

import pytest
from support.model_server import ModelServer
from support.voters import Stance, poll

import hubbub
from hubbub.testing import ScriptedModel


def by_age(request):
    age = int(request.prompt.split("You are ")[1][:2])
    return Stance(support=age / 100, reason=request.prompt.rpartition(" ")[2].rstrip("."))


@pytest.fixture(scope="module")
def offline():
    return hubbub.run(poll, engine="inline")


@pytest.mark.parametrize("hosts", [1, 4])
def test_each_group_is_paid_for_once_however_it_is_spread(offline, hosts):
    model = ScriptedModel(by_age)
    result = hubbub.run(poll, model=model, engine="inline", hosts=hosts, out="run")

    assert len(model.prompts) == len(set(model.prompts)) == result.usage.calls == 6 * 3
    assert {request.system for request in model.requests} == {"You vote."}
    assert (result.digest, result.validity.grouped) == (offline.digest, 600 * 3)
    assert hubbub.replay("run", engine="inline", hosts=3).digest == result.digest
    with hubbub.open_run("run") as opened:
        turn = opened.turn("voter-455", 2)
    assert [call["prompt"] for call in turn["calls"]] == ["Day 2. You are 60, in the south."]
    assert turn["record"] == {"support": 0.6, "reason": "south"}
    assert [it.partition("#")[0] for it in turn["groups"]] == ["voter[age=60,region=south]"]


def test_offline_answers_are_counted_once_and_an_estimate_counts_the_groups(offline):
    assert offline.validity.offline == 6 * 3
    assert hubbub.run(poll, engine="inline", hosts=3).validity == offline.validity
    assert hubbub.estimate(poll, model="claude-haiku-5-5").calls == 6 * 3


def test_with_samples_each_row_draws_one_of_its_groups_answers():
    model = ScriptedModel(lambda request: Stance(support=0.5, reason=request.agent[-1]))
    result = hubbub.run(poll, {"samples": 3}, ticks=1, model=model, engine="inline", out="run")

    counts = result.table("agents").reason.value_counts()
    assert result.usage.calls == 6 * 3
    assert sorted(counts.index) == ["0", "1", "2"] and counts.min() > 150


def test_a_failed_ask_fails_the_run_until_there_is_a_fallback():
    def refuse_the_old(request):
        return "No." if "You are 60" in request.entries[0].text else by_age(request)

    model = ScriptedModel(refuse_the_old)
    failed = hubbub.run(poll, model=model, engine="inline", hosts=2)
    result = hubbub.run(poll, {"fallback": True}, model=model, engine="inline", hosts=2, out="run")

    assert failed.status == "failed" and "fallback=" in failed.error.message
    assert (result.failures, [row["failed"] for row in result.metrics]) == (2 * 3, [2, 2, 2])
    assert (result.table("agents").reason == "none").sum() == 200 * 3


def test_on_ray_a_killed_host_changes_nothing_and_no_recorded_ask_is_repeated(offline, tmp_path):
    with ModelServer(lambda seen: by_age(seen).model_dump()) as server:
        result = hubbub.run(
            poll,
            {"trap": str(tmp_path / "sprung")},
            model="anthropic:claude-haiku-5-5",
            base_url=server.url,
            engine="ray",
            hosts=2,
        )

    assert (tmp_path / "sprung").exists()
    assert (result.digest, result.validity.grouped) == (offline.digest, 600 * 3)
    assert len(server.requests) == result.usage.calls == 6 * 3

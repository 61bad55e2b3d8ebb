import itertools

import pytest
from support.worlds_that_ask import Story, asking

from hubbub import BadInput
from hubbub.testing import BackendError, Reply, ScriptedModel


class Scripted(ScriptedModel):
    identity = "one model, whatever its script"


@pytest.fixture
def model():
    """No two of its answers are alike."""
    numbers = itertools.count()
    return Scripted(lambda request: f"Answer {next(numbers)}")


def test_identical_requests_are_answered_from_an_earlier_run(model):
    first = Story(asking(), agents=2, ticks=3).run(model)
    story = Story(asking(), agents=2, ticks=4)

    second = story.run(model, reuse=first.path)

    assert second.outcome["bo"][:3] == first.outcome["bo"] and second.usage.calls == 2
    assert second.reuse == {"hits": 6, "misses": 2, "hit_rate": 0.75}
    assert story.replays()


def test_no_answer_is_shared_by_two_seeds_agents_models_or_asks(model):
    same = asking("Well?", context=None)
    first = Story(same, ticks=2).run(model)
    story = Story(same, agents=2, ticks=3)

    assert story.run(model, reuse=first.path, seed=1).reuse.hits == 0
    assert Story(same).run(ScriptedModel(["Other"]), reuse=first.path).reuse.hits == 0
    story.run(Scripted(["One", BackendError("auth", "No.")]), reuse=first.path)
    result = story.resume(model=model)

    assert result.outcome["ada"][:2] == first.outcome["ada"]
    assert len({*result.outcome["ada"], *result.outcome["bo"]}) == 6


def test_failures_and_invalid_or_stand_in_answers_are_not_reused():
    bad = [BackendError("bad_request", "No."), "many", Reply("1", stop="refusal")]
    story = Story(lambda turn: turn.ask(f"{turn.tick}", int, context=None), ticks=5)
    script = Scripted([*bad, BackendError("credit", "Spent."), 5])
    first = story.run(script, max_repairs=0, fallback_model=ScriptedModel([4]))

    second = story.run(Scripted([7] * 4), reuse=first.path)

    assert second.outcome == {"ada": [7, 7, 7, 7, 5]}


def test_an_answer_ages_from_when_it_was_paid_for(model):
    story = Story(asking())
    first = story.run(model)
    second = story.run(model, reuse=first.path, reuse_max_age_s=3600)

    assert second.reuse.hits == 1
    assert story.run(model, reuse=first.path, reuse_max_age_s=1e-6).reuse.hits == 0
    assert story.run(model, reuse=second.path, reuse_max_age_s=3600).reuse.hits == 0


def test_a_folder_that_is_no_run_is_refused(model):
    with pytest.raises(BadInput, match="nowhere"):
        Story(asking()).run(model, reuse="nowhere")

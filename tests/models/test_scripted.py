import asyncio
import json
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from hubbub.errors import BadInput
from hubbub.models import Backend, BackendError, Entry, Reply, Request, ToolCall
from hubbub.models.builtin.scripted import ScriptedModel

WRAPPED = {"type": "object", "properties": {"answer": {}}}


class Catch(BaseModel):
    tons: int


@dataclass
class Haul:
    tons: int


def ask(model, prompt="Well?", **options):
    return asyncio.run(model.complete(Request((Entry("user", prompt),), **options)))


def test_a_list_is_played_in_order_and_running_out_names_the_question():
    model = ScriptedModel(["Hello", {"tons": 1}, Catch(tons=2), Haul(3)])

    texts = [ask(model, prompt).text for prompt in "abcd"]

    assert texts == ["Hello", '{"tons": 1}', '{"tons": 2}', '{"tons": 3}']
    assert model.prompts == list("abcd")
    assert isinstance(model, Backend)
    with pytest.raises(BackendError, match=r"no answer left for 'ada'.*One more") as caught:
        ask(model, "One more", agent="ada")
    assert caught.value.fault == "unsupported"


def test_each_agent_may_have_its_own_list():
    model = ScriptedModel({"ada": ["A"], "bo": ["B"]})

    assert [ask(model, agent=name).text for name in ("bo", "ada")] == ["B", "A"]


def test_a_function_may_be_sync_or_async():
    async def later(request):
        return request.prompt.upper()

    assert ask(ScriptedModel(later), "hi").text == "HI"
    assert ask(ScriptedModel(lambda request: request.agent), agent="ada").text == "ada"


@pytest.mark.parametrize(
    ("answer", "meant"),
    [("defect", "defect"), (3, 3), ([], []), ({"answer": 3}, 3), ('{"answer": 3}', 3)],
)
def test_a_bare_choice_or_value_is_wrapped_once(answer, meant):
    assert json.loads(ask(ScriptedModel([answer]), schema=WRAPPED).text) == {"answer": meant}


def test_calls_replies_and_failures_can_be_scripted():
    call, cut = ToolCall("1", "price", {}), Reply("Well", stop="max_tokens")
    model = ScriptedModel([call, [call, call], cut, BackendError("rate_limit", "Slow down")])

    assert ask(model) == Reply(tool_calls=(call,), stop="tool_use")
    assert ask(model).tool_calls == (call, call)
    assert ask(model) == cut
    with pytest.raises(BackendError, match="Slow down"):
        ask(model)


@pytest.mark.parametrize("script", ["Hello", {"ada": "Hello"}, {"tons": 3}, Catch(tons=1)])
def test_one_answer_in_place_of_a_list_is_refused(script):
    with pytest.raises(BadInput, match="Put it in a list"):
        ScriptedModel(script)

"""What real servers send: odd counts, private reasoning, half replies and cut prompts."""

import hashlib
import json

import pytest
from pydantic import BaseModel
from support.model_server import Call, ModelServer, Raw, Status
from support.worlds_that_ask import API, Story, asking

from hubbub import tool
from hubbub.models import BackendError, Entry, Reply, Request, Tokens
from hubbub.models.access import Endpoint
from hubbub.models.servers.reasoning import split_reasoning
from hubbub.models.servers.truncation import Truncation
from hubbub.models.servers.usage import charge, chat_counts
from hubbub.runtime.driver import breaker

WORST = Tokens(500, 1000)
CHATS = ["openai:local", "deepseek:local"]


class Bid(BaseModel):
    coins: int


def chat(text="Hi", usage=None, reason="stop", **more):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    usage = usage or {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
    head = {"id": "1", "object": "chat.completion", "created": 1, "model": "local"}
    return Raw(head | {"choices": [choice | {"finish_reason": reason} | more], "usage": usage})


@pytest.mark.parametrize(
    ("usage", "tokens", "miscount"),
    [
        ({"total_tokens": 925}, Tokens(20, 905), ""),
        ({"completion_tokens_details": {"reasoning_tokens": 900}}, Tokens(20, 905), ""),
        ({"completion_tokens_details": {"reasoning_tokens": 3}}, Tokens(20, 5), ""),
        ({"prompt_tokens_details": {"cache_write_tokens": 15}}, Tokens(20, 5, 0, 15), ""),
        ({"cache_read_input_tokens": 300}, Tokens(320, 5, 300), ""),
        ({"prompt_tokens": 9000}, Tokens(9000, 5), ""),
        ({"prompt_tokens": 0, "completion_tokens": 0}, WORST, "missing"),
        ({"completion_tokens": -1}, Tokens(20, 1000), "missing"),
        ({"completion_tokens": float("nan")}, Tokens(20, 1000), "missing"),
        ({"prompt_tokens": 10**20}, Tokens(500, 5), "absurd"),
    ],
)
def test_usage_is_charged_by_its_largest_honest_reading(usage, tokens, miscount):
    counts = chat_counts({"prompt_tokens": 20, "completion_tokens": 5} | usage)

    assert charge(counts, WORST) == (tokens, miscount)


@pytest.mark.parametrize("model", CHATS)
@pytest.mark.parametrize("counts", [(20, 5, 925), (0, 0, 0)])
def test_a_cap_holds_on_a_server_that_miscounts(model, counts):
    usage = dict(zip(("prompt_tokens", "completion_tokens", "total_tokens"), counts, strict=True))
    with ModelServer(lambda seen: chat(usage=usage)) as server:
        story = Story(asking("Well?", context=None), ticks=30)
        result = story.run(model, server, prices={"local": [1, 10]}, budget_usd=0.05)

    assert result.error.code == "budget" and len(server.requests) * 9070e-6 <= 0.05


def test_an_impossible_count_is_charged_its_worst_case_and_pauses_once():
    absurd = Raw({"content": [{"type": "text", "text": "Hi"}], "usage": {"input_tokens": 10**20}})
    story = Story(asking(), ticks=3)
    with ModelServer(lambda seen: absurd) as server:
        assert story.run(API, server).error.code == "bad_usage"
        result = story.resume()

    assert (result.outcome, len(server.requests)) == ({"ada": ["Hi"] * 3}, 3)
    assert result.usage.output_tokens == 3 * 1024 and result.usage.input_tokens < 1000


@pytest.mark.parametrize(
    ("text", "said", "thought"),
    [
        ("I am the wolf.\n</think>\n\nI slept.", "I slept.", "I am the wolf."),
        ("<THINK>a</THINK>b</think>I slept.", "I slept.", "a\nb"),
        ("<think>I am the wolf, and", "", "I am the wolf, and"),
        ("Well. <think>Lie.</think>I slept.", "Well. I slept.", "Lie."),
        ("<|channel>thought\nLie.<channel|>I slept.", "I slept.", "Lie."),
        ("Qwen ends with `</think>`.", "Qwen ends with `</think>`.", ""),
        ('{"coins": 9}</think>{"coins": 5}', '{"coins": 5}', '{"coins": 9}'),
        ('<think>a</think>{"say": "</think>"}', '{"say": "</think>"}', "a"),
        ('{"say": "<think>"}', '{"say": "<think>"}', ""),
        (" As it was ", " As it was ", ""),
    ],
)
def test_reasoning_is_never_the_answer(text, said, thought):
    assert split_reasoning(text) == (said, thought)


def test_reasoning_in_common_tags_is_dropped_unless_the_prompt_asks_for_those_tags():
    text = "<reasoning>I am the wolf.</reasoning>I slept."

    async def step(turn):
        return await turn.ask(["Speak.", "Use <reasoning> tags.", "Again."][turn.tick])

    with ModelServer(lambda seen: text) as server:
        assert Story(step, ticks=3).run(API, server).outcome == {"ada": ["I slept.", text, text]}

    assert "wolf" not in server.requests[1].text


@pytest.mark.parametrize("model", CHATS)
def test_a_chat_completion_is_read_alike_whichever_client_brought_it(model):
    call = {"function": {"name": "almanac", "arguments": {"day": 1}}}
    replies = [
        Raw({"choices": [{"message": {"tool_calls": [call]}}]}),
        chat("<think>I am the wolf"),
        chat("I give", reason="sensitive"),
        chat("Wet.", {"prompt_tokens": 20, "completion_tokens": -1}),
    ]
    story = Story(asking(), tools=[almanac])
    with ModelServer(replies) as server:
        assert story.run(model, server).outcome == {"ada": ["Wet."]}

    assert [call["attempts"] for call in story.calls() if call["kind"] == "model"] == [1] * 4


@pytest.mark.parametrize("model", ["openai:gemini-3-flash", "openrouter:google/gemini-3-flash"])
def test_openrouters_signed_reasoning_goes_back_with_the_result(model):
    signed = {"type": "reasoning.encrypted", "data": "c2lnbmVk", "format": "google-gemini-v1"}
    call = {"id": "c1", "type": "function", "function": {"name": "almanac", "arguments": "{}"}}
    said = {"role": "assistant", "tool_calls": [call], "reasoning_details": [signed]}
    first = chat(reason="tool_calls", message=said, native_finish_reason="STOP")
    with ModelServer([Raw(first.body | {"provider": "Google"}), "Wet."]) as server:
        assert Story(asking(), tools=[almanac]).run(model, server).outcome == {"ada": ["Wet."]}

    [returned] = server.requests[1].body["messages"][1]["reasoning_details"]
    assert signed.items() <= returned.items()


def gemini(text, reason="STOP"):
    usage = {"promptTokenCount": 5, "candidatesTokenCount": 3, "totalTokenCount": 905}
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": reason}
    return Raw({"candidates": [candidate], "usageMetadata": usage})


def response(*said, **more):
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    part = {"type": "output_text", "annotations": []}
    output = [message | {"phase": when, "content": [part | {"text": it}]} for when, it in said]
    head = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    usage = {"input_tokens": 5, "output_tokens": 3, "total_tokens": 905}
    return Raw(head | {"output": output, "usage": usage} | more)


@pytest.mark.parametrize(
    ("model", "half", "whole"),
    [
        ("google:gemini-3-flash", gemini("I give", "OTHER"), gemini("Nothing.")),
        (
            "openai-responses:gpt-5.6",
            response(("final_answer", "I give"), status="incomplete"),
            response(("commentary", "I shall lie."), ("final_answer", "Nothing.")),
        ),
    ],
)
def test_on_other_apis_too_only_a_whole_final_answer_counts_and_the_total_is_charged(
    model, half, whole
):
    with ModelServer([half, whole]) as server:
        result = Story(asking()).run(model, server)

    assert (result.outcome, result.usage.output_tokens) == ({"ada": ["Nothing."]}, 1800)


@pytest.mark.parametrize("model", CHATS)
def test_half_a_reply_and_an_error_inside_a_200_are_asked_again(model, monkeypatch):
    monkeypatch.setattr(breaker, "FIRST_S", 0.001)
    broken = [
        chat("I give you", error={"code": 502, "message": "Provider returned error"}),
        chat("I give you", reason="insufficient_system_resource"),
        Raw({"error": {"code": 429, "message": "Rate-limited upstream"}}),
    ]
    with ModelServer([*broken, chat("Hmm.</think>Nothing.")]) as server:
        assert Story(asking()).run(model, server).outcome == {"ada": ["Nothing."]}


@pytest.mark.parametrize("model", CHATS)
def test_a_server_that_cuts_the_prompt_has_the_context_trimmed_and_its_answer_dropped(model):
    def answer(seen):
        read = min(len(seen.text.split()), 600)
        usage = {"prompt_tokens": read, "completion_tokens": 1, "total_tokens": read + 1}
        return chat("Whole" if read < 600 else "Cut", usage)

    async def step(turn):
        return await turn.ask("word " * [400, 400, 900][turn.tick])

    with ModelServer(answer) as server:
        result = Story(step, ticks=3).run(model, server)

    assert (
        result.outcome["ada"][:2] == ["Whole"] * 2 and "cut the prompt" in result.outcome["ada"][2]
    )
    assert (result.validity.trimmed, result.validity.unanswered) == (2, 1)


def cuts(*exchanges):
    """Whether each prompt counts as cut, given the tokens that one server says it read of it."""
    server, found = Truncation(Endpoint("http://127.0.0.1:9")), []
    for text, read in exchanges:
        try:
            server.check(Request((Entry("user", text),)), Reply(tokens=Tokens(read)))
            found.append(False)
        except BackendError:
            found.append(True)
    return found


@pytest.mark.parametrize("word", ["người ", "können ", "don't ", "中华人民", "-" * 30 + " ok "])
def test_a_prompt_read_at_a_token_a_word_was_not_cut_and_at_half_of_that_it_was(word):
    assert cuts((word * 2000, 2000), (word * 2000, 1000)) == [False, True]


def test_a_small_cut_shows_in_a_count_that_stops_at_a_window():
    text = "Deliveries and storage. " * 500  # 12,000 characters in 1,500 words

    assert cuts((text, 2048)) == cuts((text, 2047)) == [True]
    assert cuts((text, 2100), (text, 2048)) == [False, False]
    assert cuts((text * 3, 3000), (text[:11000], 3000), (text, 2500)) == [True, True, False]
    assert cuts((text * 3, 3000), (text * 2, 5000), (text, 3000)) == [True, False, False]


@pytest.mark.parametrize("model", ["openai:local", "ollama:local", API])
def test_a_schema_that_the_server_refuses_goes_another_way_and_stays_there(model):
    def answer(seen):
        is_compiled = "response_format" in seen.body or "output_config" in seen.body
        return Status(400, message="The grammar is too large.") if is_compiled else {"coins": 5}

    with ModelServer(answer) as server:
        result = Story(asking("Bid.", Bid), ticks=3).run(model, server)

    assert result.outcome == {"ada": [{"coins": 5}] * 3}
    assert len(server.requests) == (5 if model == "openai:local" else 4)


@pytest.mark.parametrize("model", [API, "claude-haiku-4-5"])
def test_choices_change_neither_the_tools_nor_the_output_format(model):
    async def step(turn):
        await turn.ask("Speak.")
        return await turn.ask("Vote.", choices=["ada", "bo", "cy"][turn.tick :])

    with ModelServer() as server:
        result = Story(step, ticks=2).run(model, server)

    assert (result.failures, len(server.requests)) == (0, 4)
    assert not any(seen.body.get("tools") or "format" in str(seen.body) for seen in server.requests)
    prompt, choices = server.requests[-1].body["messages"][-1]["content"]
    assert "cache_control" in prompt and "cache_control" not in choices


def test_choices_are_enforced_on_a_model_that_has_strayed():
    with ModelServer(["Nobody, I think.", None]) as server:
        Story(asking("Vote.", choices=["ada", "bo"])).run(API, server)

    assert ["output_config" in seen.body for seen in server.requests] == [False, True]


@tool(effect="read")
def almanac(day: int) -> str:
    """Read the almanac."""
    return "rain " * 60


@pytest.mark.parametrize("window", [None, 1500])
def test_signed_thinking_survives_a_context_that_fills_up_inside_a_tool_loop(window):
    def signature(messages):
        texts = [[{**it, "cache_control": None} for it in turn["content"]] for turn in messages]
        return hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()

    def answer(seen):
        messages = seen.body["messages"]
        for place, turn in enumerate(messages):
            if turn["content"][0].get("signature") not in (None, signature(messages[:place])):
                return Status(400, message="A thinking block is bound to another conversation.")
        if window and len(seen.text) > window:
            return Status(400, message="prompt is too long")
        if len(seen.tool_results) == 2:
            return "Wet."
        thought = {"type": "thinking", "thinking": "Hmm.", "signature": signature(messages)}
        use = {"type": "tool_use", "id": f"t{len(server.requests)}", "name": "almanac"}
        blocks = [thought, {"type": "text", "text": ""}, use | {"input": {"day": 1}}]
        return Raw({"content": blocks, "usage": {"input_tokens": 9, "output_tokens": 9}})

    story = Story(asking(), ticks=5, tools=[almanac], context_tokens=None if window else 700)
    with ModelServer(answer) as server:
        result = story.run(API, server)

    assert result.outcome == {"ada": ["Wet."] * 5} and result.validity.trimmed and story.replays()
    assert window or all("signature" in str(it.body) for it in server.requests if it.tool_results)


def test_tools_may_be_named_in_any_script():
    @tool(effect="read")
    def 价格() -> int:
        return 4

    @tool(effect="read")
    def 库存() -> int:
        return 9

    def answer(seen):
        return " ".join(seen.tool_results) or [Call(name) for name in seen.tools]

    story = Story(asking(), tools=[价格, 库存])
    with ModelServer(answer) as server:
        assert story.run(API, server).outcome == {"ada": ["4 9"]}

    assert [call["name"] for call in story.calls() if call["kind"] == "tool"] == ["价格", "库存"]
    assert "价格" in server.requests[0].body["tools"][0]["description"]

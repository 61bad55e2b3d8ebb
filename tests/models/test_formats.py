"""The parts of the wire formats that the loopback server does not produce by itself."""

import json
import time
from email.utils import formatdate

import pytest
from pydantic import create_model

from hubbub import ToolError, tool
from hubbub.actors.tool import tool_of
from hubbub.models import Entry, Request, Tokens, ToolCall, ToolResult
from hubbub.models.access import Endpoint
from hubbub.models.claude.messages_api import to_body
from hubbub.models.claude.messages_format import MessageStream, to_messages, to_reply
from hubbub.models.providers.chat_format import read_completion
from hubbub.models.wire import status_error

HELLO = Entry("user", "Hello")
LOCAL = Endpoint("http://127.0.0.1:1")
THOUGHT = {"type": "thinking", "thinking": "Cod is dear.", "signature": "signed"}
CALL = {"type": "tool_use", "id": "t1", "name": "price", "input": {"item": "cod"}}


def test_streamed_thinking_returns_signed_with_the_tools_result():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 100}
    stream = MessageStream(LOCAL)

    def hear(event):
        for byte in f"data: {json.dumps(event)}\r\n\r\n".encode():
            stream.feed(bytes([byte]))

    hear({"type": "message_start", "message": {"usage": usage}})
    for block in (THOUGHT | {"thinking": "", "signature": ""}, CALL | {"input": {}}):
        hear({"type": "content_block_start", "content_block": block})
    for index, delta in [
        (0, {"thinking": "Cod is"}),
        (0, {"thinking": " dear."}),
        (0, {"signature": "signed"}),
        (1, {"partial_json": '{"item":'}),
        (1, {"partial_json": ' "cod"}'}),
    ]:
        hear({"type": "content_block_delta", "index": index, "delta": delta})
    spent = {"input_tokens": None, "output_tokens": 9}
    hear({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": spent})
    hear({"type": "message_stop"})

    reply = to_reply(stream.message)
    recorded = json.loads(json.dumps(reply.native))
    called = Entry("assistant", tool_calls=reply.tool_calls, native=recorded)
    body = to_body("m", Request((HELLO, called, Entry("user", "", (), (ToolResult("t1", "3"),)))))

    assert (reply.thinking, reply.tokens) == ("Cod is dear.", Tokens(125, 9, 20, 100))
    assert body["messages"][1]["content"] == [THOUGHT, CALL]


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", "schema_enforcement_failed"])
def test_a_call_in_an_unfinished_reply_is_never_run(reason):
    assert to_reply({"content": [CALL], "stop_reason": reason, "usage": {}}).tool_calls == ()


def test_the_system_prompt_and_a_conversation_are_cached_and_a_lone_prompt_is_not():
    lone = to_body("m", Request((HELLO,), system="You fish."))
    longer = to_body("m", Request((HELLO, Entry("assistant", "Hi"), HELLO)))

    assert "cache_control" in lone["system"][0]
    assert "cache_control" not in json.dumps(lone["messages"])
    assert ["cache_control" in m["content"][-1] for m in longer["messages"]] == [False, False, True]


@pytest.mark.parametrize(("optional", "enforced"), [(24, True), (25, False)])
def test_a_schema_past_the_apis_limits_travels_as_a_tool(optional, enforced):
    model = create_model("Form", **{f"field{n}": (int, 0) for n in range(optional)})

    body = to_body("m", Request((HELLO,), schema=model.model_json_schema()))

    assert ("output_config" in body, "tools" in body) == (enforced, not enforced)


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ({"error": {"code": 400, "type": "exceed_context_size_error"}}, "overflow"),
        ({"message": "This model's maximum context length is 4096 tokens."}, "overflow"),
        ({"error": "smol does not support tools"}, "rejected"),
        ("<html>\x1b[2JBad request</html>", "rejected"),
    ],
)
def test_local_servers_errors_are_sorted(body, fault):
    error = status_error(LOCAL, 400, {}, body)

    assert error.fault == fault
    assert error.message.isprintable()


def test_retry_after_is_read_in_all_its_forms():
    def wait_s(headers):
        return status_error(LOCAL, 429, headers, {}).retry_after_s

    assert wait_s({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert 3000 < wait_s({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert [wait_s({"retry-after": text}) for text in ("soon", "inf", "-1")] == [None, None, 0]


def read_message(message):
    completion, request = {"choices": [{"message": message}]}, Request((HELLO,), max_tokens=50)
    return read_completion(LOCAL, completion, request, "")


def test_a_local_models_inline_thinking_is_not_its_answer():
    message = {"content": "<think>\nHmm.\n</think>\n\nYes"}

    reply = read_message(message)

    assert (reply.text, reply.thinking) == ("Yes", "Hmm.")
    assert reply.tokens.output == 50, "a server that does not count is charged the worst case"


def test_a_call_with_broken_arguments_is_never_run_and_the_model_is_told():
    @tool(effect="read")
    def refund(a: int = 0) -> None: ...

    message = {"tool_calls": [{"id": "1", "function": {"name": "refund", "arguments": '{"a": '}}]}

    [call] = read_message(message).tool_calls

    with pytest.raises(ToolError, match="not a JSON object"):
        tool_of(refund).validate(call.arguments)


def test_another_models_calls_reach_claude_with_ids_that_it_takes():
    entries = [HELLO]
    for name in ("c1", "c1", "functions.price:0"):
        entries.append(Entry("assistant", tool_calls=(ToolCall(name, "price", {}),)))
        entries.append(Entry("user", tool_results=(ToolResult(name, "4"),)))

    blocks = [message["content"][0] for message in to_messages(entries)[1:]]

    ids = [block["id"] for block in blocks[::2]]
    assert ids == [block["tool_use_id"] for block in blocks[1::2]]
    assert len(set(ids)) == 3 and all(name.isidentifier() for name in ids)

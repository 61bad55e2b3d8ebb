"""Messages and replies in the form of OpenAI's chat completions."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hubbub.models import wire
from hubbub.models.access import Endpoint
from hubbub.models.bounds import api_bound
from hubbub.models.protocol import Entry, Reply, Request
from hubbub.models.servers.reasoning import split_reasoning
from hubbub.models.servers.usage import charged, chat_counts
from hubbub.models.wire import MALFORMED, Json

# The reasons with which a completion may end. After any other, it is half a reply.
_CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_ENDED = ("stop", "eos", "eos_token", "end_turn", "end", "stop_sequence", "complete", "completed")
_CALLED = ("tool_calls", "tool_call", "tool_use", "function_call")
_FINISHED = (*_ENDED, *_CUT_OFF, *_CALLED, "")
_FILTERED = ("content_filter", "refusal", "safety", "sensitive", "recitation", "guardrail")

# What a server adds to a message with tool calls in these fields, it may want back.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_OF_A_CALL = ("id", "type", "function", "index")


def append_entry(messages: list[Json], entry: Entry, spec: str) -> None:
    for result in entry.tool_results:
        content = f"Error: {result.content}" if result.is_error else result.content
        messages.append({"role": "tool", "tool_call_id": result.call_id, "content": content})
    if entry.tool_results and not entry.text:
        return
    said: Any = entry.text
    if entry.images:
        urls = (f"data:{it.media_type};base64,{b64encode(it.data).decode()}" for it in entry.images)
        said = [*({"type": "image_url", "image_url": {"url": url}} for url in urls), *_parts(said)]
    if not messages or messages[-1]["role"] != entry.role:
        messages.append({"role": entry.role, "content": said})
    # Many chat templates insist that the two sides take turns.
    elif isinstance(said, str) and isinstance(messages[-1]["content"], str):
        messages[-1]["content"] += f"\n\n{said}"
    else:
        messages[-1]["content"] = _parts(messages[-1]["content"]) + _parts(said)
    is_ours = isinstance(entry.native, dict) and entry.native.get("chat") == spec
    native = entry.native if is_ours else {"message": {}, "calls": {}}
    messages[-1] |= native["message"]
    for call in entry.tool_calls:
        function = {"name": call.name, "arguments": wire.encode(call.arguments).decode()}
        made = {"id": call.id, "type": "function", "function": function}
        messages[-1].setdefault("tool_calls", []).append(made | native["calls"].get(call.id, {}))


def _parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def check_whole(endpoint: Endpoint, headers: Mapping[str, str], body: Any) -> None:
    """Raise the error inside a reply with status 200, even if half an answer stands beside it."""
    if not isinstance(body, dict):
        raise wire.foreign_reply(endpoint)
    choices = body.get("choices")
    first = choices[0] if isinstance(choices, list) and choices else None
    choice = first if isinstance(first, dict) else {}
    if error := body.get("error") or choice.get("error"):
        raise wire.status_error(endpoint, 200, headers, {"error": error})
    reason = str(choice.get("finish_reason") or "").lower()
    if reason not in _FINISHED and not reason.startswith(_FILTERED):
        raise wire.status_error(endpoint, 200, headers, f"its reply ended with {reason!r}")


def read_completion(endpoint: Endpoint, completion: Json, request: Request, spec: str) -> Reply:
    try:
        reply = _read_choice(completion["choices"][0], request, spec)
    except MALFORMED:
        raise wire.foreign_reply(endpoint) from None
    return charged(reply, chat_counts(completion.get("usage")), api_bound(request))


def _read_choice(choice: Json, request: Request, spec: str) -> Reply:
    message, reason = choice["message"], str(choice.get("finish_reason")).lower()
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    text, thinking = split_reasoning(text)
    thinking = str(message.get("reasoning_content") or message.get("reasoning") or thinking)
    if message.get("refusal") or reason.startswith(_FILTERED):
        category = reason if reason.startswith(_FILTERED) else ""
        return Reply(str(message.get("refusal") or text), stop="refusal", category=category)
    if reason in _CUT_OFF:
        return Reply(text, stop="max_tokens", thinking=thinking)
    calls, added = [], {}
    for index, made in enumerate(message.get("tool_calls") or ()):
        call_id = str(made.get("id") or f"call_{len(request.entries)}_{index}")
        function = made["function"]
        calls.append(wire.read_call(call_id, function["name"], function.get("arguments")))
        if more := {name: it for name, it in made.items() if it and name not in _OF_A_CALL}:
            added[call_id] = more
    reply = wire.with_calls(Reply(text, thinking=thinking), calls)
    kept = {name: message[name] for name in _REASONING if message.get(name) is not None}
    if not (reply.tool_calls and (kept or added)):
        return reply
    return replace(reply, native={"chat": spec, "message": kept, "calls": added, "lasting": True})

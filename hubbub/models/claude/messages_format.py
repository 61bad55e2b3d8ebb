"""Requests and replies in the form of Anthropic's Messages API."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from hubbub.models.access import Endpoint
from hubbub.models.protocol import BackendError, Entry, Reply, Stop, Tokens, ToolCall, ToolSpec
from hubbub.models.wire import ANSWER_TOOL, decode, encode, foreign_reply, status_error

Json = dict[str, Any]

BLANK = "(empty)"  # the API refuses a turn without visible text
CACHED = {"cache_control": {"type": "ephemeral"}}

# What reading a reply raises when the reply is not the API's.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)

_STOPS: dict[str, Stop] = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "refusal": "refusal",
}


def to_tools(tools: Iterable[ToolSpec]) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        for tool in tools
    ]


def to_messages(entries: Iterable[Entry]) -> list[Json]:
    messages: list[Json] = []
    for entry in entries:
        if messages and messages[-1]["role"] == entry.role:
            content = messages[-1]["content"] + _blocks(entry)
            # Results must open the turn that follows their calls.
            messages[-1]["content"] = sorted(content, key=lambda b: b["type"] != "tool_result")
        else:
            messages.append({"role": entry.role, "content": _blocks(entry)})
    return messages


def _blocks(entry: Entry) -> list[Json]:
    if entry.tool_calls and isinstance(entry.native, dict) and "anthropic" in entry.native:
        return list(entry.native["anthropic"])
    blocks: list[Json] = [
        {
            "type": "tool_result",
            "tool_use_id": result.call_id,
            "content": result.content if result.content.strip() else BLANK,
            "is_error": result.is_error,
        }
        for result in entry.tool_results
    ]
    if entry.text.strip():
        blocks.append({"type": "text", "text": entry.text})
    for call in entry.tool_calls:
        blocks.append(
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        )
    return blocks or [{"type": "text", "text": BLANK}]


def cache_conversation(messages: list[Json]) -> None:
    """Mark a conversation for the prompt cache. A lone prompt would pay to write and never read."""
    if len(messages) > 1:
        messages[-1]["content"][-1] = messages[-1]["content"][-1] | CACHED


def to_tokens(usage: Json) -> Tokens:
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    total = (usage.get("input_tokens") or 0) + read + written
    return Tokens(total, usage.get("output_tokens") or 0, read, written)


def with_usage(message: Json, worst: Tokens) -> Json:
    """What a server does not count is charged at its worst, so that a cap still holds."""
    given = {name: n for name, n in (message.get("usage") or {}).items() if n is not None}
    return message | {"usage": {"input_tokens": worst.input, "output_tokens": worst.output} | given}


def to_reply(message: Json) -> Reply:
    tokens, reason = to_tokens(message["usage"]), message.get("stop_reason") or ""
    if reason == "schema_enforcement_failed":
        return Reply(tokens=tokens)
    blocks = message["content"]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    thinking = "\n".join(block["thinking"] for block in blocks if block["type"] == "thinking")
    if reason in _STOPS:
        return Reply(text, stop=_STOPS[reason], tokens=tokens, thinking=thinking)
    uses = [block for block in blocks if block["type"] == "tool_use"]
    calls = tuple(
        ToolCall(use["id"], use["name"], dict(use["input"]))
        for use in uses
        if use["name"] != ANSWER_TOOL
    )
    if not calls:
        text = json.dumps(uses[-1]["input"], ensure_ascii=False) if uses else text
        return Reply(text, tokens=tokens, thinking=thinking)
    native = None
    if any(block["type"].endswith("thinking") for block in blocks):
        # Signed thinking must come back unchanged with the results. An answer given beside a
        # call is dropped, since it was made without the result.
        native = {"anthropic": [block for block in blocks if block.get("name") != ANSWER_TOOL]}
    return Reply(text, calls, "tool_use", tokens, thinking, native)


def to_events(message: Json) -> bytes:
    """A whole message as a stream, for a client that reads nothing else."""
    return b"".join(
        b"event: %b\ndata: %b\n\n" % (kind.encode(), encode({"type": kind} | fields))
        for kind, fields in _events(message)
    )


def _events(message: Json) -> Iterator[tuple[str, Json]]:
    blocks, usage = message["content"], message["usage"]
    opening = {"id": "msg", "type": "message", "role": "assistant", "model": ""} | message
    yield "message_start", {"message": opening | {"content": [], "stop_reason": None}}
    for index, block in enumerate(blocks):
        start, delta = block, None
        if block["type"] == "tool_use":
            start = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        elif (kind := block["type"]) in ("text", "thinking"):
            start, delta = block | {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
        yield "content_block_start", {"index": index, "content_block": start}
        if delta:
            yield "content_block_delta", {"index": index, "delta": delta}
        if signature := block.get("signature"):
            delta = {"type": "signature_delta", "signature": signature}
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    reason = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
    ending = {"stop_reason": message.get("stop_reason") or reason}
    yield "message_delta", {"delta": ending, "usage": usage}
    yield "message_stop", {}


class MessageStream:
    """Puts a message back together. `message` is whole once `done` is true.

    Some servers send plain JSON, or events, whichever was asked for. So the body decides.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._rest = endpoint, b""
        self.message: Json = {}
        self.done = False
        self.streamed: bool | None = None
        self._pieces: dict[tuple[int, str], list[str]] = {}

    def feed(self, chunk: bytes) -> None:
        if self.streamed is None and (start := chunk.lstrip()):
            self.streamed = not start.startswith(b"{")
        if not self.streamed:
            self._rest += chunk
            return
        # Split as bytes: text may hold separators that Unicode counts as line ends.
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and not self.done:
                self._add(decode(line[5:]))

    def whole(self) -> Json:
        """The message, once the response has ended."""
        if not self.streamed and (body := decode(self._rest)):
            if body.get("error"):
                raise status_error(self._endpoint, 200, {}, body)
            if "content" in body:
                self.message, self.done = body, True
        if not self.message:
            raise foreign_reply(self._endpoint)
        if not self.done:
            raise BackendError("connection", f"{self._endpoint.host} ended its reply early.")
        return self.message

    def _add(self, event: Json) -> None:
        match event["type"]:
            case "error":
                raise status_error(self._endpoint, 200, {}, event)
            case "message_start":
                self.message = event["message"] | {"content": []}
            case "content_block_start":
                self.message["content"].append(event["content_block"])
            case "content_block_delta":
                for name in ("text", "thinking", "signature", "partial_json"):
                    if name in event["delta"]:
                        pieces = self._pieces.setdefault((event["index"], name), [])
                        pieces.append(event["delta"][name])
            case "message_delta":
                self.message |= event["delta"]
                counts = {name: n for name, n in (event.get("usage") or {}).items() if n}
                self.message["usage"] = (self.message.get("usage") or {}) | counts
            case "message_stop":
                self._join()
                self.done = True

    def _join(self) -> None:
        for (index, name), pieces in self._pieces.items():
            block, text = self.message["content"][index], "".join(pieces)
            if name != "partial_json":
                block[name] = block.get(name, "") + text
            elif text:
                block["input"] = decode(text)

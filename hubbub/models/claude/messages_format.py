"""Requests and replies in the form of Anthropic's Messages API."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import replace

from hubbub.models.access import Endpoint
from hubbub.models.protocol import BackendError, Entry, Reply, Request, Stop, Tokens, ToolSpec
from hubbub.models.servers.reasoning import binding, split_reasoning
from hubbub.models.servers.usage import charge, messages_counts
from hubbub.models.servers.ways import choices_in_words, prompt_place
from hubbub.models.wire import (
    ANSWER_TOOL,
    Json,
    decode,
    encode,
    foreign_reply,
    read_call,
    status_error,
    with_calls,
)

BLANK = "(empty)"  # the API refuses a turn without visible text

_CALL_ID = re.compile(r"[A-Za-z0-9_-]+")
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
    for entry in _with_sendable_ids(entries):
        if messages and messages[-1]["role"] == entry.role:
            content = messages[-1]["content"] + _blocks(entry)
            # Results must open the turn that follows their calls.
            messages[-1]["content"] = sorted(content, key=lambda b: b["type"] != "tool_result")
        else:
            messages.append({"role": entry.role, "content": _blocks(entry)})
    return messages


def _with_sendable_ids(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A history may hold another model's calls, with ids that repeat or that the API refuses."""
    used: set[str] = set()
    renamed: dict[str, str] = {}
    for entry in entries:
        if entry.tool_calls:
            ids = [] if _is_signed(entry) else [call.id for call in entry.tool_calls]
            unfit = [it for it in ids if it in used or not _CALL_ID.fullmatch(it)]
            renamed = {it: f"renamed_{len(used) + n}" for n, it in enumerate(unfit)}
            used.update(renamed.get(call.id, call.id) for call in entry.tool_calls)
        if renamed and (entry.tool_calls or entry.tool_results):
            calls = [replace(it, id=renamed.get(it.id, it.id)) for it in entry.tool_calls]
            results = [
                replace(it, call_id=renamed.get(it.call_id, it.call_id))
                for it in entry.tool_results
            ]
            entry = replace(entry, tool_calls=tuple(calls), tool_results=tuple(results))
        yield entry


def _is_signed(entry: Entry) -> bool:
    return isinstance(entry.native, dict) and "anthropic" in entry.native


def _blocks(entry: Entry) -> list[Json]:
    if entry.tool_calls and _is_signed(entry):
        return [block for block in entry.native["anthropic"] if block.get("text", "?").strip()]
    blocks: list[Json] = [
        {
            "type": "tool_result",
            "tool_use_id": result.call_id,
            "content": result.content if result.content.strip() else BLANK,
            "is_error": result.is_error,
        }
        for result in entry.tool_results
    ]
    for image in entry.images:
        source = {"media_type": image.media_type, "data": b64encode(image.data).decode()}
        blocks.append({"type": "image", "source": {"type": "base64"} | source})
    if entry.text.strip():
        blocks.append({"type": "text", "text": entry.text})
    for call in entry.tool_calls:
        blocks.append(
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        )
    return blocks or [{"type": "text", "text": BLANK}]


def add_choices(messages: list[Json], request: Request) -> None:
    """After the cache's marks, since the prompt will come back as history without this block."""
    if words := choices_in_words(request):
        later = len(to_messages(request.entries[prompt_place(request) :]))
        messages[-later]["content"].append({"type": "text", "text": words})


def bound_to(request: Request, reply: Reply) -> Reply:
    """Note what the reply's signed thinking came after."""
    if reply.native is None:
        return reply
    return replace(reply, native=reply.native | {"binding": binding(request, len(request.entries))})


def without_stale_thinking(request: Request) -> Iterator[Entry]:
    """The API refuses signed thinking once anything before it has changed, as by trimming."""
    for place, entry in enumerate(request.entries):
        signed_after = entry.native.get("binding") if isinstance(entry.native, dict) else None
        is_stale = signed_after and signed_after != binding(request, place)
        yield replace(entry, native=None) if is_stale else entry


def to_tokens(usage: Json) -> Tokens:
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    total = (usage.get("input_tokens") or 0) + read + written
    return Tokens(total, usage.get("output_tokens") or 0, read, written)


def with_usage(message: Json, worst: Tokens) -> Json:
    """The message with the figures that it is charged by."""
    tokens, miscount = charge(messages_counts(message.get("usage")), worst)
    usage = {
        "input_tokens": max(0, tokens.input - tokens.cache_read - tokens.cache_write),
        "output_tokens": tokens.output,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write,
    }
    return message | {"usage": usage, "miscount": miscount}


def to_reply(message: Json) -> Reply:
    """Of a message that has been through `with_usage`."""
    tokens, reason = to_tokens(message["usage"]), message.get("stop_reason") or ""
    miscount = message.get("miscount", "")
    if reason in ("schema_enforcement_failed", "pause_turn"):  # It is half a reply.
        return Reply(tokens=tokens, miscount=miscount)
    blocks = message["content"]
    text, inline = split_reasoning("".join(it["text"] for it in blocks if it["type"] == "text"))
    thinking = "\n".join(it["thinking"] for it in blocks if it["type"] == "thinking") or inline
    reply = Reply(text, tokens=tokens, thinking=thinking, miscount=miscount)
    if reason in _STOPS:
        category = (message.get("stop_details") or {}).get("category") or ""
        return replace(reply, stop=_STOPS[reason], category=str(category))
    uses = [block for block in blocks if block["type"] == "tool_use"]
    if not uses:
        return reply
    reply = with_calls(reply, [read_call(it["id"], it["name"], _json(it["input"])) for it in uses])
    if reply.tool_calls and any(block["type"].endswith("thinking") for block in blocks):
        # Signed thinking must come back unchanged with the results.
        kept = [block for block in blocks if block.get("name") != ANSWER_TOOL]
        return replace(reply, native={"anthropic": kept})
    return reply


def _json(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)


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

"""The most that one exchange can be billed.

No tokenizer makes more tokens than a text has bytes, so bytes are the measure.
"""

from dataclasses import replace
from typing import Any

import msgspec

from hubbub.models.protocol import Entry, Request, Tokens

DEFAULT_MAX_TURNS = 8
# The one name in `sdk_options` that is Hubbub's own, and what an ask fails with when it passes it.
MAX_INPUT = "max_input_tokens"
OUT_OF_INPUT = f"The Agent SDK's loop has used up its input. Raise {MAX_INPUT} in its sdk_options."

_FRAME = 16  # role markers, for each entry, tool call and tool result
_TEMPLATE = 64  # a chat template's opening and its default system prompt
TOOL_PROMPT = 1000  # what a server adds to explain tools or a schema
_SDK_PROMPT = 200  # the Agent SDK's opening sentence
_SDK_TOOLS = 60_000  # the definitions of built-in and MCP tools, and the preset prompt
_SDK_RESULTS = 8_000  # the tool results of one turn, on average


def api_bound(request: Request) -> Tokens:
    """The bound for one request to the Messages API or an OpenAI-compatible server."""
    total = _TEMPLATE + _text(request.system)
    total += sum([entry._bound or entry_bound(entry) for entry in request.entries])
    if request.schema is not None or request.tools:
        # An OpenAI-compatible server is sent the schema twice: to read, and to enforce.
        total += TOOL_PROMPT + 2 * _data(request.schema) + _data(request.tools)
    return Tokens(input=total, output=request.max_tokens)


def entry_bound(entry: Entry) -> int:
    """The most tokens that an entry can be. It is noted on the entry."""
    total = _FRAME + _text(entry.text)
    if entry.native or entry.images or entry.tool_calls or entry.tool_results:
        total += _data(entry.native) if entry.native else 0
        total += sum(image.most_tokens for image in entry.images)
        total += sum(_FRAME + _data(call) for call in entry.tool_calls)
        total += sum(_FRAME + _text(r.call_id + r.content) for r in entry.tool_results)
    object.__setattr__(entry, "_bound", total)
    return total


def sdk_bound(request: Request) -> Tokens:
    """The bound for an ask through the Agent SDK, which `ApiProxy` enforces."""
    first = api_bound(request).input + _SDK_PROMPT
    if not request.sdk_options:
        return Tokens(input=first, output=request.max_tokens)
    turns = max_turns(request)
    growth = (request.max_tokens + _SDK_RESULTS) * turns * (turns - 1) // 2
    total = _count(request, MAX_INPUT) or turns * (first + _SDK_TOOLS) + growth
    return Tokens(input=total, output=turns * request.max_tokens)


def within(request: Request, max_input: int | None) -> Request:
    """The request with less input for the Agent SDK's loop, if a limit is given."""
    if max_input is None:
        return request
    return replace(request, sdk_options={**(request.sdk_options or {}), MAX_INPUT: max_input})


def max_turns(request: Request) -> int:
    """How many requests the Agent SDK may make for this ask."""
    if not request.sdk_options:
        return 1
    return _count(request, "max_turns") or DEFAULT_MAX_TURNS


def _count(request: Request, option: str) -> int | None:
    value = (request.sdk_options or {}).get(option)
    return value if isinstance(value, int) and value > 0 else None


def _text(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def _data(data: Any) -> int:
    try:
        return len(msgspec.json.encode(data))
    except (TypeError, UnicodeError):
        return len(ascii(data))

"""The most that one exchange can be billed.

No tokenizer makes more tokens than a text has bytes, so bytes are the measure.
"""

from typing import Any

import msgspec

from hubbub.models.protocol import Request, Tokens

DEFAULT_MAX_TURNS = 8

_FRAME = 16  # role markers, for each entry, tool call and tool result
_TEMPLATE = 64  # a chat template's opening and its default system prompt
TOOL_PROMPT = 1000  # what a server adds to explain tools or a schema
_SDK_PROMPT = 200  # the Agent SDK's opening sentence
_SDK_TOOLS = 60_000  # the definitions of built-in and MCP tools, and the preset prompt
_SDK_RESULTS = 8_000  # the tool results of one turn, on average


def api_bound(request: Request) -> Tokens:
    """The bound for one request to the Messages API or an OpenAI-compatible server."""
    total = _TEMPLATE + _text(request.system)
    for entry in request.entries:
        total += _FRAME + _text(entry.text)
        total += _data(entry.native) if entry.native else 0
        total += sum(_FRAME + _data(call) for call in entry.tool_calls)
        total += sum(_FRAME + _text(r.call_id + r.content) for r in entry.tool_results)
    if request.schema is not None or request.tools:
        # An OpenAI-compatible server is sent the schema twice: to read, and to enforce.
        total += TOOL_PROMPT + 2 * _data(request.schema) + _data(request.tools)
    return Tokens(input=total, output=request.max_tokens)


def sdk_bound(request: Request) -> Tokens:
    """The bound for an ask through the Agent SDK, which `Gate` enforces."""
    first = api_bound(request).input + _SDK_PROMPT
    if not request.sdk_options:
        return Tokens(input=first, output=request.max_tokens)
    turns = max_turns(request)
    growth = (request.max_tokens + _SDK_RESULTS) * turns * (turns - 1) // 2
    return Tokens(input=turns * (first + _SDK_TOOLS) + growth, output=turns * request.max_tokens)


def max_turns(request: Request) -> int:
    """How many requests the Agent SDK may make for this ask."""
    if not request.sdk_options:
        return 1
    turns = request.sdk_options.get("max_turns")
    return turns if isinstance(turns, int) and turns > 0 else DEFAULT_MAX_TURNS


def _text(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def _data(data: Any) -> int:
    try:
        return len(msgspec.json.encode(data))
    except (TypeError, UnicodeError):
        return len(ascii(data))

"""Where a request to the Messages API is marked for the prompt cache.

A mark may split a block of text in two. The text itself is never changed.
"""

from typing import Any

from hubbub.models.protocol import Request

Json = dict[str, Any]

_MARK = {"cache_control": {"type": "ephemeral"}}
_MOST_MARKS = 4
# The API looks for an earlier entry in this many blocks before a mark.
_LOOK_BACK = 20


def mark_for_cache(body: Json, request: Request) -> None:
    """Mark the conversation, then what other requests share, then the end of the system prompt.

    `body` has `messages` made from the request's entries, and any `system` as a list of blocks.
    """
    messages, marks = body["messages"], 0
    system = body.get("system") or []
    system[:] = [{k: v for k, v in block.items() if k not in _MARK} for block in system]
    # A lone prompt would pay to be written, and may never be read.
    if len(messages) > 1:
        marks += _mark(messages[-1]["content"], -1)
    # Where the ask before this one ended, if too much has been added for the API to find it.
    if len(messages) > 2 and sum(len(it["content"]) for it in messages[-2:]) >= _LOOK_BACK:
        marks += _mark(messages[-3]["content"], -1)
    for index, length in reversed(request.shared):  # From the back, so that none moves another.
        text = request.entries[index - 1].text if index else request.system
        marks += _mark_start(messages[0]["content"] if index else system, text[:length])
    if system and marks < _MOST_MARKS:
        _mark(system, -1)


def _mark(blocks: list[Json], index: int) -> bool:
    is_new = "cache_control" not in blocks[index]
    blocks[index] = blocks[index] | _MARK
    return is_new


def _mark_start(blocks: list[Json], start: str) -> bool:
    """Mark the end of `start`, in the first block that begins with it."""
    for index, block in enumerate(blocks if start.strip() else ()):
        if (text := block.get("text", "")).startswith(start):
            if (rest := text[len(start) :]).strip():  # The API refuses a blank block.
                blocks[index : index + 1] = [
                    {"type": "text", "text": start},
                    block | {"text": rest},
                ]
            return _mark(blocks, index)
    return False

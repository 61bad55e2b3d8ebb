"""The one place where what the Agent SDK did on its own becomes events."""

from collections.abc import Mapping, Sequence
from typing import Any

from hubbub.journal.events import Events

_MAX_MESSAGE = 2000


def tell_activity(
    events: Events, activity: Sequence[Mapping[str, Any]], where: Mapping[str, Any]
) -> None:
    """Text on the way to a tool is thinking. Text after the last one is the answer, and left out.

    These events come when the exchange has ended, and so do not time the tools.
    """
    tools: dict[str, str] = {}
    said: list[str] = []
    for item in activity:
        if item.get("type") == "text":
            said.append(str(item.get("text", "")))
        elif item.get("type") == "tool_call":
            if said:
                events.emit("thinking", **where, text="\n".join(said))
                said.clear()
            tool = tools[str(item.get("id"))] = str(item.get("name"))
            events.emit("tool_start", **where, tool=tool, effect="sdk", attempt=1)
        elif item.get("type") == "tool_result" and str(item.get("call_id")) in tools:
            fault = "error" if item.get("is_error") else None
            message = _text(item.get("content"))[:_MAX_MESSAGE] if fault else ""
            tool = tools[str(item["call_id"])]
            events.emit(
                "tool_result", **where, tool=tool, effect="sdk", fault=fault, message=message
            )


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(str(it.get("text", "")) for it in content if isinstance(it, dict))
    return str(content or "")

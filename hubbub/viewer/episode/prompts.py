"""What was asked and answered in a tick, as text to search."""

import json
from collections.abc import Iterator
from sqlite3 import Row as CallRow

from hubbub.journal.reader import RunFolder
from hubbub.journal.records import TickRecord
from hubbub.journal.ticks import expand
from hubbub.viewer.paging import Row


def free_asks(record: TickRecord) -> Iterator[tuple[str, Row]]:
    """Who asked, and the parts of each ask that no model saw and of each recall."""
    for ask in record.notes.asks:
        yield ask.agent, {"prompt": ask.prompt, "reply": ask.answer}
    for recall in record.notes.recalls:
        found = "\n".join(item[0] for item in recall.items)
        yield recall.agent, {"query": recall.query, "recalled": found}


def parts_of(folder: RunFolder, row: CallRow) -> Row:
    """A call's own parts. Its earlier entries are those of earlier calls, and are not read."""
    if row["kind"] != "model":
        call = folder.call(row)
        result = call["result"] or {}
        parts = {"tool": row["name"], "arguments": call["request"]["arguments"]}
        return _present(parts | {"result": result.get("value"), "fault": result.get("message")})
    if row["purpose"] == "embed":
        return {}
    outline, result = (json.loads(expand(row[key] or b"{}")) for key in ("request", "result"))
    reply = result.get("reply") or {}
    return _present(
        {
            "system": "system" in outline and json.loads(folder.part(outline["system"])),
            "prompt": json.loads(folder.part(outline["entries"][-1]))["text"],
            "thinking": reply.get("thinking"),
            "reply": reply.get("text"),
            "invalid": row["invalid"],
            "fault": result.get("message"),
        }
    )


def _present(parts: Row) -> Row:
    return {name: part for name, part in parts.items() if part}

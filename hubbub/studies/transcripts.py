"""What a judge is shown of an episode: what was said and decided, and nothing of its condition."""

import json
from collections.abc import Iterator
from typing import Any

from hubbub.bus.message import ARBITER
from hubbub.bus.packets import decode_letters
from hubbub.journal.reader import Episode, RunFolder

# JSON leaves these as they are, and many readers take them for line ends.
_LINE_ENDS = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}

Line = dict[str, Any]


class Transcript(str):
    """A line of text for each message or decision, quoted so that none can pass for another.

    `lines` has the same as data: each with its `id`, `tick`, `sender`, `to`, `kind` (message, line
    or decision) and `payload`.
    """

    lines: list[Line]

    @classmethod
    def of(cls, lines: list[Line]) -> "Transcript":
        transcript = cls("\n".join(map(_written, lines)))
        transcript.lines = lines
        return transcript


def lines_of(folder: RunFolder, episode: Episode, *, arbiter: bool) -> Iterator[Line]:
    """The arbiter's own messages often carry the treatment, so they are shown only if asked for."""
    for tick in range(episode.ticks):
        record = folder.tick(episode.number, tick)
        spoken = {it["id"] for meeting in record.meetings() for it in meeting["lines"]}
        said = [
            {key: it[key] for key in ("id", "tick", "sender")}
            | {"to": it["task_id"] if it["id"] in spoken else it["receiver"] or it["topic"]}
            | {"kind": "line" if it["id"] in spoken else "message", "payload": it["payload"]}
            for it in record.messages()
            if arbiter or it["sender"] != ARBITER
        ]
        decided = [
            {"id": f"{tick}:{name}", "tick": tick, "sender": name, "to": None}
            | {"kind": "decision", "payload": record.decision(name)}
            for name in record.decided
        ]
        # Decisions are made in the steps, which come before the meetings and the arbiter's ruling.
        opening = len(decode_letters(record.covered.opening.letters)) if arbiter else 0
        later = (
            at for at, it in enumerate(said) if it["kind"] == "line" or it["sender"] == ARBITER
        )
        cut = next((at for at in later if at >= opening), len(said))
        yield from [*said[:cut], *decided, *said[cut:]]


def _written(line: Line) -> str:
    where = {
        "decision": "decides",
        "line": f"in {line['to']}",
        "message": f"to {json.dumps(line['to'], ensure_ascii=False)}",
    }[line["kind"]]
    payload = json.dumps(line["payload"], ensure_ascii=False)
    return f"[{line['tick']}] {line['sender']} {where}: {payload}".translate(_LINE_ENDS)

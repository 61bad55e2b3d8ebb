"""A tick's span tree, from the `trace_span` events."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from hubbub.journal.events import span_id
from hubbub.viewer.paging import Row


class _Place(msgspec.Struct, gc=False):
    type: str
    id: str
    start: float
    seconds: float
    episode: int | None = None
    tick: int | None = None


_decode_place = msgspec.json.Decoder(_Place).decode


class Spans:
    """Remembers where in the file each tick's spans are, and reads on as the file grows."""

    def __init__(self, events: Path) -> None:
        self._events, self._read = events, 0
        self._offsets: dict[tuple[int | None, int | None], list[int]] = defaultdict(list)

    def tree(self, episode: int, tick: int, timing: Row) -> list[Row]:
        """Depth first, from the run down. `timing` is the tick's own, as the journal has it."""
        self._catch_up()
        above = [span_id(), span_id(episode), span_id(episode, tick)]
        # A tick that was run again after a pause has its spans twice, and the last ones count.
        found = {
            span["id"]: span
            for place in ((None, None), (episode, None), (episode, tick))
            for span in self._at(self._offsets.get(place, []))
        }
        rows = []
        for depth, (kind, name) in enumerate(
            [("run", "run"), ("episode", f"episode {episode}"), ("tick", f"tick {tick}")]
        ):
            unended = {"id": above[depth], "name": name, "start": None, "seconds": None}
            known = found.pop(above[depth], {}) | (timing if kind == "tick" else {})
            rows.append(unended | known | {"kind": kind, "depth": depth})
        children: dict[str, list[Row]] = defaultdict(list)
        for span in sorted(found.values(), key=lambda span: span["start"]):
            if span.get("tick") == tick:
                parent = str(span.get("parent"))
                children[parent if parent in found else above[2]].append(span)
        stack = [(3, span) for span in reversed(children.pop(above[2], []))]
        while stack:
            depth, span = stack.pop()
            rows.append(span | {"depth": depth})
            stack += [(depth + 1, child) for child in reversed(children.pop(span["id"], []))]
        return rows

    def _catch_up(self) -> None:
        if not self._events.is_file():
            return
        with self._events.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):  # It is being written.
                    break
                offset, self._read = self._read, self._read + len(line)
                if b'"trace_span"' not in line:
                    continue
                try:
                    place = _decode_place(line)
                except (msgspec.DecodeError, UnicodeError):  # A killed writer's torn line.
                    continue
                if place.type == "trace_span":
                    self._offsets[place.episode, place.tick].append(offset)

    def _at(self, offsets: list[int]) -> Iterator[Row]:
        if offsets:
            with self._events.open("rb") as file:
                for offset in offsets:
                    file.seek(offset)
                    span: dict[str, Any] = msgspec.json.decode(file.readline())
                    yield {key: value for key, value in span.items() if key not in ("time", "type")}

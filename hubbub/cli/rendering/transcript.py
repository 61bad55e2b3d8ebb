"""A small world's ticks, read from its folder as they land."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from hubbub.cli.rendering.output import Output, safe
from hubbub.cli.rendering.progress import is_played
from hubbub.errors import BadInput

if TYPE_CHECKING:
    from rich.text import Text

    from hubbub.journal.records import TickRecord

STORY = "story"
"""When the arbiter publishes on this topic, that is told in place of the bare record."""

# What is printed without --transcript.
SMALL, TICKS, LINES, LENGTH = 16, 50, 40, 400

_COLOURS = [f"{shade}{colour}" for shade in ("", "bright_") for colour in
            ("cyan", "yellow", "green", "magenta", "blue", "red")]  # fmt: skip


class TranscriptPrinter:
    """A listener. `wanted` is None unless a flag has said yes or no."""

    def __init__(self, output: Output, wanted: bool | None) -> None:
        self._output, self._all = output, bool(wanted)
        self._on = not output.json if wanted is None else wanted
        self._path: str | None = None
        self._first = self._next = 0
        self._has_story = False

    def __call__(self, event: dict[str, Any]) -> None:
        if not self._on:
            return
        with suppress(BadInput):  # What is wrong with the folder is the run's to say.
            if event["type"] == "status" and self._path is None:
                self._begin(event["path"])
            elif event["type"] == "progress" and event["ticks"] > self._next:
                self.catch_up()

    def _begin(self, path: str) -> None:
        from hubbub.journal.reader import RunFolder

        with RunFolder(path) as folder:
            # A player is to know only what its agent knows.
            hidden = is_played(folder.manifest.settings) and not self._all
            if folder.manifest.kind == "run" and not hidden:
                self._path = path
                self._first = self._next = folder.episode().ticks

    def catch_up(self) -> None:
        """Print the ticks that have become durable."""
        if not self._on or self._path is None:
            return
        from hubbub.journal.reader import RunFolder

        # The folder is opened anew each time: the writer cannot tidy up past an open reader.
        with RunFolder(self._path) as folder:
            episode = folder.episode()
            self._on = self._all or episode.agents <= SMALL
            while self._on and self._next < episode.ticks:
                if not self._all and self._next - self._first == TICKS:
                    self._on = False
                    rest = f"To read on: hubbub show {self._path} --tick {self._next}\n"
                    self._output.say((rest, "dim"))
                    return
                self._print(folder.tick(episode.number, self._next))
                self._next += 1

    def _print(self, record: "TickRecord") -> None:
        from rich.text import Text

        console, phase = self._output.console, record.covered.phase
        names = [record.roster.name(i) for i in range(min(len(record.roster), SMALL))]
        lines = self._lines(record)
        heading = (f"Tick {record.tick}", "bold"), f"  {safe(phase or '', line=True)}".rstrip()
        shown = [Text.assemble(*heading)]
        for text, style in islice(lines, None if self._all else LINES):
            line = Text(safe(text, line=True, limit=None if self._all else LENGTH), style)
            line.highlight_regex("“.*”", "italic")
            for place, name in enumerate(names):
                whole_word = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
                line.highlight_regex(whole_word, _COLOURS[place % len(_COLOURS)])
            shown += self._indented(line, 2 + min(8, len(text) - len(text.lstrip(" "))))
        if next(lines, None):
            shown.append(Text("  … and more. --transcript prints it all.", "dim"))
        if len(shown) > 1:
            console.print(Text("\n").join([*shown, Text()]), soft_wrap=True)

    def _indented(self, line: "Text", by: int) -> list["Text"]:
        """A wrapped line is set further in, so that its tail cannot pass for another line."""
        console = self._output.console
        fits = not console.is_terminal or line.cell_len + by <= console.width
        rows = [line] if fits else list(line.wrap(console, max(20, console.width - by - 6)))
        for number, row in enumerate(rows):
            row.pad_left(by + 6 * (number > 0))
        return rows

    def _lines(self, record: "TickRecord") -> Iterator[tuple[str, str]]:
        for _, name, kind, why, _ in record.notes.failures:
            yield f"{name} failed: {kind}: {why}", "red"
        story = [it for it in record.letters_from("arbiter") if it.topic == STORY]
        self._has_story |= bool(story)
        if self._has_story:
            yield from ((_plain(record.message(it)["payload"]), "") for it in story)
            return
        rejections = record.notes.rejections
        for message in record.messages():
            to, payload, kind = message["receiver"], message["payload"], message["kind"]
            is_reminder = to == message["sender"] and kind == "result"  # It keeps an agent awake.
            if not is_reminder and (kind != "revise" or (to, payload) not in rejections):
                where = f"to {to}" if to else f"on {message['topic']}"
                mark = f" ({kind})" if kind in ("error", "revise") else ""
                yield f"{message['sender']} {where}{mark}: {_plain(payload)}", ""
        for name in record.decided:
            yield f"{name} decides {_plain(record.decision(name))}", ""
        for name, reason in rejections:
            yield f"{name} is rejected: {reason}", "yellow"
        if record.covered.metrics:
            yield _plain(record.covered.metrics), "dim"


def _plain(value: Any) -> str:
    if isinstance(value, dict) and value:
        return ", ".join(f"{key}={_json(item)}" for key, item in value.items())
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)

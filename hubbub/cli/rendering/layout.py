"""How the commands that read a run lay out data. All text passes through `safe` here."""

import json
from collections.abc import Iterable, Sequence

from hubbub.cli.rendering.output import Output, safe

_BLOCK_CHARACTERS = 600
_BLOCK_LINES = 12
_CELL = 160


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else "1.0 s"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


class Layout:
    """Unless `full`, long text is shortened, and `end` says so."""

    def __init__(self, output: Output, *, full: bool = False) -> None:
        self.output, self.full = output, full
        self._shortened = False

    def short(self, text: object, limit: int = _CELL) -> str:
        """One line. With `full` the line ends in it are spelled out, so that nothing is lost."""
        if self.full:
            return safe(text).replace("\n", "\\n")
        line = safe(text, line=True)
        self._shortened |= len(line) > limit
        return safe(line, limit=limit)

    def title(self, text: str, detail: str = "", style: str = "bold") -> None:
        self.output.say((self.short(text), style), " " * bool(detail) + self.short(detail))

    def heading(self, text: str, detail: str = "") -> None:
        self.output.say()
        self.output.say(
            (self.short(text), "bold cyan"), (detail and f" ({self.short(detail)})", "dim")
        )

    def field(self, label: str, value: object) -> None:
        self.output.say((f"  {label:<10} ", "dim"), self.short(value))

    def note(self, text: str) -> None:
        self.output.say((f"  {self.short(text, 1000)}", "dim"))

    def block(self, label: str, value: object) -> None:
        """Text, or data as JSON. Each line has a bar before it, so none can pass for ours."""
        whole = safe(value if isinstance(value, str) else as_json(value))
        text = whole
        if not self.full:
            text = "\n".join(whole[:_BLOCK_CHARACTERS].split("\n")[:_BLOCK_LINES])
        if label:
            self.output.say((f"  {self.short(label)}", "dim"))
        for line in text.split("\n"):
            self.output.say(("  | ", "dim"), line)
        if len(text) < len(whole):
            self._shortened = True
            self.note(f"… {len(whole) - len(text):,} more characters")

    def table(
        self, columns: Sequence[str], rows: Iterable[Sequence[object]], count: int = 0
    ) -> None:
        """A column whose name starts with > is set right. `count` is how many rows there are."""
        from rich.cells import cell_len

        cells = [[self.short("" if it is None else it) for it in row] for row in rows]
        names = [name.removeprefix(">") for name in columns]
        widths = [min(40, max(map(cell_len, column))) for column in zip(names, *cells, strict=True)]

        def line(row: Sequence[str]) -> str:
            parts = []
            for cell, width, name in zip(row, widths, columns, strict=True):
                gap = " " * (width - cell_len(cell))
                parts.append(gap + cell if name.startswith(">") else cell + gap)
            return "  " + "  ".join(parts).rstrip()

        if cells:
            self.output.say((line(names), "dim"))
            self.output.console.out("\n".join(map(line, cells)), highlight=False)
        self.more(len(cells), count)

    def more(self, shown: int, count: int) -> None:
        if count > shown:
            self.note(f"{shown:,} of {count:,}; see --limit and --offset")

    def end(self, *hints: str) -> None:
        lines = ["Long text is shortened; --full shows it all."] * self._shortened + list(hints)
        if lines:
            self.output.say()
        for line in lines:
            self.output.say((safe(line, line=True), "dim"))

"""A page's words as text.

The file's own order is nearly always the reading order, so it is kept, but for two things. Cells
that stand side by side become a table's row, and nothing comes before what stands above it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from hubbub.documents.extraction.layout.tables import (
    MOST_LINES_IN_A_ROW,
    Columns,
    Line,
    cells_of,
    columns_of,
    table_text,
)
from hubbub.documents.extraction.layout.words import Box, Word, WordRun, around, is_prose, lines_of

# Past this many, blocks stay in the file's order, since sorting them takes their number squared.
_MOST_BLOCKS = 300
_LINES_BACK = 60  # A header that is wider than so many lines above it begins a new table.
_ROW_GAP = 3.5  # the most space between a table's rows, in heights of a line
_TALL_ROW_GAP = 10  # the same, for a row that clearly has the table's columns


@dataclass(slots=True)
class _Block(Box):
    text: str
    order: int
    turned: bool = False


class PageLayout:
    """Lays out one document's pages, in order."""

    def __init__(self) -> None:
        self._columns: Columns | None = None

    def text(self, words: Sequence[Word], *, tables: bool = True) -> str:
        lines = lines_of(words)
        blocks, taken = [], set[int]()
        earlier, self._columns = self._columns, None
        for region in _regions(lines) if tables else ():
            columns = columns_of(region, earlier)
            if text := _region_text(region, columns):
                runs = [run for line in region for run in line]
                blocks.append(_Block(*around(runs), text, min(run.order for run in runs)))
                taken.update(run.order for run in runs)
                if len(region) > 1 and len(columns) >= len(self._columns or ()):
                    self._columns = columns
        rest = [[run for run in line if run.order not in taken] for line in lines]
        for stack in _stacks([line for line in rest if line], alone=False):
            runs = [run for line in stack for run in line]
            text = "".join(_ended(" ".join(run.text for run in line)) for line in stack)
            blocks.append(_Block(*around(runs), text, runs[0].order, runs[0].words[0].turned))
        return "".join(_ended(block.text) for block in _in_reading_order(blocks)).rstrip("\n")


def _ended(text: str) -> str:
    """pdfium marks a hyphen at a line's end, and the word goes on."""
    return text if text.endswith(("\ufffe", "\n")) else f"{text}\n"


def _stacks(lines: list[Line], *, alone: bool) -> Iterator[list[Line]]:
    """Lines that follow each other both in the file and down the page. `alone`: of one run each."""
    stack: list[Line] = []
    for line in lines:
        if stack:
            above, box = Box(*around(stack[-1])), Box(*around(line))
            follows = line[0].order == stack[-1][-1].order + 1 and above.overlap(box) > 0
            near = above.top < box.top < above.bottom + 2 * max(above.height, box.height)
            if not (follows and near) or (alone and len(line) + len(stack[-1]) > 2):
                yield stack
                stack = []
        stack.append(line)
    if stack:
        yield stack


def _regions(lines: list[Line]) -> Iterator[list[Line]]:
    """Stretches of the page where runs stand side by side, as rows from the top down."""
    paragraphs, loose = list[Box](), list[WordRun]()
    stacks = list(_stacks(lines, alone=True))
    for index, stack in enumerate(stacks):
        runs = [run for line in stack for run in line if not run.words[0].turned]
        next_to = [
            *(it[-1] for it in stacks[max(0, index - 1) : index]),
            *(it[0] for it in stacks[index + 1 : index + 2]),
        ]
        if (
            not stack[0][1:]
            and is_prose([run.text for run in runs])
            and not _is_cell(stack, next_to)
        ):
            paragraphs.append(Box(*around(runs)))
        else:
            loose += runs
    region: list[Line] = []
    for line in _rows(loose):
        box = Box(*around(line))
        gap = _TALL_ROW_GAP if _is_next_row(line, region) else _ROW_GAP
        if region and _is_parted(Box(*around(region[-1])), box, paragraphs, gap):
            yield from _trimmed(region)
            region = []
        elif len(line) > max(2, *map(len, region[-_LINES_BACK:]), 0) and _is_header(line):
            start = len(region)
            while start and _is_header(region[start - 1]) and _touch(region[start - 1], box):
                start, box = start - 1, Box(*around(region[start - 1]))
            yield from _trimmed(region[:start])
            region = region[start:]
        region.append(line)
    yield from _trimmed(region)


def _is_cell(stack: list[Line], next_in_file: list[Line]) -> bool:
    """Whether some lines of prose are a cell that wraps, with the rest of its row beside it."""
    box = Box(*around([line[0] for line in stack]))
    for line in next_in_file if len(stack) <= MOST_LINES_IN_A_ROW else ():
        beside = all(run.is_beside(box) and run.overlap(box) < 0 for run in line)
        if beside and (len(line) > 1 or line[0].is_figure or line[0].text.endswith(":")):
            return True
    return False


def _rows(runs: list[WordRun]) -> list[Line]:
    rows: list[Line] = []
    for run in sorted(runs, key=lambda run: run.top + run.bottom):
        if (
            rows
            and run.is_beside(rows[-1][0])
            and all(it.overlap(run) <= 1 for it in rows[-1][-50:])
        ):
            rows[-1].append(run)
        else:
            rows.append([run])
    return [sorted(row, key=lambda run: run.left) for row in rows]


def _is_header(line: Line) -> bool:
    return not any(run.is_figure or ":" in run.text for run in line)


def _touch(above: Line, below: Box) -> bool:
    return below.top - above[0].bottom < above[0].height


def _is_next_row(line: Line, region: list[Line]) -> bool:
    """Whether a line has a figure, and each of its cells stands under one of a table's columns."""
    if len(line) < 2 or not region or len(fullest := max(region[-_LINES_BACK:], key=len)) < 3:
        return False
    if line[0].top - region[-1][0].bottom < line[0].height:
        return False  # It is near enough anyway.
    under = [[i for i, it in enumerate(fullest) if it.overlap(run) > 0] for run in line]
    is_aligned = all(len(it) == 1 for it in under) and len({it[0] for it in under}) == len(line)
    return is_aligned and any(run.is_figure for run in line)


def _is_parted(above: Box, below: Box, paragraphs: list[Box], gap: float) -> bool:
    between = (it for it in paragraphs if above.bottom <= it.top + 1 and it.bottom <= below.top + 1)
    far = below.top - above.bottom > gap * min(above.height, below.height)
    return far or any(it.overlap(above) > 0 and it.overlap(below) > 0 for it in between)


def _trimmed(lines: list[Line]) -> Iterator[list[Line]]:
    """A table begins and ends with rows of several cells. A line of text across it ends it."""
    table: list[Line] = []
    waiting: list[Line] = []
    for line in lines:
        if len(line) > 1:
            if (
                table
                and sum(_spans(it[0], table[-1]) and _spans(it[0], line) for it in waiting) > 1
            ):
                yield table
                table = []
            table += [*waiting, line] if table else [line]
            waiting = []
        elif table and not waiting and line[0].order < max(run.order for run in table[-1]):
            table.append(line)  # the rest of a cell that wraps
        else:
            waiting.append(line)
    if table:  # A figure alone on its line, such as a sum, needs its column too.
        yield [*table, *takewhile(lambda line: line[0].is_figure, waiting)]


def _spans(run: WordRun, line: Line) -> bool:
    return len(line) == 1 or sum(run.overlap(other) > 0 for other in line) > 1


def _region_text(lines: list[Line], columns: Columns) -> str | None:
    """None for what only happens to stand side by side, as two addresses do."""
    rows = [line for line in lines if len(line) > 1]
    cells = [cells_of(line, columns) for line in lines]
    down = [[run for cell in column for run in cell] for column in zip(*cells, strict=True)]
    if len(rows) > 2 and all(is_prose([run.text for run in column]) for column in down):
        return "".join(_ended(run.text) for column in down for run in column)
    pairs = [(a, b) for line in rows for a, b in zip(line, line[1:], strict=False)]
    across = sum(abs(b.order - a.order) == 1 for a, b in pairs) >= 0.4 * len(pairs)
    labelled = sum(a.text.endswith(":") or b.is_figure for a, b in pairs) >= 0.4 * len(pairs)
    if len(lines) == 1 and not (labelled or len(columns) > 2):
        return None
    if not across and any(column[1:] and all(it.is_item for it in column) for column in down):
        return None  # lists
    if across or labelled or (len(columns) > 2 and len(rows) > 2):
        return table_text(lines, columns)
    return None


def _in_reading_order(blocks: list[_Block]) -> list[_Block]:
    left = sorted(blocks, key=lambda block: block.order)
    if len(left) > _MOST_BLOCKS:
        return left
    ordered = []
    while left:
        upright = [block for block in left if not block.turned] or left
        block = min(upright, key=lambda it: it.bottom)
        if any(it.top < block.bottom - 1 for it in upright if it is not block):
            block = upright[0]
            while above := next((it for it in upright if _is_above(it, block)), None):
                block = above
        ordered.append(block)
        left = [it for it in left if it is not block]
    return ordered


def _is_above(block: Box, other: Box) -> bool:
    return block.overlap(other) > 0 and block.bottom <= other.top + 1 and block.top < other.top

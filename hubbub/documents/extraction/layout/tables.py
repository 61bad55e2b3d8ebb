"""Rows of runs as a table, whose columns are found from where the cells stand."""

from collections.abc import Sequence
from itertools import groupby

from hubbub.documents.extraction.formats.plain import row
from hubbub.documents.extraction.layout.words import BULLETS, Box, WordRun, joined

Line = list[WordRun]
Columns = list[Box]

MOST_LINES_IN_A_ROW = 12
_HEADER_LINES = 3


def columns_of(lines: Sequence[Line], earlier: Columns | None = None) -> Columns:
    """The fullest rows lay the columns out. A cell that spans several changes none.

    A table that goes on from the page before keeps its `earlier` columns, empty ones too.
    """
    columns: Columns = []
    fullest = max(range(len(lines)), key=lambda number: len(lines[number]))
    # Above a header stand the titles of groups of columns, which may fall between them.
    is_header = fullest < _HEADER_LINES < len(lines) and not any(
        it.is_figure for it in lines[fullest]
    )
    for line in sorted(lines[fullest * is_header :], key=len, reverse=True):
        for run in line:
            under = [column for column in columns if column.overlap(run) > 0]
            if not under and (len(line) > 1 or not columns):
                columns.append(Box(run.left, 0, run.right, 0))
            elif len(under) == 1 and len(line) > 1:
                under[0].left = min(under[0].left, run.left)
                under[0].right = max(under[0].right, run.right)
    columns = _with_their_headings(sorted(columns, key=lambda column: column.left), lines)
    if earlier and len(earlier) > len(columns) > 2:
        fits = [[i for i, it in enumerate(earlier) if it.overlap(own) > 0] for own in columns]
        if all(len(found) == 1 for found in fits) and len({f[0] for f in fits}) == len(fits):
            return earlier
    return columns


def _with_their_headings(columns: Columns, lines: Sequence[Line]) -> Columns:
    """A heading at the left of a wide column may not reach the figures at its right."""
    filled: list[set[int]] = [set() for _ in columns]
    for number, line in enumerate(lines):
        for run in line:
            filled[_place(run, columns)].add(number)
    head = max(range(min(len(lines), _HEADER_LINES)), key=lambda number: len(lines[number]))
    if any(run.is_figure for run in lines[head]):
        return columns
    found: Columns = []
    free = False
    for index, column in enumerate(columns):
        before = filled[index - 1]
        headless = min(filled[index], default=0) > head
        if (
            free
            and headless
            and max(before, default=len(lines)) <= head
            or free
            and min(before, default=0) > head >= max(filled[index], default=len(lines))
        ):
            found[-1].right, free = column.right, False
        else:
            found.append(column)
            free = True
    return found


def _place(box: Box, columns: Columns) -> int:
    """The first column that a box is well within, or else the nearest."""
    width = box.right - box.left
    for index, column in enumerate(columns):
        if column.overlap(box) > 0.3 * min(width, column.right - column.left):
            return index
    return max(range(len(columns)), key=lambda index: columns[index].overlap(box))


def cells_of(line: Line, columns: Columns) -> list[list[WordRun]]:
    cells: list[list[WordRun]] = [[] for _ in columns]
    for run in line:
        for part in _apart(run, columns):
            cells[_place(part, columns)].append(part)
    return cells


def _apart(run: WordRun, columns: Columns) -> list[WordRun]:
    """Cells that stand as close as words do are told apart by the columns that they are in."""
    if len(run.words) == 1 or sum(column.overlap(run) > 0 for column in columns) < 2:
        return [run]
    by_column = groupby(run.words, lambda word: _place(word, columns))
    parts = [WordRun.of(list(words), run.order) for _, words in by_column]
    for part in parts:
        column, slack = columns[_place(part, columns)], 0.2 * run.height
        aligned = abs(part.left - column.left) < slack or abs(part.right - column.right) < slack
        if not aligned or sum(it.overlap(part) > slack for it in columns) != 1:
            return [run]
    return parts


def table_text(lines: Sequence[Line], columns: Columns) -> str:
    rows = _unwrapped([cells_of(line, columns) for line in lines])
    return "\n".join(row(" ".join(map(_cell_text, cell)) for cell in cells) for cells in rows)


def _cell_text(run: WordRun) -> str:
    words = run.words
    return joined(words[1:] if words[1:] and words[0].text in BULLETS else words)


def _unwrapped(lines: list[list[list[WordRun]]]) -> list[list[list[WordRun]]]:
    """Join the lines of a row whose cells wrap. The file has each cell whole, before the next."""
    groups: list[list[list[list[WordRun]]]] = []
    reached = -1
    for cells in lines:
        orders = [run.order for cell in cells for run in cell]
        if min(orders) > reached:
            groups.append([])
        groups[-1].append(cells)
        reached = max(reached, *orders)
    rows: list[list[list[WordRun]]] = []
    for group in groups:
        whole = [[run for cell in column for run in cell] for column in zip(*group, strict=True)]
        is_one = len(group) <= MOST_LINES_IN_A_ROW and len(groups) > 1
        if not (is_one and all(map(_is_one_cell, whole))):
            rows += group
            continue
        while rows and _begins(rows[-1], whole):
            whole = [above + cell for above, cell in zip(rows.pop(), whole, strict=True)]
        rows.append(whole)
    return rows


def _begins(above: list[list[WordRun]], row: list[list[WordRun]]) -> bool:
    """Whether a line is only the start of a cell that wraps, above the row's other cells."""
    filled = [(first, rest) for first, rest in zip(above, row, strict=True) if first]
    if len(filled) != 1 or len(filled[0][1]) < 2:
        return False
    a, b, c = filled[0][0][-1], *filled[0][1][:2]
    return b.order == a.order + 1 and abs((b.top - a.top) - (c.top - b.top)) < 0.1 * b.height


def _is_one_cell(runs: list[WordRun]) -> bool:
    in_order = all(b.order - a.order == 1 for a, b in zip(runs, runs[1:], strict=False))
    close = all(b.top - a.bottom < 0.5 * a.height for a, b in zip(runs, runs[1:], strict=False))
    return in_order and close and sum(run.is_figure for run in runs) < 2

"""A document as parts for the analyzer. A table that is cut keeps its header in every part."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median_low

from hubbub.documents.chunks import Chunk, Piece, split
from hubbub.documents.extraction.document import Document
from hubbub.documents.team.messages import Part

_SMALLEST_CHARACTERS = 200
_LABEL_CHARACTERS = 50
_ROWS_SEEN = 20
# This many other lines end a table. Fewer may be a wrapped cell, or a page's foot and head.
_GAP_LINES = 8
_OWN_TABLES = ("xlsx", "xls", "ods", "pptx", "ppt", "odp")  # each page is a sheet or a slide
_AMOUNT = re.compile(r"\W{0,2}(?!(?:19|20)\d\d$)\d[\d.,' ]*\W{0,2}")  # a figure, but no year


def parts_of(
    document: Document, max_characters: int, copied: Mapping[int, str] | None = None
) -> list[Part]:
    """Each part's `text` is at most `max_characters` long."""
    room, across_pages = max_characters, document.format not in _OWN_TABLES
    column = _only_column(document)
    while True:
        chunks = split(document.pages, max_characters=room)
        found = [""] + [column] * (len(chunks) - 1) if column else _headings(chunks, across_pages)
        headings = [heading[: max_characters // 3] for heading in found]
        longest = max(map(len, headings), default=0)
        if not longest or room + longest + _LABEL_CHARACTERS <= max_characters:
            break
        room = max_characters - longest - _LABEL_CHARACTERS
    parts = []
    for number, (chunk, heading) in enumerate(zip(chunks, headings, strict=True), 1):
        pages = sorted({piece.page for piece in chunk.pieces}.intersection(copied or ()))
        seen = [(page, copied[page]) for page in pages] if copied else []
        parts.append(Part(number, len(chunks), chunk, heading, seen))
    return parts


def _only_column(document: Document) -> str:
    """The name at the top of a CSV file of one column, which has no bars to show it a table."""
    top = document.pages[0][:500] if document.format == "csv" and document.pages else ""
    found = re.match(r"[^\d\n]{1,80}(?=\n)", top)
    return found[0] if found and "|" not in top else ""


def halves(part: Part) -> list[Part]:
    """A part in two or three, or nothing if it is too short to split."""
    if (size := len(part.chunk.text)) < _SMALLEST_CHARACTERS:
        return []
    pages = [""] * part.chunk.pieces[-1].page
    for piece in part.chunk.pieces:
        pages[piece.page - 1] += piece.text
    chunks = split(pages, max_characters=size * 3 // 5)
    above = Chunk([Piece(chunks[0].pieces[0].page, f"{part.heading}\n")])
    _, *headings = _headings([above, *chunks], True)
    return [replace(part, chunk=c, heading=h) for c, h in zip(chunks, headings, strict=True)]


def _headings(chunks: Sequence[Chunk], across_pages: bool) -> Iterator[str]:
    """For each chunk, the header of the table that it begins in, if there is one."""
    rows: list[str] = []
    gap = page = 0
    for chunk in chunks:
        heading = None
        for piece in chunk.pieces if len(chunks) > 1 else ():
            turned, page, blank = piece.page != page, piece.page, False
            if turned and not across_pages:
                rows = []
            for line in piece.text.removesuffix("\n").split("\n"):
                if not _bars(line):
                    gap, blank = gap + bool(line.strip()), blank or not line.strip()
                    rows = rows if gap < _GAP_LINES else []
                    continue
                header = _header(rows) if rows and (heading is None or blank or turned) else ""
                # After a break, a row of other width, or with no figures, begins a new table.
                if rows and (blank or turned) and not _goes_on(line, header or rows[0]):
                    rows, header = [], ""
                heading = header if heading is None else heading
                gap, blank, turned = 0, False, False
                if len(rows) < _ROWS_SEEN:
                    rows.append(line)
        yield heading or ""


def _goes_on(line: str, header: str) -> bool:
    width = max(map(_bars, header.split("\n")))
    return line not in header and _bars(line) <= width and any(map(str.isdigit, line))


def _bars(line: str) -> int:
    return line.count("|") or line.strip().count("\t")


def _header(rows: list[str]) -> str:
    """The first row of full width, with a second if that holds no figures and the third does.

    A table that begins with its data has none. That row, repeated, would be listed again.
    """
    width = median_low(map(_bars, rows))
    first = next(i for i, row in enumerate(rows) if _bars(row) >= width)
    if any(_AMOUNT.fullmatch(cell.strip()) for cell in re.split("[|\t]", rows[first])):
        return ""
    start = 0 if first <= 2 else first
    figures = [any(map(str.isdigit, row)) for row in rows[first + 1 : first + 3]]
    return "\n".join(rows[start : first + 1 + (figures == [False, True])])

"""Split a long document into pieces that fit a prompt."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hubbub.errors import BadInput

__all__ = ["Chunk", "Piece", "pages_of", "split"]

CHUNK_CHARACTERS = 24_000

_BREAKS = (r"\n\n", r"[.!?。！？।؟]\n", r"\n", r"[.!?।؟]\s|[。！？]", r"\s", r"[^\w.,]")


@dataclass(frozen=True, slots=True)
class Piece:
    """A page, or a stretch of one."""

    page: int
    text: str


@dataclass(frozen=True, slots=True)
class Chunk:
    pieces: list[Piece]

    @property
    def text(self) -> str:
        """The pieces for a prompt, each under a line such as `[Page 3]`."""
        return "".join(map(_marked, self.pieces))


def split(pages: Sequence[str], *, max_characters: int = CHUNK_CHARACTERS) -> list[Chunk]:
    """Pack pages, in order, into chunks whose `text` is at most `max_characters` long.

    Only a page too long for a chunk is cut: between paragraphs if possible, else between lines,
    sentences or words. Its pieces joined are the page again. Blank pages are left out.
    """
    if max_characters < 100:
        raise BadInput(f"A chunk of {max_characters} characters is too small.", "Use 100 or more.")
    chunks: list[Chunk] = []
    room = 0
    for number, page in enumerate(pages, 1):
        for text in _cut(page, max_characters - len(_marked(Piece(number, "")))):
            size = len(_marked(piece := Piece(number, text)))
            if size > room:
                chunks.append(Chunk([]))
                room = max_characters
            chunks[-1].pieces.append(piece)
            room -= size
    return chunks


def pages_of(chunks: Iterable[Chunk]) -> list[str]:
    """The pages that `split` was given, up to the last one that has text."""
    pages: list[list[str]] = []
    for chunk in chunks:
        for piece in chunk.pieces:
            pages += [[] for _ in range(piece.page - len(pages))]
            pages[-1].append(piece.text)
    return ["".join(texts) for texts in pages]


def _marked(piece: Piece) -> str:
    return f"[Page {piece.page}]\n{piece.text}\n\n"


def _cut(page: str, size: int) -> Iterator[str]:
    start = 0
    while len(page) - start > size:
        half = start + size // 2
        ends = ([m.end() for m in re.finditer(b, page[half : start + size])] for b in _BREAKS)
        end = next((half + found[-1] for found in ends if found), start + size)
        yield page[start:end]
        start = end
    if page.strip():
        yield page[start:]

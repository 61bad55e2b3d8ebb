"""The words of a PDF's page, with their boxes, from pdfium."""

import math
import re
from collections import Counter
from typing import Any, NamedTuple

from pypdfium2 import raw

from hubbub.documents.extraction.formats.plain import raised
from hubbub.documents.extraction.layout.words import Box, Word

_WORD = re.compile(r"[^\s\ufffe]+\ufffe?|\ufffe")
_DIGIT = re.compile(r"\d")
_EAST_ASIAN = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]")
_SAMPLE = 60


class PageWords(NamedTuple):
    """`unmapped` is the share of the words whose font does not say what its shapes mean."""

    words: list[Word]
    vertical: bool
    unmapped: float


def words_on(page: Any) -> PageWords:
    return _Characters(page.get_textpage()).words()


class _Characters:
    def __init__(self, textpage: Any) -> None:
        self._keep, self._page, self._rect = textpage, textpage.raw, raw.FS_RECTF()
        self._text: str = textpage.get_text_range()
        if len(self._text) != (count := textpage.count_chars()):
            self._text = "".join(map(self._character, range(count)))
        self._turn = 0

    def _character(self, index: int) -> str:
        if raw.FPDFText_IsHyphen(self._page, index) == 1:
            return "\ufffe"
        code = raw.FPDFText_GetUnicode(self._page, index)
        return chr(code) if code <= 0x10FFFF else "\ufffd"

    def words(self) -> PageWords:
        text, vertical = self._text, self._is_vertical()
        spans = [found.span() for found in re.finditer(r"\S" if vertical else _WORD, text)]
        turns = [1 if vertical else self._quarter_turns(start) for start, _ in spans]
        self._turn = Counter(turns).most_common(1)[0][0] if turns else 0
        words: list[Word] = []
        last = 0
        for (start, end), turn in zip(spans, turns, strict=True):
            space = "\n" if "\n" in text[last:start] else " " if last < start else ""
            word = self._word(start, end, "" if vertical else space, turn != self._turn)
            if words and not vertical and _is_note_mark(word, words[-1]):
                words[-1].text += raised(word.text)
                words[-1].right = word.right
            else:
                words.append(word)
            last = end
        sample = spans[:: len(spans) // _SAMPLE + 1]
        errors = sum(raw.FPDFText_HasUnicodeMapError(self._page, start) == 1 for start, _ in sample)
        return PageWords(words, vertical, errors / max(1, len(sample)))

    def _is_vertical(self) -> bool:
        """Whether East Asian characters follow each other down the page, standing upright."""
        places = [found.start() for found in _EAST_ASIAN.finditer(self._text)]
        pairs = list(zip(places, places[1:], strict=False))[:: len(places) // _SAMPLE + 1]
        down = 0
        for a, b in ((self._box(first), self._box(second)) for first, second in pairs):
            size = max(a.height, a.right - a.left)
            down += a.overlap(b) > 0.4 * size and 0.4 * size < b.top - a.top < 1.6 * size
        return len(pairs) > 3 and down > len(pairs) / 2 and not self._quarter_turns(places[0])

    def _quarter_turns(self, index: int) -> int:
        return int(round(max(0, raw.FPDFText_GetCharAngle(self._page, index)) / (math.pi / 2)) % 4)

    def _box(self, index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(self._page, index, rect := self._rect)
        left, top, right, bottom = rect.left, -rect.top, rect.right, -rect.bottom
        for _ in range(self._turn):
            left, top, right, bottom = top, -right, bottom, -left
        return Box(min(left, right), min(top, bottom), max(left, right), max(top, bottom))

    def _word(self, start: int, end: int, space: str, turned: bool) -> Word:
        text = self._text[start:end]
        if end - start > 1 and not turned and _DIGIT.search(text):
            boxes = [self._box(index) for index in range(start, end)]
            base = max(boxes, key=lambda box: (round(box.height, 1), box.bottom))
            high = [_is_raised(box, base) for box in boxes]
            text = _with_superscripts(text, high) if any(high) else text
        else:
            boxes = [self._box(start), self._box(end - 1)]
            base = boxes[0] if boxes[0].height >= boxes[1].height else boxes[1]
        left, right = min(box.left for box in boxes), max(box.right for box in boxes)
        if not text.isascii():  # Where a character takes two places, each has half of it.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return Word(left, base.top, right, base.bottom, text, space, turned)


def _is_raised(box: Box, base: Box) -> bool:
    lift = base.bottom - box.bottom
    return 0.24 * base.height < lift < 0.9 * base.height and box.top < base.top + 0.15 * base.height


def _with_superscripts(text: str, high: list[bool]) -> str:
    marks = "".join("^" if is_high else " " for is_high in high)
    for found in reversed(list(re.finditer(r"\^+", marks))):
        text = text[: found.start()] + raised(text[slice(*found.span())]) + text[found.end() :]
    return text


def _is_note_mark(word: Word, before: Word) -> bool:
    """Whether a word is raised figures right after another."""
    close = abs(word.left - before.right) < 0.2 * before.height and not (
        word.turned or before.turned
    )
    return close and _is_raised(word, before) and raised(word.text) != word.text

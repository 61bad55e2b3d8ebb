"""Words and runs of words with their boxes. The text runs to the right, and `y` grows downwards."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from statistics import median

from hubbub.documents.quotes import UNSPACED

BULLETS = "•●○◦▪■‣·\uf0b7\uf0a7\uf06c"
_MARKER = re.compile(rf"[{BULLETS}*–-]|\(?(\d{{1,3}}|[a-zA-Z]|[ivx]+)[.)]|\d+(\.\d)+\.?|\[\d+]")
_FIGURE = re.compile(r"[^\w]{0,3}(\w{0,3} ?)?\d[\d\s.,:/'-]*\S{0,4}")
_UNSPACED = re.compile(f"[{UNSPACED}]")


@dataclass(slots=True)
class Box:
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def overlap(self, other: "Box") -> float:
        """How far two boxes share their span from left to right. A gap is negative."""
        return min(self.right, other.right) - max(self.left, other.left)

    def is_beside(self, other: "Box") -> bool:
        shared = min(self.bottom, other.bottom) - max(self.top, other.top)
        return shared > 0.5 * min(self.height, other.height)


@dataclass(slots=True)
class Word(Box):
    """`space` is what the file has before it. A `turned` word runs another way than the page."""

    text: str
    space: str = " "
    turned: bool = False


@dataclass(slots=True)
class WordRun(Box):
    """Words that stand close together on a line. `order` is its place in the file."""

    words: list[Word]
    order: int

    @classmethod
    def of(cls, words: list[Word], order: int) -> "WordRun":
        return cls(*around(words), words, order)

    @property
    def text(self) -> str:
        return joined(self.words)

    @property
    def is_item(self) -> bool:
        return len(self.words) > 1 and bool(_MARKER.fullmatch(self.words[0].text))

    @property
    def is_figure(self) -> bool:
        return bool(_FIGURE.fullmatch(self.text))


def around(boxes: Sequence[Box]) -> tuple[float, float, float, float]:
    left, top = min(box.left for box in boxes), min(box.top for box in boxes)
    return left, top, max(box.right for box in boxes), max(box.bottom for box in boxes)


def joined(words: Sequence[Word]) -> str:
    return words[0].text + "".join(word.space + word.text for word in words[1:])


def lines_of(words: Iterable[Word]) -> list[list[WordRun]]:
    """The lines in the order of the file, each cut where a gap is too wide for a space."""
    lines: list[list[Word]] = []
    for word in words:
        last = lines[-1][-1] if lines else None
        if last and (word.turned and last.turned or _goes_on(last, word)):
            if "\n" in word.space and not word.turned:
                word.space = " " if word.left - last.right > 0.1 * word.height else ""
            lines[-1].append(word)
        else:
            lines.append([word])
    cut = list(map(_cut, lines))
    neighbours = list(zip(range(len(lines)), range(1, len(lines)), strict=False))
    for own, other in (*((b, a) for a, b in neighbours), *reversed(neighbours)):
        if cut[own][1:] and not cut[other][1:] and _is_justified(lines[own], lines[other]):
            cut[own] = [lines[own]]
    orders = count()
    return [[WordRun.of(part, next(orders)) for part in parts] for parts in cut]


def _is_justified(line: list[Word], neighbour: list[Word]) -> bool:
    """Whether a line's wide spaces only stretch it to the width of the text next to it."""
    own, other, height = Box(*around(line)), Box(*around(neighbour)), line[0].height
    gaps = [b.left - a.right for a, b in zip(line, line[1:], strict=False)]
    flush = abs(own.left - other.left) < 0.3 * height > abs(own.right - other.right)
    near = abs(own.top - other.top) < 2 * height and not neighbour[0].turned
    return flush and near and len(neighbour) > 1 and max(gaps) < 1.4 * min(gaps)


def _goes_on(last: Word, word: Word) -> bool:
    return not (word.turned or last.turned) and word.is_beside(last)


def _cut(line: list[Word]) -> list[list[Word]]:
    gaps = [-a.overlap(b) for a, b in zip(line, line[1:], strict=False)]
    if not gaps or line[0].turned:
        return [line]
    # A justified line has wide spaces, but all of them alike.
    is_prose = len(line) > 3 and sum(word.text[0].islower() for word in line) > len(line) / 2
    usual = 2.2 * median(gaps) if is_prose else 0
    parts = [[line[0]]]
    for gap, before, word in zip(gaps, line, line[1:], strict=False):
        letter = (word.right - word.left + before.right - before.left) / len(
            word.text + before.text
        )
        height = min(word.height, before.height)
        wide = gap > max(0.55 * height, min(1.3 * letter, 1.2 * height), min(usual, 2.5 * height))
        lone = before.text if len(parts[-1]) == 1 else "x"
        if lone in BULLETS or lone in "$€£¥" and word.text.lstrip("(-")[:1].isdigit():
            wide = False
        elif word.text in BULLETS and word is not line[-1]:
            wide = wide or gap > 0.3 * height and parts[0][0].text == word.text
        if wide:
            parts.append([])
        parts[-1].append(word)
    return [line] if len(parts) == 2 and _is_item(*parts) else parts


def _is_item(first: list[Word], rest: list[Word]) -> bool:
    """Whether a line is a list's mark or number, and then its text."""
    near = rest[0].left - first[-1].right < 3 * rest[0].height
    return near and bool(_MARKER.fullmatch(joined(first))) and not rest[0].text[0].isdigit()


def is_prose(texts: Sequence[str]) -> bool:
    """Whether lines, one under another, read as a paragraph and not as a column of a table."""
    if len(texts) < 3:
        return False
    if median(len(_UNSPACED.findall(text)) for text in texts) >= 12:
        return True
    flowing = sum(text[0].islower() for text in texts) >= 0.3 * len(texts)
    words = median(len(text.split()) for text in texts)
    return words >= 4 and (flowing or median(map(len, texts)) >= 55)

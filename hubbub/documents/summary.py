"""A summary made of a document's own sentences, with no model and no word lists."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from hubbub.documents.chunks import Piece
from hubbub.documents.quotes import UNSPACED

__all__ = ["extractive_summary"]

_MAX_SENTENCES = 2_000  # of more than this, an even sample is weighed
_MAX_POINT = 400
_STOPS = ".!?。！？।॥؟۔։።"
# After a full stop, only a word of some length ends a sentence: not "Dr." or "e.g." or "1."
_END = re.compile(
    r"(?:(?<=[^\s.]{4}\.)|(?<= [a-z]{3}\.)|(?<=[%)]\.)|(?<=[!?।॥؟۔։።]))\s+(?![a-z])|(?<=[。！？])"
)
_TERM = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\s\d!-/:-@\[-`{{-~।。，、{UNSPACED}]{{2,}})")


def extractive_summary(pages: Sequence[str]) -> list[Piece]:
    """Three to five sentences, in the document's order, each with its page.

    They are those richest in the words that the document keeps using, and least like each other.
    A document of fewer than three sentences gives them all. One past 400 characters ends in `…`.
    """
    found: dict[str, int] = {}
    for number, page in enumerate(pages, 1):
        for sentence in _sentences(page):
            found.setdefault(sentence, number)
    sentences = list(found)[:: math.ceil(len(found) / _MAX_SENTENCES) or 1]
    terms = [sorted({a or b for a, b in _TERM.findall(s.casefold())}) for s in sentences]
    counts = Counter(term for sentence in terms for term in sentence)
    # A word in one sentence is no theme, and one in most of them, or a short one, is grammar.
    weights = {
        term: math.log(0.5 + count) * math.log(1 + len(terms) / count) * min(len(term), 7)
        for term, count in counts.items()
    }

    def worth(index: int) -> float:
        richness = sum(weights[term] for term in terms[index]) / math.sqrt(8 + len(terms[index]))
        whole = 1 if sentences[index][-1] in _STOPS else 0.4
        return richness * whole * (1 + 1 / (2 + index))

    chosen: list[int] = []
    for _ in range(min(len(sentences), 5, max(3, len(sentences) // 5))):
        chosen.append(max((i for i in range(len(sentences)) if i not in chosen), key=worth))
        for term in terms[chosen[-1]]:
            weights[term] /= 4
    return [Piece(found[sentences[index]], sentences[index]) for index in sorted(chosen)]


def _sentences(page: str) -> Iterator[str]:
    for paragraph in _paragraphs(page):
        for sentence in _END.split(paragraph):
            sentence = " ".join(sentence.split())
            if len(sentence) > _MAX_POINT:
                cut = sentence.rfind(" ", _MAX_POINT // 2, _MAX_POINT)
                sentence = sentence[: cut if cut > 0 else _MAX_POINT - 1] + "…"
            if any(map(str.isalnum, sentence)):
                yield sentence


def _paragraphs(page: str) -> Iterator[str]:
    """Join wrapped lines, but not headings, list items or a table's rows."""
    lines: list[str] = []
    wraps = False
    for line in page.split("\n"):
        mark = re.match(r"\s*(#+|[-*•>]|\d+[.)])\s+", line)
        if mark or "|" in line or not line.strip() or not (wraps or line[:1].islower()):
            yield " ".join(lines)
            lines = []
        lines.append(line[mark.end() :] if mark else line)
        wraps = len(line) > 50 and "|" not in line and not line.startswith("#")
    yield " ".join(lines)

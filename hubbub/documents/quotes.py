"""Find a quote in a document, however it was typeset, and never with other words or numbers."""

import re
import unicodedata
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

__all__ = ["UNSPACED", "Passage", "Source", "token_pattern"]

# Scripts without spaces between words, where a quote may start at any character.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"

_DASHES = "\\-\u2010-\u2015\u2212\uff0d"


def token_pattern(letter: str, in_word: str, joiner: str) -> re.Pattern[str]:
    """Numbers, words and single signs. After what `in_word` matches, a dash is no minus.

    A word goes on past a `joiner`.
    """
    return re.compile(
        rf"(?P<number>(?:(?<!{in_word}|[%)])[-\u2013\u2212\uff0d][$€£¥]?)?"
        rf"(?:(?<!{in_word}|\.)\.)?\d+(?:[.,'’]\d+)*|⁻?[⁰¹²³⁴-⁹]+)"
        rf"|{letter}+(?:(?:{joiner}|-\n){letter}+)*"
        rf"|[^\s|│*_`#^•·▪●\xad\u200b-\u200f\u2060\ufeff{_DASHES}]"
    )


# Korean has spaces, but joins its particles to the word before them.
_JOINED = f"{UNSPACED}\uac00-\ud7a3\uff66-\uff9f"
# "Acme" is in "Acme's" and "d'Acme", but "can" is not in "can't".
_TOKEN = token_pattern(rf"[^\W\d_⁰¹²³⁴-⁹{_JOINED}]", rf"[^\W{_JOINED}]", r"\xad|['’](?=[tT]\b)")
_QUOTE_MARKS = "\"'‘’‚‛“”„‟«»‹›"
_ALIKE = str.maketrans(
    dict.fromkeys(_QUOTE_MARKS, "'") | dict.fromkeys("\u2013\u2212", "-") | {"\xad": ""}
)
_SEAM = 1_000  # how far a quote may run on each side of a page break
_CONTEXT = 160


@dataclass(frozen=True, slots=True)
class Passage:
    """Where a quote is: `text` as the page has it, from offset `start`, and what surrounds it.

    A passage that runs on to the next page has the page on which it starts.
    """

    page: int
    start: int
    text: str
    before: str
    after: str


class Source:
    """A document's pages, ready for many look-ups. `numbers` are theirs, if not 1, 2 and on."""

    token = _TOKEN

    def __init__(self, pages: Sequence[str], numbers: Sequence[int] | None = None) -> None:
        self._pages, self._numbers = pages, numbers or range(1, len(pages) + 1)
        self._indexes: dict[tuple[int, bool], _Index] = {}

    def find(self, quote: str, page: int | None = None) -> Passage | None:
        """The quote on `page` if it is there, else on the nearest page that has it, else None.

        Spacing, case, ligatures, hyphens, the style of quotation marks, table bars, Markdown's
        emphasis and punctuation at either end may differ. Words may not, nor be left out, and
        part of a word or number is no match: `5%` is not in `-5%` or `2.5%`.
        """
        wanted = self._wanted(quote)
        if not any(map(str.isalnum, wanted)):
            return None
        numbers = sorted(
            range(1, len(self._pages) + 1), key=lambda n: abs(self._numbers[n - 1] - (page or 1))
        )
        for seam in (False, True):
            for number in numbers:
                if passage := self._search(wanted, number, seam):
                    return passage
        return None

    def count(self, quote: str) -> int:
        """How often the quote is in the text, apart from where it runs over a page break."""
        wanted = self._wanted(quote)
        indexes = (self._index(number, False, page) for number, page in enumerate(self._pages, 1))
        return sum(1 for index in indexes for _ in index.spans(wanted)) if wanted else 0

    def _wanted(self, quote: str) -> str:
        tokens = _tokens(unicodedata.normalize("NFC", quote), self.token)
        return "".join(key for key, _ in tokens).strip("'.,;:。、")

    def _index(self, number: int, seam: bool, text: str) -> "_Index":
        if (number, seam) not in self._indexes:
            self._indexes[number, seam] = _Index(text, self.token)
        return self._indexes[number, seam]

    def _search(self, wanted: str, number: int, seam: bool) -> Passage | None:
        text, skipped = self._pages[number - 1], 0
        if seam:
            if number == len(self._pages) or not text:
                return None
            skipped = max(0, text.rfind(" ", 0, max(0, len(text) - _SEAM)))
            following = self._pages[number]
            end = following.find(" ", _SEAM)
            text = f"{text[skipped:]}\n{following if end < 0 else following[:end]}"
        if not (span := next(self._index(number, seam, text).spans(wanted), None)):
            return None
        start, end = span
        before, after = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
        return Passage(self._numbers[number - 1], skipped + start, text[start:end], before, after)


def _tokens(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[str, tuple[int, int]]]:
    for token in pattern.finditer(text):
        key = token[0].replace("-\n", "").casefold()
        if not key.isalnum() or not key.isascii():
            key = unicodedata.normalize("NFKC", key).translate(_ALIKE)
        # The brackets keep cells 1 | 23 from matching 12 | 3.
        yield f"\2{key}\3" if token["number"] else key, token.span()


class _Index:
    """A text's tokens run together, and where each one came from."""

    def __init__(self, text: str, pattern: re.Pattern[str]) -> None:
        keys = []
        self.edges, self.starts, self.ends = array("q", [0]), array("q"), array("q")
        for key, (start, end) in _tokens(text, pattern):
            keys.append(key)
            self.edges.append(self.edges[-1] + len(key))
            self.starts.append(start)
            self.ends.append(end)
        self.joined = "".join(keys)

    def spans(self, wanted: str) -> Iterator[tuple[int, int]]:
        at = -1
        while (at := self.joined.find(wanted, at + 1)) >= 0:
            first, last = bisect_left(self.edges, at), bisect_left(self.edges, at + len(wanted))
            if (self.edges[first], self.edges[last]) == (at, at + len(wanted)):
                yield self.starts[first], self.ends[last - 1]

"""The terms of a text, in any script and with no dictionary.

What is recalled enters prompts, so a change here changes how a recorded run replays.
"""

import re
import unicodedata
from itertools import pairwise

# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han and Hangul put no space between words, or join
# particles to them.
_UNSPACED = re.compile(
    "([\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+)"
)
_HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")
_STEM = 4


class _Breaks(dict[int, str]):
    """For `str.translate`. A regular expression's `\\w` would split words at their vowel marks."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        kind = unicodedata.category(char)
        if kind == "Cf" or "\ufe00" <= char <= "\ufe0f":  # Joiners and variation selectors.
            self[code] = ""
        else:
            self[code] = char if kind[0] in "LMN" else f" {char} " if kind == "So" else " "
        return self[code]


_BREAKS = _Breaks()


def terms_of(text: str) -> list[str]:
    """Each word and its first four letters, which stand in for a stem; or pairs of characters."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_BREAKS)
    terms: list[str] = []
    for place, part in enumerate([plain] if plain.isascii() else _UNSPACED.split(plain)):
        if place % 2:
            terms += [a + b for a, b in pairwise(part)] or [part]
            terms += _HAN.findall(part) if len(part) > 1 else []
        else:
            words = part.split()
            terms += words
            terms += [word[:_STEM] for word in words if len(word) > _STEM and not word.isdigit()]
    return terms

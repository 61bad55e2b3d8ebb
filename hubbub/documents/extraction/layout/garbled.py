"""Whether a page's text is a language, or what a broken font or a bad scan leaves of one."""

import re
import unicodedata

_NO_LETTERS = re.compile("[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd]")
_LATIN = re.compile(r"[A-Za-zÀ-ɏ]{4,}")
_SIGN = r"""[\\\[\]{}^~|$#%*<>=;!"@?`]"""
_ODD = re.compile(
    rf"[^\W\d_]{_SIGN}+[^\W\d_]|{_SIGN}{{2}}"  # signs within a word
    r"|[a-z]{2}[A-Z]+\b"  # capitals at its end
    r"|[À-ɏ]{4}|[\u0250-\u02af\u0700-\u074f]"  # the letters that a font's own numbers fall on
)
_ENOUGH_LETTERS = 40


def is_unreadable(text: str) -> bool:
    """Whether much of it is no characters at all."""
    return len(_NO_LETTERS.findall(text)) > len("".join(text.split())) / 3


def looks_garbled(text: str) -> bool:
    """Whether its words have too few vowels for any language, or are mostly odd mixes of signs."""
    words = [word for word in text[:6000].split() if len(word) > 2 and "://" not in word]
    letters = "".join(
        w for word in words if not any(map(str.isdigit, word[1:])) for w in _LATIN.findall(word)
    )
    if len(letters) >= _ENOUGH_LETTERS and len(letters) > sum(map(len, words)) / 2:
        vowels = re.findall("[aeiouyæøœı]", unicodedata.normalize("NFD", letters.lower()))
        if len(vowels) < 0.23 * len(letters):
            return True
    worded = [word for word in words if not re.fullmatch(r"[\d\W]*\d[\d\W]*", word)]
    return len(worded) >= 6 and sum(bool(_ODD.search(word)) for word in worded) > 0.4 * len(worded)

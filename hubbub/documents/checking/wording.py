"""Whether a text that should be a copy has the words of its quote. Both are in lower case."""

import re
from collections import Counter

from hubbub.documents.checking import currencies
from hubbub.documents.quotes import UNSPACED

__all__ = ["WORD", "is_cut_short", "is_regrouped", "keeps_digits", "keeps_signs", "stands_together"]

WORD = re.compile(rf"[{UNSPACED}]+|[^\W_{UNSPACED}]+")


def is_cut_short(value: str, text: str) -> bool:
    """Whether a mail address or a code is in the text only as a piece of a longer one."""
    if re.fullmatch(r"\S+@\S+", value):
        before, after = r"[a-z\d._+-]", r"[.-]?[a-z\d]"
    elif re.fullmatch(r"[a-z]+[-/]?\d[a-z\d/-]*", value):
        before, after = "[a-z]", r"[a-z]|[-/]\d"
    else:
        return False
    return value in text and not re.search(f"(?<!{before}){re.escape(value)}(?!{after})", text)


def is_regrouped(value: str, text: str) -> bool:
    """Whether it is an account or telephone number, whose groups are only for the eye."""
    is_code = len(re.findall(r"\d+", value)) > 2 or re.search(r"[a-z]\d|^\+|(?<![\d.,])0\d", value)
    if len(value) <= 6 or not (is_code or value.isdecimal()) or re.search(r"\d,\d", value):
        return False
    between = r"[ ()./-]*" if is_code else r"[ ()/-]*"
    spaced = between.join(map(re.escape, "".join(WORD.findall(value))))
    return bool(re.search(rf"(?<![^\W_]){spaced}(?![^\W_])", text))


def keeps_digits(value: str, text: str) -> bool:
    """Groups of digits keep their order and their leading zeros."""
    own, stated = (re.findall(r"(?<![\d.,])\d+(?![.,]?\d)", it) for it in (value, text))
    padded = {group.lstrip("0") for group in stated if group[0] == "0"}.difference(stated)
    rest = iter(stated)
    return padded.isdisjoint(own) and all(group in rest for group in own if group in stated)


def keeps_signs(value: str, text: str) -> bool:
    """€5 is not $5, and C++ is not C#."""
    endings = re.findall(r"(?<![^\W_])[a-z]{1,2}(?:\++|#|-)(?![\w ])", value)
    return currencies.signs_agree(value, text) and all(ending in text for ending in endings)


def stands_together(value: str, text: str) -> bool:
    """Whether each phrase's words are next to each other in the text, in any order.

    "John Smith" is in "Smith, John A.", and not in "John Doe and Mary Smith".
    """

    def words_of(phrase: str) -> list[str]:
        found = WORD.findall(re.sub(r"(?<!\d)\d++(?:[.,']\d+)+", " ", phrase))
        return [it for it in found if (it[1:] or it.isdecimal()) and not currencies.is_code(it)]

    words = words_of(text)
    for phrase in re.split(r"[,;:] |[\n|(]| - ", value):
        wanted = Counter(word for word in words_of(phrase) if word in words)
        size = wanted.total()
        starts = (at for at, word in enumerate(words) if word in wanted)
        if size > 1 and not any(Counter(words[at : at + size]) == wanted for at in starts):
            return False
    return True

"""The numbers that a passage states, in figures or in words."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

__all__ = ["DecimalMark", "Number", "decimal_mark", "figures", "in_figures", "plain", "scales_in"]

DecimalMark = Literal[".", ","] | None

_SCALES = {
    3: r"k|thousands?|tsd|tausend|mil|mille|mila|тыс\w*|teur|t€|千|천|1000",
    4: r"[万萬만]",
    5: r"lakhs?|lacs?|लाख",
    6: r"m|mm|mn|mio|mln|mill|millions?|millionen|millon(?:es)?|millón|milh(?:ão|ões)|milion[ei]"
    r"|miljoen|млн|миллион\w*|百万|百萬|백만|1000000",
    7: r"crores?|करोड़|千万|千萬|천만",
    8: r"[亿億억]",
    9: r"b|bn|billions?|mrd|mld|md|milliards?|milliarden?|miliard[oi]|miljard|bilh(?:ão|ões)|млрд"
    r"|миллиард\w*|1000000000",
    12: r"tn|trn|trillions?|万亿|[兆조]",
}
_ANY_SCALE = "|".join(f"(?P<e{power}>{_SCALES[power]})" for power in sorted(_SCALES, reverse=True))
_SCALE = re.compile(rf"[⁰¹²³⁴-⁹]*[ -]?(?:{_ANY_SCALE})(?![a-zà-ÿ\d²³])")
_SCALE_WORD = re.compile(rf"(?<![a-z\d])(?:{_ANY_SCALE})(?![a-z\d])")
_UNSURE = ("k", "m", "mm", "b", "md", "mil", "1000")
_FIGURE = re.compile(r"(?:(?<![\w.])\.)?\d+(?:[.,']\d+)*")
_SPACED = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?!\d)")
_FRACTION = re.compile(r"(?<![\d/.,])(?:(\d{1,9}) )?(\d{1,2})/([1-9]\d?)(?![\d/])")
_POWER = re.compile(r"e([-+]?\d{1,3})(?!\w)| ?[x×·] ?10(?:\^([-+]?\d{1,3})|(⁻?[⁰¹²³⁴-⁹]{1,3}))")
_CURRENCY = r"(?:[a-z]{0,2}[$€£¥₹₩₽₺]|[a-z]{3}(?= ?[\d-]))"
_MINUS = re.compile(rf"(?:(?<![a-zà-ÿа-я\d%)])-(?:{_CURRENCY} ?)?|(?:minus|マイナス|负|負) ?)$")
# Accounts write a negative in brackets, or with a mark beside it, and prose with a word.
_MAYBE_BEFORE = re.compile(
    rf"(?:[(△▲] ?|- )(?:{_CURRENCY} ?)?$|\b(?:loss|negative|deficit|declin|decreas|fell|fall|drop"
    r"|down|discount|refund|credit|debit|less\b|below|reduc)\D{0,30}$|(?:下降|减少|減少|亏损)\D{0,4}$"
)
_MAYBE_AFTER = re.compile(
    r"-(?![\w-])|%? ?(?:cr|dr|loss|decline|decrease|drop|discount|lower)\b|%?減"
)
_SHARES = {2: r" ?(?:%|per ?cent|prozent|pour ?cent|por ciento|pct\b|cents?\b|¢)|p\b", 3: " ?‰"}
_SHARES[4] = r" ?(?:bps?\b|basis points?)"

_HAN_DIGITS = dict(
    zip(
        "〇零一壹二两兩贰貳三叁參四肆五伍六陆陸七柒八捌九玖",
        "0011222223334455666778899",
        strict=True,
    )
)
_HAN_UNITS = dict.fromkeys("十拾십", 1) | dict.fromkeys("百佰백", 2) | dict.fromkeys("千仟천", 3)
_HAN_UNITS |= dict.fromkeys("万萬만", 4) | dict.fromkeys("亿億억", 8) | dict.fromkeys("兆조", 12)
_HAN = re.compile(rf"(?:[{''.join(_HAN_DIGITS)}{''.join(_HAN_UNITS)}]|\d+(?:,\d{{3}})*(?:\.\d+)?)+")
_LANGUAGES = ("en", "de", "fr", "es", "pt", "it", "nl")
# English words that are numbers in one of the other languages.
_FALSE_FRIENDS = re.compile(r"\b(?:due|once|seize|elf|sept|(?<=[\dr] )cents?)\b")
_IN_WORDS = {
    r"\bhalf a dozen\b": "6",
    r"\b(?:a|one) dozen\b": "12",
    r"\b(?:nil|none|no|free)\b": "0",
}
_IN_WORDS |= {r"\btwice\b": "2", r"\b(?:once|single)\b": "1"}
_SIGNS = str.maketrans("−–‐‑٫٬’", "----.,'")


@dataclass(frozen=True, slots=True)
class Number:
    """One way to read the figures at `start:end`, as in `-1.2 million` or `5%`.

    `signs` are those that it may have. `scale` is the power of ten that a word after it stands for,
    and `surely_scaled` is false where that word may mean something else. `share` is 2 for a
    percentage.
    """

    start: int
    end: int
    size: Decimal
    signs: tuple[int, ...] = (1,)
    scale: int = 0
    surely_scaled: bool = False
    share: int = 0


def plain(text: str) -> str:
    """Lower case, with ASCII digits and signs. Superscripts stay, so that 45¹ is not 451."""
    if not text.isascii():
        text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
        text = re.sub("[^⁰¹²³⁴-⁻]+", lambda run: unicodedata.normalize("NFKC", run[0]), text)
        text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
        text = text.translate(_SIGNS).replace("⁄", "/")
    return re.sub(r"[^\S\n]+", " ", text.lower())


def decimal_mark(text: str) -> DecimalMark:
    """The mark before the decimals, if all the numbers that show it agree."""
    point, comma = (
        re.search(rf"(?<![\d.,])(?:\d+|\d{{1,3}}(?:{g}\d{{3}})+){d}\d\d(?![.,]?\d)", text)
        for d, g in ((r"\.", ","), (",", r"\."))
    )
    return None if bool(point) == bool(comma) else "." if point else ","


def scales_in(text: str) -> set[int]:
    """The powers of ten that a text names, as "revenue in millions" names 6."""
    found = _SCALE_WORD.finditer(plain(text).replace("_", " "))
    return {int(str(word.lastgroup)[1:]) for word in found}


def figures(text: str, mark: DecimalMark = None) -> Iterator[Number]:
    """Every reading of every number in `plain` text."""
    for found in (*_FIGURE.finditer(text), *_SPACED.finditer(text)):
        for size in _sizes(found[0].replace(" ", "'"), mark):
            yield _in_context(text, *found.span(), size)
    for found in _FRACTION.finditer(text):
        size = int(found[1] or 0) + Decimal(found[2]) / Decimal(found[3])
        yield _in_context(text, *found.span(), size)


def in_figures(text: str) -> Iterator[str]:
    """`plain` text with its number words as figures, once for each language that finds some."""
    from text_to_num import alpha2digit

    if (han := _HAN.sub(_han_figure, text)) != text:
        yield re.sub(r"百分之([\d.]+)", r"\1%", han)
    english = text
    for words, figure in _IN_WORDS.items():
        english = re.sub(words, figure, english)
    for language in _LANGUAGES:
        given = english if language == "en" else _FALSE_FRIENDS.sub("", text)
        if (found := alpha2digit(given, language, 0)) != given or given is english:
            yield re.sub(r"(?<=\d) and a half\b", ".5", found)


def _sizes(written: str, mark: DecimalMark) -> Iterator[Decimal]:
    groups, marks = re.split(r"[.,']", written), re.findall(r"[.,']", written)

    def grouped(count: int) -> bool:
        """Whether the first groups are thousands, or India's lakhs."""
        first, *rest = groups[:count]
        sizes = [len(group) for group in rest]
        even = set(sizes[:-1]) <= {2, 3} and sizes[-1] == 3 and len(set(marks[: count - 1])) == 1
        return even and 1 <= len(first) <= 3 and first[0] != "0"

    if not marks:
        yield Decimal(written)
        return
    whole = grouped(len(groups))
    if whole and (len(marks) > 1 or marks[0] != mark):
        yield Decimal("".join(groups))
    if len(marks) == 1 and marks != ["'"]:
        # Three decimals after a comma are too rare to accept without a sign of the convention.
        if not whole or marks[0] == (mark or "."):
            yield Decimal(".".join(groups))
    elif not whole and marks[-1] != marks[0] and grouped(len(groups) - 1):
        yield Decimal(f"{''.join(groups[:-1])}.{groups[-1]}")
    elif not whole:  # a date, a version or a list
        yield from map(Decimal, filter(None, groups))


def _in_context(text: str, start: int, end: int, size: Decimal) -> Number:
    before, after, scale, sure = text[max(0, start - 50) : start], end, 0, False
    if power := _POWER.match(text, end):
        exponent = unicodedata.normalize("NFKC", power[power.lastindex or 0]).replace("−", "-")
        size, after = size.scaleb(int(exponent)), power.end()
    elif word := _SCALE.match(text, end):
        scale, after = int(str(word.lastgroup)[1:]), word.end()
        # With no currency, these letters are as often metres, kelvins or a label.
        sure = word[str(word.lastgroup)] not in _UNSURE or before.endswith(tuple("$€£¥₹"))
    signs: tuple[int, ...] = (1,)
    if _MINUS.search(before):
        signs = (-1,)
    elif _MAYBE_BEFORE.search(before) or _MAYBE_AFTER.match(text, after):
        signs = (1, -1)
    rest = text[after : after + 16]
    share = next((power for power, unit in _SHARES.items() if re.match(unit, rest)), 0)
    return Number(start, end, size, signs, scale, sure, share)


def _han_figure(found: re.Match[str]) -> str:
    """二百五十万, 1億2000万 and 二〇二四 in figures."""
    written = "".join(_HAN_DIGITS.get(sign, sign) for sign in found[0]).replace(",", "")
    if found[0].isascii() or found.string.startswith("分之", found.end()):
        return found[0]
    total = section = number = Decimal(0)
    for piece in re.findall(r"\d+(?:\.\d+)?|[^\d.]", written):
        if (power := _HAN_UNITS.get(piece)) is None:
            number = Decimal(piece)
        elif power < 4:
            section, number = section + (number or 1) * 10**power, Decimal(0)
        else:
            worth = section + number
            total = (total + worth) * 10**power if total < 10**power else total + worth * 10**power
            section = number = Decimal(0)
    return f"{total + section + number:f}"

"""The numbers that a passage states in figures, with their signs, scales and percentages."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from hubbub.documents.checking.number_words import HAN_COMPOUND, han_number
from hubbub.files import DecimalMark

__all__ = ["Number", "decimal_mark", "figures", "plain", "scales_in"]

_CODE = "eur|usd|gbp|chf|sek|nok|dkk|pln|czk|huf|rub|cad|aud|nzd|jpy|cny|inr|brl|mxn|zar"
_MONEY = rf"(?:[a-z]{{0,2}}[$€£¥₹₩₽₺₫]|\b(?:{_CODE}|euros?|dollars?|kr|zł|kč|tl|rp|rs)(?![a-z]))"
_MONEY_BEFORE = re.compile(rf"{_MONEY}\.? ?$")
_MONEY_AFTER = re.compile(rf"(?:[.,]-+)? ?{_MONEY}")
_RATE = re.compile(rf" ?{_MONEY}? ?(?:/(?!-)|(?:per|pro|par|por|each)\b)")

# The words for each power of ten. A longer one that holds another has the higher power.
_SCALES = {
    12: r"tn|trn|tril+[iyhj]+(?:on|un|ão|õe)\w{0,2}|billionen|bil[ij]o+e?n\w{1,2}|billón|billones"
    r"|трлн|триллион\w*|nghìn tỷ|ล้านล้าน|万亿|兆(?!候)|조",
    9: rf"b(?:{_CODE})?|bn|billions?|mrd|mdr?|mld|mia|mil+[ijy]+[aá]r(?:d\w{{0,2}})?|bilh(?:ão|ões)"
    r"|mil (?:millones|milhões)|млрд|м[иі]л[лиья]+а?рд\w*|δισ\w*|مليار\w*|میلیارد|מיליארד|अरब|tỷ"
    r"|พันล้าน",
    8: r"[亿億억]",
    7: r"crores?|करोड़|千万|千萬|천만",
    6: rf"m(?:{_CODE}|kr)?|mm|mn|mi[oj]|mln|mill|milj|mil+[ijy]+o+e?n(?:en|er|aa?|[seiuyů]|ów)?"
    r"|millon(?:es)?|millón|millió|milh(?:ão|ões)|milioane|млн|м[иі]л[лиьй]+он\w*|εκατομμύρι\w"
    r"|مليون|ملايين|میلیون|מיליון|juta|triệu|ล้าน|百万|百萬|백만",
    5: r"lakhs?|lacs?|लाख",
    4: r"[万萬만]",
    3: rf"k|[kt](?:{_CODE}|kr)|t€|thousands?|tsd|tausend|duizend|tusen|tusind|tuhat(?:ta)?|ezer"
    r"|mil|mille|mila|mii|tys|tysi[ąę]c\w?|tis|tisíce?|bin|ribu|nghìn|т[ыи]с(?:яч\w?)?|χιλιάδ\w+"
    r"|ألف|آلاف|هزار|אלף|हज़ार|พัน|千|천",
}
_ANY_SCALE = "|".join(f"(?P<e{power}>{words})" for power, words in _SCALES.items())
_SCALE = re.compile(rf"[⁰¹²³⁴-⁹]*[ -]?(?:{_ANY_SCALE})(?![a-zà-ɏа-я\d²³])")
_SCALE_WORD = re.compile(rf"(?<![a-z\d])(?:{_ANY_SCALE})(?![a-z\d])")
# With no currency, these are as often metres, kelvins, a label or an ordinary word.
_UNSURE = ("k", "m", "mm", "b", "md", "mil", "mill", "mia", "bin", "tis")
_RANGE = re.compile(rf" ?(?:-|~|to|and|bis|und|à|et|a|y) ?{_MONEY}? ?\d+(?:[.,]\d+)?")

_FIGURE = re.compile(r"(?:(?<![\w.])\.)?\d+(?:[.,']\d+)*")
_SPACED = re.compile(r"(?<![\d.,/:])[1-9]\d{0,2}(?: \d{3})+(?:[.,]\d+)?(?!\d)")
_FRACTION = re.compile(r"(?<![\d/.,])(?:(\d{1,9}) )?(\d{1,2})/([1-9]\d?)(?![\d/])")
_POWER = re.compile(r"e([-+]?\d{1,3})(?!\w)| ?[x×·] ?10(?:\^([-+]?\d{1,3})|(⁻?[⁰¹²³⁴-⁹]{1,3}))")
_POWER_OF_TEN = re.compile(r"(?<![\d.,])10(?:\^([-+]?\d{1,3})|(⁻?[⁰¹²³⁴-⁹]{1,3}))")
_CENTS = re.compile(r"[€$](\d\d)(?!\d)| (?:euro|dollar|pound)s?,? (?:and )?(\d\d?) (?:cent|pence)")

_CURRENCY = r"(?:[a-z]{0,2}[$€£¥₹₩₽₺]|[a-z]{3}(?= ?[\d-]))"
_MINUS = re.compile(rf"(?:(?<![a-zà-ÿа-я\d%)])-(?:{_CURRENCY} ?)?|(?:minus|マイナス|负|負) ?)$")
_MINUS_AFTER = re.compile(r"(?<=[.,]\d\d)-(?![\w-]| ?\d)")
_OPENED, _CLOSED = re.compile(rf"\((?:{_MONEY} ?)?$"), re.compile(rf" ?{_MONEY}?\)")
# Accounts write a negative in brackets, or with a mark beside it, and prose with a word.
_MAYBE_BEFORE = re.compile(
    rf"(?:[(△▲] ?|- )(?:{_CURRENCY} ?)?$|\b(?:loss|negative|deficit|declin|decreas|fell|fall|drop"
    r"|down|discount|refund|credit|debit|less\b|below|reduc|verlust|rückgang|rabatt|perte|baisse"
    r"|pérdida|caída|perdita|prejuízo|убыт|снижен)\D{0,30}$|(?:下降|减少|減少|亏损)\D{0,4}$"
)
_MAYBE_AFTER = re.compile(
    r"-(?![\w-])|%? ?(?:cr|dr|loss|decline|decrease|drop|discount|lower)\b|%? ?(?:減|감소)"
)
_SHARES = {
    2: r" ?(?:[%٪]|per ?cent|pro[cz]ent|pour ?cent|por ci?ento|pct\b|cents?\b|¢|процент)|p\b",
    3: r" ?‰",
    4: r" ?(?:bps?\b|basis points?)",
}
_SIGNS = str.maketrans("−–‐‑٫٬’", "----.,'", "\u200e\u200f\u061c")


@dataclass(frozen=True, slots=True)
class Number:
    """One way to read the figures at `start:end`, as in `-1.2 million` or `5%`.

    `signs` are those that it may have. `scale` is the power of ten that a word after it stands for,
    and `surely_scaled` is false where that word may mean something else. `share` is 2 for a
    percentage. It is `bracketed` as accounts write a negative amount.
    """

    start: int
    end: int
    size: Decimal
    signs: tuple[int, ...] = (1,)
    scale: int = 0
    surely_scaled: bool = False
    share: int = 0
    bracketed: bool = False


def plain(text: str) -> str:
    """Lower case, with ASCII digits and signs. Superscripts stay, so that 45¹ is not 451."""
    if not text.isascii():
        text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
        text = re.sub("[^⁰¹²³⁴-⁻]+", lambda run: unicodedata.normalize("NFKC", run[0]), text)
        text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
        text = text.translate(_SIGNS).replace("⁄", "/")
    text = re.sub(r"(?<=\d)(?:[^\S\n]{2,}|\t)(?=\d)", ";", text)  # columns, and not thousands
    return re.sub(r"[^\S\n]+", " ", text.lower())


def decimal_mark(text: str) -> DecimalMark | None:
    """The mark before the decimals, if all the numbers that show it agree."""

    def shows(decimal: str, group: str, places: str) -> bool:
        grouped = rf"\d{{1,3}}(?:{group}\d{{3}})"
        number = rf"(?:\d+|{grouped}+){decimal}\d{places}|{grouped}{{2,}}"
        return bool(re.search(rf"(?<![\d.,])(?:{number})(?![.,]?\d)", text))

    # 2.1 may be a section's number in any language, so a point needs two decimals.
    point, comma = shows(r"\.", ",", "{2}"), shows(",", r"\.", "{1,2}")
    return None if point == comma else "." if point else ","


def scales_in(text: str) -> set[int]:
    """The powers of ten that a text names, as "revenue in millions" names 6."""
    found = _SCALE_WORD.finditer(plain(text).replace("_", " "))
    return {int(str(word.lastgroup)[1:]) for word in found}


def figures(text: str, mark: DecimalMark | None = None, *, row: bool = False) -> Iterator[Number]:
    """Every reading of every number in `plain` text.

    A piece of a number, such as the 200 of `1 200`, is none. But in a `row` of a table that has
    only spaces between its cells, `2 500` may also be two numbers.
    """
    taken: set[int] = set()
    for found in HAN_COMPOUND.finditer(text):
        taken.update(range(*found.span()))
        yield _in_context(text, *found.span(), han_number(found[0]))
    for found in _FRACTION.finditer(text):
        taken.update(range(*found.span()) if found[1] and not row else ())
        size = int(found[1] or 0) + Decimal(found[2]) / Decimal(found[3])
        yield _in_context(text, *found.span(), size)
    for found in _POWER_OF_TEN.finditer(text):
        yield _in_context(text, *found.span(), Decimal(1).scaleb(_exponent(found)))
    for found in _SPACED.finditer(text):
        taken.update(() if row else range(*found.span()))
        size = Decimal(found[0].replace(" ", "").replace(",", "."))
        yield _in_context(text, *found.span(), size)
    for found in _FIGURE.finditer(text):
        for size in () if found.start() in taken else _sizes(found, mark):
            yield (number := _in_context(text, *found.span(), size))
            if cents := _CENTS.match(text, found.end()):
                yield replace(number, size=size + Decimal(cents[1] or cents[2]) / 100)


def _sizes(found: re.Match[str], mark: DecimalMark | None) -> Iterator[Decimal]:
    groups, marks = re.split(r"[.,']", found[0]), re.findall(r"[.,']", found[0])

    def grouped(count: int) -> bool:
        """Whether the first groups are thousands, or India's lakhs."""
        first, *rest = groups[:count]
        sizes = [len(group) for group in rest]
        even = set(sizes[:-1]) <= {2, 3} and sizes[-1] == 3 and len(set(marks[: count - 1])) == 1
        return even and 1 <= len(first) <= 3 and first[0] != "0"

    if not marks:
        yield Decimal(found[0])
    elif grouped(len(groups)):
        is_open = marks in (["."], [","])
        if not is_open or _may_be_thousands(found, mark):
            yield Decimal("".join(groups))
        if is_open and _may_be_decimals(found, mark):
            yield Decimal(".".join(groups))
    elif marks in (["."], [","]):
        yield Decimal(".".join(groups))
    elif marks[-1] != marks[0] and grouped(len(groups) - 1):
        yield Decimal(f"{''.join(groups[:-1])}.{groups[-1]}")
    else:  # a date, a version or a list
        yield from map(Decimal, filter(None, groups))


def _may_be_thousands(found: re.Match[str], mark: DecimalMark | None) -> bool:
    """For a figure such as 1.200. In `1.200 €`, a time such as 10.30 may have given the mark."""
    money_after = _MONEY_AFTER.match(found.string, found.end())
    return mark is None or mark not in found[0] or (mark == "." and bool(money_after))


def _may_be_decimals(found: re.Match[str], mark: DecimalMark | None) -> bool:
    """With no mark to go by, three decimals are too rare in a sum of money, or after a comma."""
    if mark:
        return mark in found[0]
    text, (start, end) = found.string, found.span()
    money_after, has_point = bool(_MONEY_AFTER.match(text, end)), "." in found[0]
    if _SCALE.match(text, end) or _RATE.match(text, end):
        return has_point or money_after
    return has_point and not (money_after or _MONEY_BEFORE.search(text[max(0, start - 9) : start]))


def _in_context(text: str, start: int, end: int, size: Decimal) -> Number:
    before, after, scale, sure = text[max(0, start - 50) : start], end, 0, False
    if power := _POWER.match(text, end):
        size, after = size.scaleb(_exponent(power)), power.end()
    elif (word := _SCALE.match(text, end)) and not before.endswith(("第", "제")):  # an ordinal
        scale, after = int(str(word.lastgroup)[1:]), word.end()
        is_money = _MONEY_BEFORE.search(before) or _MONEY_AFTER.match(text, after)
        sure = word[str(word.lastgroup)] not in _UNSURE or bool(is_money)
    elif (to := _RANGE.match(text, end)) and (word := _SCALE.match(text, to.end())):
        scale = int(str(word.lastgroup)[1:])  # 5 to 10 million
    signs: tuple[int, ...] = (1,)
    if _MINUS.search(before) or _MINUS_AFTER.match(text, after):
        signs = (-1,)
    elif _MAYBE_BEFORE.search(before) or _MAYBE_AFTER.match(text, after):
        signs = (1, -1)
    rest = "%" if before.endswith("%") else text[after : after + 16]  # Turkish writes %5.
    share = next((power for power, unit in _SHARES.items() if re.match(unit, rest)), 0)
    bracketed = bool(_OPENED.search(before) and _CLOSED.match(text, after))
    return Number(start, end, size, signs, scale, sure, share, bracketed)


def _exponent(power: re.Match[str]) -> int:
    return int(unicodedata.normalize("NFKC", power[power.lastindex or 0]).replace("−", "-"))

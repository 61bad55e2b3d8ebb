"""Numbers that are written in words, or in Chinese, Japanese and Korean numerals."""

import re
from collections.abc import Iterator
from decimal import Decimal

__all__ = ["HAN_COMPOUND", "han_number", "in_figures"]

_DIGIT_SIGNS = "〇零 一壹壱 二两兩贰貳弐 三叁參参 四肆 五伍 六陆陸 七柒 八捌 九玖"
_DIGITS = {sign: str(digit) for digit, signs in enumerate(_DIGIT_SIGNS.split()) for sign in signs}
_KOREAN_DIGITS = dict(zip("일이삼사오육칠팔구", "123456789", strict=True))
_UNIT_SIGNS = {1: "十拾십", 2: "百佰백", 3: "千仟천", 4: "万萬만", 8: "亿億억", 12: "兆조"}
_UNITS = {sign: power for power, signs in _UNIT_SIGNS.items() for sign in signs}
_FIGURE, _UNIT = r"\d++(?:,\d{3})*(?:\.\d+)?", f"[{''.join(_UNITS)}]"
# Figures in several groups, as in 1億2000万 or 1억 2천만.
HAN_COMPOUND = re.compile(
    rf"(?<![\d.,第제]){_FIGURE}{_UNIT}++(?: ?{_FIGURE}{_UNIT}++|{_FIGURE}| {_FIGURE}(?= ?원))+"
)
# Korean digits are also common syllables, so they count only in a sum of money.
_NUMERAL = re.compile(
    rf"[{''.join(_DIGITS)}十拾](?:[{''.join(_DIGITS)}]|{_UNIT})*|[百千](?:{_UNIT}|[{''.join(_DIGITS)}])+"
    rf"|[百千](?=[円元])|(?:[{''.join(_KOREAN_DIGITS)}]|{_UNIT}){{2,}}(?= ?원)"
)

_SCALES = {3: " thousand", 6: " million", 9: " billion"}
_LANGUAGES = ("de", "fr", "es", "pt", "it", "nl")
# English words that are numbers in one of those.
_FALSE_FRIENDS = re.compile(r"\b(?:due|once|seize|elf|sept|(?<=[\dr] )cents?)\b")
_ENGLISH = {
    r"(?<=[a-z])-(?=[a-z])": " ",
    r"\bhalf a dozen\b": "6",
    r"(?<!and a )\bhalf(?: an?)?\b": "0.5",
    r"\ba dozen\b": "12",
    r"\b(?:nil|none|no|free)\b": "0",
    r"\btwice\b": "2",
    r"\b(?:once|single)\b": "1",
}


def in_figures(text: str) -> Iterator[str]:
    """Lower-case text with its number words as figures, once for each language that finds some."""
    from text_to_num import alpha2digit

    if (han := _NUMERAL.sub(_numeral, text.replace("百分之", "%"))) != text:
        yield han
    english = text
    for words, figure in _ENGLISH.items():
        english = re.sub(words, figure, english)
    english = re.sub(r"(?<=\d) and a half\b", ".5", alpha2digit(english, "en", 0))
    english = _with_scales(english)
    yield re.sub(r"\b(\d{1,9}) dozen\b", lambda found: str(12 * int(found[1])), english)
    foreign = _FALSE_FRIENDS.sub("", text)
    telling = re.sub(r"\b[mb]illion\b", "", foreign)  # "Half a million" is no French million.
    for language in _LANGUAGES:
        if alpha2digit(telling, language, 0) != telling:
            yield _with_scales(alpha2digit(foreign, language, 0))


def han_number(written: str) -> Decimal:
    """The worth of 二百五十万, 1億2000万 or 二〇二四."""
    digits = "".join(_DIGITS.get(sign) or _KOREAN_DIGITS.get(sign, sign) for sign in written)
    total = section = number = Decimal(0)
    for piece in re.findall(r"\d+(?:\.\d+)?|[^\d. ]", digits.replace(",", "")):
        if (power := _UNITS.get(piece)) is None:
            number = Decimal(piece)
        elif power < 4:
            section, number = section + (number or 1) * 10**power, Decimal(0)
        else:
            worth = section + number
            total = (total + worth) * 10**power if total < 10**power else total + worth * 10**power
            section = number = Decimal(0)
    return total + section + number


def _with_scales(text: str) -> str:
    """The library turns "0.5 million" into two numbers."""
    return re.sub(r"(?<=\d) 1((?:000){1,3})\b", lambda it: _SCALES[len(it[1])], text)


def _numeral(found: re.Match[str]) -> str:
    follows_figures = found.string[max(0, found.start() - 1) : found.start()].isdigit()
    return found[0] if follows_figures else f"{han_number(found[0]):f}"

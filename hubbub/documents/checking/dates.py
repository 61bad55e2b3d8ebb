"""The dates that a passage states, in figures or with a month's name in some forty languages."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time
from functools import cache
from typing import Literal

from hubbub.documents.checking.numbers import plain

__all__ = ["Order", "dates_in", "day_and_month", "order_of", "states_time"]

Order = Literal["dmy", "mdy"] | None

_LOCALES = (
    "de de_AT fr es pt it nl sv da nb fi pl cs sk hu ro bg ru uk el tr ar ar_SY he fa hi bn id ms "
    "th hr sl sr sr_Latn lt lv et ca sw fil is ga cy eu gl af sq mk ka hy kk ur ta te mr"
)
_TOKEN = re.compile(r"\d{1,8}|[^\s\d!-/:-@\[-`{-~،、。]+")
_FILLERS = "st nd rd th er o of the day in year de del di d ano г года roku gada"
_FILLERS += " 年 月 日 号 년 월 일 ngay thang nam พศ"
_SKIPPED = set(_FILLERS.split())
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "民國": 1911, "民国": 1911}
_ERA = re.compile(rf"({'|'.join(_ERAS)}) ?(\d{{1,3}}|元)")
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii"
_CLOCK = re.compile(r"(?<!\d)\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?(?: [a-z]{2,3}[tc]\b)?")
# The first day of "5-7 March 2024", "March 5-7, 2024" and "5 March - 7 April 2024".
_DAY, _MONTH = r"(?<![\d./-])\d\d?(?:st|nd|rd|th|\.)?", r"\b[^\W\d]{3,12}\.?"
_TO = r" ?(?:-|to|and|until|through|bis|au|al) ?"
_RANGES = [
    re.compile(rf"({_DAY}){_TO}\d\d?(\D{{1,20}}\d{{4}})"),
    re.compile(rf"({_MONTH} {_DAY}){_TO}(?:{_MONTH} )?\d\d?(?:st|nd|rd|th)?(,? \d{{4}})"),
    re.compile(rf"({_DAY} {_MONTH}){_TO}\d\d?(?:st|nd|rd|th|\.)? {_MONTH}(,? \d{{4}})"),
]
_NUMERIC = re.compile(r"(?<![\d./-])(\d\d?)([-/.])(\d\d?)\2(?:\d\d){1,2}(?!\d)")


def order_of(text: str) -> Order:
    """Whether the day or the month comes first, if all the dates that show it agree."""
    pairs = [(int(found[1]), int(found[3])) for found in _NUMERIC.finditer(text)]
    day_first = any(month <= 12 < day <= 31 for day, month in pairs)
    month_first = any(month <= 12 < day <= 31 for month, day in pairs)
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def dates_in(text: str, order: Order = None) -> Iterator[set[date]]:
    """For each place that holds a whole date, what it may mean: 03/04/2024 has two readings."""
    text = _ERA.sub(lambda era: f" {_ERAS[era[1]] + int(era[2].replace('元', '1'))}", plain(text))
    text = _CLOCK.sub(" ", text)
    starts = (first + rest for pattern in _RANGES for first, rest in pattern.findall(text))
    text = " and and ".join([text, *starts])
    text = re.sub(r"(?<!\d)((?:19|20)\d\d)(\d\d)(\d\d)(?!\d)", r"\1-\2-\3", text)
    if order is None and re.search(r"\d\.\d\d?\.\d\d", text):
        order = "dmy"
    tokens = _tokens(text)
    for a, b, c in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if len(a) == 4 and a.isdigit():
            readings = [(a, b, c)]
        else:
            readings = [(c, b, a), (c, a, b)]
            if order and a.isdigit() and b.isdigit() and max(int(a), int(b)) <= 12:
                del readings[order == "dmy"]
        if found := {day for reading in readings for day in _dates(*reading)}:
            yield found


def day_and_month(text: str, day: date) -> bool:
    """Whether a text has a date's day and month, with no year beside them."""
    tokens = ["", *_tokens(plain(text)), ""]
    for before, a, b, after in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
        if not (after.isdigit() or (before.isdigit() and (len(before) == 4 or b.isdigit()))):
            for number, month in ((a, b), (b, a)):
                if number.isdigit() and int(number) == day.day and day.month in _months(month):
                    return True
    return False


def states_time(text: str, wanted: time) -> bool:
    text = plain(text).replace("noon", "12:00").replace("midnight", "0:00")
    clock = r"(?<!\d)(\d\d?)(?:[:.h时時시] ?(\d\d?)?(?::\d\d)?|(?= ?(?:[ap]\.?m\b|uhr|o'c)))"
    for hour, minute, half in re.findall(rf"{clock} ?(?:([ap])\.?m\b)?", text):
        hours = {int(hour) % 12 + 12 * (half == "p")} if half else {int(hour), int(hour) + 12}
        if wanted.hour in hours and wanted.minute == int(minute or 0):
            return True
    return False


def _tokens(text: str) -> list[str]:
    """Without accents, which people leave out and capitals lose."""
    text = re.sub("[\u0300-\u036f°]", "", unicodedata.normalize("NFD", text)).replace("ı", "i")
    text = re.sub(r"(?<=[\u0e01-\u0e4e])\.(?=[\u0e01-\u0e4e])", "", text)  # Thai มี.ค.
    found = _TOKEN.findall(unicodedata.normalize("NFC", text))
    return [token for token in found if token not in _SKIPPED]


def _dates(year: str, month: str, day: str) -> Iterator[date]:
    if year.isdecimal() and day.isdecimal() and len(year) in (2, 4) and len(day) <= 2:
        number = int(year)
        if len(year) == 2:
            number += 2000 if number < 50 else 1900
        for candidate in _months(month):
            with suppress(ValueError):
                yield date(number - 543 * (2400 < number < 2700), candidate, int(day))  # Thai years


def _months(token: str) -> set[int]:
    if token.isdecimal():
        return {int(token)} if len(token) <= 2 else set()
    if token in (roman := _ROMAN.split()):
        return {roman.index(token) + 1}
    if english := _names("en en_GB").get(token):
        return english
    names = _names(_LOCALES)
    return names.get(token) or names.get(token.removeprefix("ב").replace("ae", "a"), set())


@cache
def _names(locales: str) -> dict[str, set[int]]:
    from babel.dates import get_month_names

    names: dict[str, set[int]] = {}
    for locale in locales.split():
        for width in ("wide", "abbreviated"):
            for context in ("format", "stand-alone"):
                for number, name in get_month_names(width, context, locale).items():
                    if len(words := _tokens(plain(name))) == 1:
                        names.setdefault(words[0], set()).add(number)
    return names

"""Whether a value follows from its quote."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, Literal

from hubbub.documents.checking import currencies, dates, numbers, wording
from hubbub.documents.checking.judgements import is_own_words, is_score
from hubbub.documents.checking.number_words import in_figures
from hubbub.documents.quotes import Passage, Source
from hubbub.documents.schemas.loading import Schema
from hubbub.files import DecimalMark

__all__ = ["Context", "ValueCheck", "judge"]

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d\S*)?")
# In brackets, a cost may be wanted without its sign, but a profit is a loss.
_SIGNED = re.compile(r"income|profit|earnings|balance|ebit|cash.?flow|net.?result")
_AMOUNT_CHARACTERS = 16
_SPACED_AMOUNT = re.compile(r"\d\s\d{3}(?:,\d\d)?\s?(?:€|eur|kr|zł|kč|₽|руб)", re.IGNORECASE)
_IN_UNITS = re.compile(r"(?:\bin|\ben|单位|単位|단위)\W{1,3}(?:\w{3} )?(\w+)|(000s?)\)")


@dataclass(frozen=True, slots=True)
class ValueCheck:
    """`checked` is `value` if it follows from the quote, and `quote` if no rule can tell.

    `problem` says what does not follow.
    """

    checked: Literal["value", "quote"] = "value"
    problem: str | None = None


_FOLLOWS, _UNTOLD = ValueCheck(), ValueCheck("quote")


class Context:
    """The text round a quote, which shows how the document writes its numbers and dates."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def plain(self) -> str:
        return numbers.plain(self._text)

    @cached_property
    def mark(self) -> DecimalMark | None:
        return numbers.decimal_mark(self.plain)

    @cached_property
    def order(self) -> dates.Order:
        return dates.order_of(self.plain)

    @cached_property
    def units(self) -> set[int]:
        """The scales that a line such as "in thousands" gives to the figures under it."""
        named = (word or "thousand" for word, _ in _IN_UNITS.findall(self.plain))
        return numbers.scales_in(" ".join(named))

    @cached_property
    def sizes(self) -> set[Decimal]:
        texts = [self.plain, *in_figures(self.plain)]
        found = [number for text in texts for number in numbers.figures(text, self.mark, row=True)]
        return {n.size.scaleb(scale) for n in found for scale in (0, n.scale)}


def judge(value: Any, field: Schema, passage: Passage, context: Context) -> ValueCheck:
    """Hold one value of a field, or one item of a list, to the passage that was quoted for it.

    Each part of a record must follow from the record's one quote.
    """
    spec = field["schema"]
    if field["many"]:
        spec = _part(spec, spec.get("items"))
    about = f"{field['name']}\n{field['description']}"
    is_row = isinstance(value, dict) and "|" not in passage.text
    return _Quote(passage, context, is_row).judge(value, spec, about)


class _Quote:
    def __init__(self, passage: Passage, context: Context, is_row: bool) -> None:
        self._passage, self._context, self._text = passage, context, passage.text
        self._is_row = is_row

    def judge(self, value: Any, spec: Schema, about: str) -> ValueCheck:
        spec = _fitting(spec, value)
        about = f"{about}\n{spec.get('description', '')}"
        if value is None:
            return _FOLLOWS
        if isinstance(value, dict):
            specs = spec.get("properties", {})
            return _all(self.judge(v, _part(spec, specs.get(k)), k) for k, v in value.items())
        if isinstance(value, list):
            return _all(self.judge(item, _part(spec, spec.get("items")), about) for item in value)
        if isinstance(value, bool):
            return _UNTOLD
        chosen = "enum" in spec or "const" in spec
        if isinstance(value, str):
            verdict = self._words(value, spec, about)
        else:
            verdict = self._number(Decimal(str(value)), about)
            chosen = chosen or (verdict is None and is_score(spec, about, self._text))
        if verdict is None and spec.get("judgement", chosen):
            return _UNTOLD
        return verdict or ValueCheck(problem=f"{value!r:.80} does not follow from the quote.")

    def _number(self, wanted: Decimal, about: str) -> ValueCheck | None:
        asked = {0, *_scales_asked(about)}
        for number in self._numbers():
            signs = (-1,) if number.bracketed and _SIGNED.search(about.lower()) else number.signs
            powers = {number.scale - unit for unit in asked} | {number.scale - number.share}
            if not number.surely_scaled:
                powers.add(0)
            if not number.scale and wanted and abs(wanted) != number.size:
                powers |= {given - unit for given in self._context.units for unit in asked}
            for power in powers:
                size = number.size.scaleb(power)
                if any(_same(sign * size, wanted) for sign in signs):
                    return _FOLLOWS
        return None

    @cached_property
    def _figures(self) -> list[numbers.Number]:
        """A quote may stop short of a number's sign, bracket or scale, so its sides are read."""
        sides = self._passage.before[-40:], self._text, self._passage.after[:24]
        before, own, after = map(numbers.plain, sides)
        found = numbers.figures(before + own + after, self._context.mark, row=self._is_row)
        return [n for n in found if n.end > len(before) and n.start < len(before) + len(own)]

    def _numbers(self) -> Iterator[numbers.Number]:
        yield from self._figures
        own, mark = numbers.plain(self._text), self._context.mark
        seen = {number.size for number in numbers.figures(own, mark, row=True)}
        if seen and not re.search(r"\b(?:one|zero|nil|single)\b", own):
            seen |= {Decimal(0), Decimal(1)}  # Beside figures, "no" and "un" are just words.
        for text in in_figures(own):
            yield from (n for n in numbers.figures(text, mark) if n.size not in seen)

    def _words(self, value: str, spec: Schema, about: str) -> ValueCheck | None:
        if spec.get("format") == "duration":
            return _UNTOLD
        own, said = numbers.plain(self._text), numbers.plain(value).strip()
        if wording.is_cut_short(said, own):
            return None
        is_whole = wording.keeps_signs(said, own)
        if value.strip() == self._text or (is_whole and self._source.find(value)):
            return None if self._is_piece_of_number(value, about) else _FOLLOWS
        if spec.get("format") == "time" or _ISO.fullmatch(value):
            return self._moment(value)
        if is_whole and self._is_respelled(value, about):
            return _FOLLOWS
        is_currency = value.isupper() and currencies.is_code(value)
        if is_currency and any(currencies.is_named(str(it), own) for it in spec.get("enum", ())):
            return ValueCheck(problem=f"The quote names another currency than {value}.")
        if "enum" in spec or "const" in spec or not is_own_words(value, spec, about):
            return None
        # Its words are the model's own, but its figures must be the document's.
        for written in re.findall(r"(?<![\w.,])\d+(?:[.,]\d+)*", numbers.plain(value)):
            sizes = {n.size for mark in (".", ",") for n in numbers.figures(written, mark)}
            if not spec.get("judgement") and sizes.isdisjoint(self._sizes(sizes)):
                return ValueCheck(problem=f"The document does not state the figure {written}.")
        return _UNTOLD

    def _is_piece_of_number(self, value: str, about: str) -> bool:
        """Whether a text stops short of the document's "$45 million", or starts within "1 200"."""
        is_amount = _SPACED_AMOUNT.search(self._text)
        if not (is_amount or value[-1:].isdigit()):
            return False
        stated = list(numbers.figures(own := numbers.plain(value), self._context.mark))
        if not is_amount or len(value) > _AMOUNT_CHARACTERS:
            is_scaled = any(number.surely_scaled for number in self._figures)
            stated = [number for number in stated if is_scaled and number.end == len(own)]
        return bool(stated) and not any(self._states(number, about) for number in stated)

    def _sizes(self, wanted: set[Decimal]) -> set[Decimal]:
        own = {number.size for number in self._figures}
        return self._context.sizes if wanted.isdisjoint(own) else own

    @cached_property
    def _source(self) -> Source:
        return Source([self._text])

    def _is_respelled(self, value: str, about: str) -> bool:
        """The same words in another order or spacing, or an amount or date in another form."""
        own, text = numbers.plain(value), numbers.plain(self._text)
        if not (words := wording.WORD.findall(own)):
            return own.strip() in text or (own in "$€£¥" and currencies.signs_agree(own, text))
        if wording.is_regrouped(own, text):
            return True
        if said := [days for days in dates.dates_in(own, self._context.order) if len(words) <= 5]:
            return any(said[0] & days for days in dates.dates_in(text, self._context.order))
        if month := re.fullmatch(r"(\d{4})-(0[1-9]|1[0-2])", own):
            first = re.sub(rf"\b{month[1]}\b", f"1 {month[1]}", text)
            every = (*dates.dates_in(text), *dates.dates_in(first))
            return any(f"{day:%Y-%m}" == own for days in every for day in days)
        if not (wording.keeps_digits(own, text) and wording.stands_together(own, text)):
            return False
        for word in words:
            if word.isdecimal() and (word[0] != "0" or re.search(rf"[.,]{word}|\b0\b", own)):
                continue
            if not (self._has(word, text) or numbers.scales_in(word)):
                return False
        stated = list(numbers.figures(own, self._context.mark))
        return bool(stated or self._has(words[0], text)) and all(
            any(self._states(number, about) for number in stated if number.start == place)
            for place in {number.start for number in stated}
        )

    def _has(self, word: str, text: str) -> bool:
        # Arabic and Hebrew join "and", "to" and the like to the next word.
        joined = re.search(rf"\b[وبلفكהובלמשכ]{{1,2}}{re.escape(word)}\b", text)
        return bool(self._source.find(word) or currencies.is_named(word, text) or joined)

    def _states(self, number: numbers.Number, about: str) -> bool:
        powers = {number.scale} if number.surely_scaled else {0, number.scale}
        sizes = (sign * number.size.scaleb(power) for power in powers for sign in number.signs)
        return any(self._number(size, about) for size in sizes)

    def _moment(self, value: str) -> ValueCheck | None:
        with suppress(ValueError):
            if not _ISO.fullmatch(value):
                return (
                    _FOLLOWS if dates.states_time(self._text, time.fromisoformat(value)) else None
                )
            moment = datetime.fromisoformat(value)
            if moment.time() == time() or dates.states_time(self._text, moment.time()):
                return self._day(moment.date())
        return None

    def _day(self, day: date) -> ValueCheck | None:
        for text in _with_figures(self._text):
            fitting = [days for days in dates.dates_in(text, self._context.order) if day in days]
            if fitting:
                return _FOLLOWS if min(map(len, fitting)) == 1 else _UNTOLD
        if dates.day_and_month(self._text, day) and str(day.year) in self._context.plain:
            return _UNTOLD
        return None


@lru_cache(maxsize=1024)
def _scales_asked(about: str) -> set[int]:
    """A field of "revenue in millions" takes 45 for $45 million."""
    return numbers.scales_in(about)


def _with_figures(text: str) -> Iterator[str]:
    yield text
    yield from in_figures(numbers.plain(text))


def _same(stated: Decimal, wanted: Decimal) -> bool:
    """A float holds only some 15 digits."""
    inexact = wanted != wanted.to_integral_value()
    return stated == wanted or (inexact and math.isclose(stated, wanted, rel_tol=1e-14))


def _all(verdicts: Iterable[ValueCheck]) -> ValueCheck:
    found = list(verdicts)
    problem = " ".join([v.problem for v in found if v.problem][:3])
    return ValueCheck(problem=problem) if problem else _UNTOLD if _UNTOLD in found else _FOLLOWS


def _part(parent: Schema, own: object) -> Schema:
    """A part's schema. What is said of a whole being a judgement holds for its parts."""
    inherited = {"judgement": parent["judgement"]} if "judgement" in parent else {}
    return inherited | (own if isinstance(own, dict) else {})


def _fitting(spec: Schema, value: Any) -> Schema:
    """Of a union, the first option that has the value's type."""
    kind = {"dict": "object", "list": "array", "str": "string"}.get(type(value).__name__)
    for option in (*spec.get("anyOf", ()), *spec.get("oneOf", ())):
        own = option.get("type")
        if own in (kind, None) or (kind is None and own in ("number", "integer")):
            return {**option, **spec}
    return spec

"""Whether a text names a currency, by its code, its sign or its name."""

import re
from contextlib import suppress
from functools import cache

__all__ = ["is_code", "is_named", "signs_agree"]

_SIGNS = {"$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "₩": "KRW", "₽": "RUB"}
# What people write, beside the names and signs in Unicode's locale data.
_ALSO = {"CNY": "rmb 元 ¥", "JPY": "円", "INR": "rs", "CHF": "fr sfr franken", "RUB": "руб"}
_ALSO |= {"EUR": "евро 欧元 ユーロ", "USD": "us$ dólar доллар 美元 ドル 달러", "TRY": "tl"}


def is_code(word: str) -> bool:
    return len(word) == 3 and _names(word.upper()) is not None


def is_named(word: str, text: str) -> bool:
    """Whether a word is the code of a currency in lower-case text, as EUR is for € and euros."""
    return len(word) == 3 and bool((names := _names(word.upper())) and names.search(text))


def signs_agree(value: str, text: str) -> bool:
    """Whether the text has each currency whose sign the value has."""
    return all(sign in text or is_named(_SIGNS[sign], text) for sign in _SIGNS if sign in value)


@cache
def _names(code: str) -> re.Pattern[str] | None:
    from babel import Locale, UnknownLocaleError

    locales = [Locale("en")]
    if code not in locales[0].currencies:
        return None
    with suppress(UnknownLocaleError, ValueError):
        locales.append(Locale.parse(f"und_{code[:2]}"))  # A code begins with its country's.
    names = {code, *_ALSO.get(code, "").split()}
    for locale in locales:
        names.add(locale.currencies.get(code, code).split()[-1])
        names.add(locale.currency_symbols.get(code, code).rstrip("."))
    return re.compile("|".join(_pattern(name.lower()) for name in sorted(names)))


def _pattern(name: str) -> str:
    """A short name is a whole word. Nor is `$` in `CA$`, which is another currency."""
    end = "(?![a-zа-я])" if name.isalpha() and len(name) < 4 else ""
    return f"(?<![a-zа-я]){re.escape(name)}{end}"

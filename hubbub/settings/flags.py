"""How a setting is written on the command line."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from hubbub.errors import BadInput

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AMOUNT = r"(\d+(?:\.\d*)?|\.\d+) ?(ms|min|[smhdw]) ?"


def seconds(text: str) -> float:
    """Read 90, 90s, 5m, 2h, 7d or 1h30m. Raises ValueError, with the fix."""
    text = text.strip().lower()
    try:
        if re.fullmatch(f"({_AMOUNT})+", text):
            return sum(float(n) * _UNITS[unit] for n, unit in re.findall(_AMOUNT, text))
        return read_number(text)
    except ValueError:
        raise ValueError("Give a time such as 90, 90s, 5m, 2h or 7d.") from None


def read_number(text: str) -> float:
    try:
        if math.isfinite(number := float(text.strip().removeprefix("$"))):
            return number
    except ValueError:
        pass
    raise ValueError("Give a number, such as 2.5.")


def read_price(text: str) -> list[float]:
    if "," not in text:
        raise ValueError("Give USD per million input and output tokens, as in NAME=3,15.")
    return [read_number(part) for part in text.split(",")]


def read_hosts(text: str) -> int | str:
    return int(text) if text.isdecimal() and len(text) < 9 else text


def pairs(flag: str, texts: Iterable[str], shape: str = "KEY=VALUE") -> dict[str, str]:
    """Split each at its first `=`. A name that is given twice keeps its last value."""
    found = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise BadInput(f"{flag} cannot be {text!r:.80}.", f"Write {flag} {shape}.", "usage")
        found[name.strip()] = value
    return found


@dataclass(frozen=True)
class Flag:
    """`type` is what Typer reads, and `read` makes a setting of that; of each value, for a dict."""

    panel: str
    spelling: str
    metavar: str
    help: str
    type: Any = str
    read: Callable[[Any], Any] = lambda value: value
    takes: str = ""
    """The keyword's type in Python, where it takes more than the setting holds."""
    kept: bool = True
    """False for what says where or how long one command runs, which a resume does not inherit."""

    def setting(self, given: Any) -> Any:
        if self.type is not dict:
            return self._read(given)
        named = pairs(self.spelling, given, self.metavar)
        return {name: self._read(value) for name, value in named.items()}

    def _read(self, value: Any) -> Any:
        try:
            return self.read(value)
        except ValueError as error:
            message = f"{self.spelling} cannot be {value!r:.80}."
            raise BadInput(message, str(error), "bad_setting") from None


def read_names(texts: list[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


@dataclass(frozen=True)
class Panel:
    """A group of flags in --help."""

    title: str

    def flag(self, spelling: str, metavar: str, help: str, *reading: Any, **details: Any) -> Flag:
        return Flag(self.title, spelling, metavar, help, *reading, **details)

    def time(self, spelling: str, help: str, *, kept: bool = True) -> Flag:
        return self.flag(spelling, "TIME", help, str, seconds, kept=kept)

    def count(self, spelling: str, help: str) -> Flag:
        return self.flag(spelling, "N", help, int)

    def switch(self, spelling: str, help: str) -> Flag:
        return self.flag(spelling, "", help, bool)

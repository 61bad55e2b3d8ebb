"""What a run measures: outcomes, metrics, agents' rows and the world's time."""

from datetime import date, time
from math import isfinite
from typing import Any

from hubbub.bus.codec import Codec
from hubbub.bus.packets import encode
from hubbub.errors import BadInput, Unsendable

_PLAIN = frozenset({bool, int, str, float, type(None)})


def as_measures(value: object, home: str) -> Any:
    """JSON data in which NaN and infinity are None, so that one bad number loses only itself."""
    codec = Codec(home)
    with codec.with_any_float():
        return _without_gaps(codec.to_json(value))


def as_row(values: dict[str, object], home: str) -> dict[str, Any]:
    """The keywords of a `record`."""
    if "tick" in values:
        raise BadInput("A metric cannot be named 'tick'.", "Every row has its tick already.")
    is_plain = _PLAIN.issuperset(map(type, values.values())) and _is_encodable(values)
    row: dict[str, Any] = _without_gaps(values) if is_plain else as_measures(values, home)
    if not is_plain and not _is_encodable(row):
        raise Unsendable("A metric needs more than 64 bits.", "Record it as a float.")
    return row


def as_time(value: object, home: str) -> str | float:
    try:
        plain = value.isoformat() if isinstance(value, date | time) else as_measures(value, home)
    except Unsendable:
        plain = None
    if isinstance(plain, bool) or not isinstance(plain, str | int | float):
        fix = "Give a date, a datetime, a number or text."
        raise BadInput(f"The world's time cannot be {value!r:.60}.", fix)
    return plain


def _is_encodable(value: object) -> bool:
    try:
        encode(value)
    except (OverflowError, UnicodeEncodeError):
        return False
    return True


def _without_gaps(data: Any) -> Any:
    if type(data) is float:
        return data if isfinite(data) else None
    if type(data) is dict:
        return {key: _without_gaps(item) for key, item in data.items()}
    return list(map(_without_gaps, data)) if type(data) is list else data

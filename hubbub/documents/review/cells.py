"""A person's cell as a field's value, and whether two values are the same."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from hubbub.documents.batch.outputs import cell_text
from hubbub.documents.batch.tables import column_key
from hubbub.documents.checking import dates
from hubbub.documents.schemas.loading import Schema
from hubbub.errors import BadInput
from hubbub.files import DecimalMark, decimal_mark, read_number

_NOTHING = {"", "-", "–", "—", "null", "none", "n/a", "#n/a", "nan", "not stated", "[]"}
_TRUTHS = dict.fromkeys("true yes y 1 x ✓ ✔ ja wahr oui vrai sí si verdadero sim".split(), True)  # noqa: SIM905
_TRUTHS |= dict.fromkeys("false no n 0 nein falsch non faux falso não".split(), False)  # noqa: SIM905
_UNIT = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺]|[A-Z]{3}|(?i:euros?|dollars?|pounds?|kr\.?|zł))"
_AMOUNT = re.compile(rf"([-+(]?) ?{_UNIT}? ?([-+(]?) ?(.*?\d) ?(%|{_UNIT})? ?([-)]?) ?{_UNIT}?")
_QUOTE_MARKS = str.maketrans("‘’“”–—", "''\"\"--")
_SHORTENED = re.compile(r"\d([.,]\d+)?E\+\d\d")
_EXCEL_EPOCH = date(1899, 12, 30)


@dataclass(frozen=True)
class Conventions:
    """How a column writes its values, as far as its own cells and their neighbours show."""

    decimal: DecimalMark | None = None
    order: dates.Order = None
    separator: str | None = None
    shares: bool = False
    """Whether the field holds 5% as 0.05."""

    @classmethod
    def of(cls, column: Sequence[str], sheet: Sequence[str], *, shares: bool) -> "Conventions":
        marks = (decimal_mark(_amount(cell)[0] for cell in cells) for cells in (column, sheet))
        orders = (dates.order_of("\n".join(cells)) for cells in (column, sheet))
        separator = next((it for it in "\n;|," if any(it in cell for cell in column)), None)
        return cls(
            next(filter(None, marks), None), next(filter(None, orders), None), separator, shares
        )


def shape_of(spec: Schema) -> Schema:
    """A schema without its option of null."""
    options = [
        it for it in spec.get("anyOf") or spec.get("oneOf") or () if it.get("type") != "null"
    ]
    spec = options[0] | spec if len(options) == 1 else spec
    if isinstance(kinds := spec.get("type"), list):
        kinds = [kind for kind in kinds if kind != "null"]
        return spec | {"type": kinds[0] if len(kinds) == 1 else None}
    return spec


def read_cell(cell: Any, spec: Schema, conventions: Conventions, given: Any = None) -> Any:
    """Raises `BadInput` for a cell that cannot be the field's value, or could be two.

    `given` is the model's value, which tells whether "Acme, Inc." is one item of a list or two.
    """
    spec = shape_of(spec)
    kind, text = spec.get("type"), None
    if isinstance(cell, str):
        text = re.sub(r"^'(?=[-=+@\d])|^=\"(.*)\"$", r"\1", cell.strip())
        for option in spec.get("enum", ()):
            if option is not None and _words(str(option)) == _words(text):
                return option
        if text.casefold() in _NOTHING:
            return None
        if text[0] in "[{" and (kind in ("array", "object") or "properties" in spec):
            with suppress(ValueError):
                cell, text = json.loads(text), None
    if cell is None:
        return None
    if kind == "array":
        item = spec["items"] if isinstance(spec.get("items"), dict) else {}
        listed = cell if isinstance(cell, list) else [cell]
        listed = listed if text is None else _items(text, shape_of(item), conventions, given)
        found = [read_cell(it, item, conventions) for it in listed]
        return [it for it in found if it is not None] or None
    if "properties" in spec:
        return _record(cell if text is None else _pairs(text, spec), spec, conventions)
    if text is None:
        return str(cell) if kind == "string" and type(cell) in (int, float) else cell
    if kind in ("number", "integer"):
        return _number(text, kind, conventions)
    if kind == "boolean":
        if text.casefold() not in _TRUTHS:
            raise BadInput(f"{text!r} is neither true nor false.", "Write yes or no.")
        return _TRUTHS[text.casefold()]
    if _SHORTENED.fullmatch(text):
        fix = "Type it again, in a column that is formatted as text."
        raise BadInput(f"{text!r} is a long number that a spreadsheet has rounded.", fix)
    return _date(text, conventions) if spec.get("format") == "date" else text


def is_unedited(cell: Any, value: Any) -> bool:
    """Whether a cell is a value as the outputs wrote it, or as a spreadsheet then saved it."""
    if isinstance(cell, str) and isinstance(value, str):
        if _SHORTENED.fullmatch(cell) and value.isdecimal():
            return math.isclose(float(cell.replace(",", ".")), float(value), rel_tol=1e-2)
        days = next(dates.dates_in(cell), ()) if len(cell) <= 10 else ()
        if value in map(date.isoformat, days):
            return True
    return bool(cell == cell_text(value))


def same(expected: Any, got: Any, *, by_case: bool = False) -> bool:
    """Spacing does not count, nor case unless asked. Of a record, only `expected`'s parts do."""
    if expected is None or got is None:
        return expected is None and got in (None, [], "")
    if isinstance(expected, dict):
        return isinstance(got, dict) and all(
            same(v, got.get(k), by_case=by_case) for k, v in expected.items()
        )
    if isinstance(expected, list):
        return isinstance(got, list) and len(expected) == len(got) == matches(
            expected, got, by_case
        )
    if isinstance(expected, bool) or isinstance(got, bool):
        return _TRUTHS.get(str(expected).casefold()) is _TRUTHS.get(str(got).casefold())
    if isinstance(expected, str) and isinstance(got, str):
        # A spreadsheet drops leading zeros and writes dates its own way.
        if got.isdecimal() and expected == got.lstrip("0"):
            return True
        if _words(expected) == _words(got):
            return not by_case or expected.split() == got.split()
        if not re.fullmatch(r"[-+]?[\d,. ]*[.,]\d\d", got):  # It also makes 80 of 80.00.
            return _same_moment(expected, got)
    with suppress(BadInput, TypeError, ValueError):
        a, b = (
            read_number(_amount(it)[0]) if isinstance(it, str) else it for it in (expected, got)
        )
        return math.isclose(float(a), float(b), rel_tol=1e-14)  # type: ignore[arg-type]
    return False


def matches(expected: Sequence[Any], got: Sequence[Any], by_case: bool = False) -> int:
    """How many items pair up, each at most once."""
    left = list(got)
    for item in expected:
        if (
            at := next(
                (i for i, other in enumerate(left) if same(item, other, by_case=by_case)), None
            )
        ) is not None:
            del left[at]
    return len(got) - len(left)


def _words(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_QUOTE_MARKS).replace("\u200b", "")
    return " ".join(text.casefold().split()).rstrip(".")


def _same_moment(expected: str, got: str) -> bool:
    with suppress(ValueError):
        moment = datetime.fromisoformat(got) if re.match(r"\d{4}-\d\d-", got) else None
        if moment and len(expected) < 30:
            if ":" in got and not dates.states_time(expected.replace("T", " "), moment.time()):
                return False
            return {moment.date()} in dates.dates_in(expected)
    return False


def _amount(cell: str) -> tuple[str, bool]:
    """A number without its currency, and whether it is a percentage."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").strip()
    if not (found := _AMOUNT.fullmatch(text)):
        return text, False
    return "-" * bool({*found.group(1, 2, 5)} & {"-", "("}) + found[3], found[4] == "%"


def _number(text: str, kind: str, conventions: Conventions) -> float:
    figures, is_percent = _amount(text)
    decimal = conventions.decimal
    if kind == "integer" and not re.search(r"[.,]000$", figures):
        decimal = decimal or ("." if "," in figures else ",")
    if (written := read_number(figures, decimal)) is None:
        raise BadInput(f"{text!r} is not a number.", "Write it in figures, or leave it blank.")
    if is_percent and conventions.shares:
        return float(written) / 100
    whole = re.fullmatch(r"([-+]?\d+)(\.0*)?", written)
    return int(whole[1]) if whole else float(written)


def _date(text: str, conventions: Conventions) -> str:
    if re.fullmatch(r"\d{5}(\.0+)?", text):  # A spreadsheet's own count of days.
        return (_EXCEL_EPOCH + timedelta(float(text))).isoformat()
    found = sorted(next(dates.dates_in(text, conventions.order), ()))
    if len(found) == 1:
        return found[0].isoformat()
    what = f"could be {found[0]} or {found[1]}: its column does not show which" if found else ""
    raise BadInput(f"{text!r} {what or 'is not a date'}.", "Write dates like 2025-03-31.")


def _items(text: str, item: Schema, conventions: Conventions, given: Any) -> list[str]:
    separator = "\n" if "\n" in text or "properties" in item else conventions.separator
    if separator is None or any(same(text, it) for it in given or () if isinstance(it, str)):
        return [text]
    if separator == "," and item.get("type") in ("number", "integer"):
        separator = ", "
    return [re.sub(r"^\s*[-•*] ", "", part) for part in text.split(separator)]


def _pairs(text: str, spec: Schema) -> dict[str, str]:
    """A record as `results.csv` writes it: `what: nails; count: 3`."""
    names = "|".join(map(re.escape, spec["properties"]))
    first, *rest = re.split(rf"(?:^|; ?)({names}): ?", text, flags=re.IGNORECASE)
    if first:
        example = "; ".join(f"{name}: ..." for name in list(spec["properties"])[:2])
        fix = f"Write it like `{example}`, or give each part a column."
        raise BadInput(f"{text!r:.60} does not name its parts.", fix)
    return dict(zip(rest[::2], rest[1::2], strict=True))


def _record(cell: Any, spec: Schema, conventions: Conventions) -> dict[str, Any] | None:
    known = {column_key(name): name for name in spec["properties"]}
    if not isinstance(cell, dict) or not all(column_key(name) in known for name in cell):
        raise BadInput(f"{cell!r:.60} is not a record.", f"Its parts: {', '.join(known.values())}.")
    named = {known[column_key(name)]: part for name, part in cell.items()}
    parts = {k: read_cell(part, spec["properties"][k], conventions) for k, part in named.items()}
    return parts if any(part is not None for part in parts.values()) else None

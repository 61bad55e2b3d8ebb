"""Numbers in a table's cells, however their writer marks decimals and thousands."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from hubbub.errors import BadInput

DecimalMark = Literal[".", ","]


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    # The last group has three digits. In India the others have two.
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{group} '’]\d{{3}})+|(?:[{group}]\d\d)+[{group}]\d{{3}})"
    whole = rf"(?P<whole>{grouped}|\d+|(?=[{decimal}]\d))"
    return re.compile(rf"(?P<sign>[-+]?){whole}(?:[{decimal}](?P<part>\d+))?(?P<e>[eE][-+]?\d+)?")


_PATTERNS: dict[DecimalMark, re.Pattern[str]] = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def decimal_mark(column: Iterable[str]) -> DecimalMark | None:
    """The mark that a column's own cells show, or None if they show neither or both."""
    shown = {next(iter(found)) for cell in column if len(found := _readings(cell)) == 1}
    return shown.pop() if len(shown) == 1 else None


def read_number(cell: str, decimal: DecimalMark | None = None) -> str | None:
    """The number as Python writes it, or None if the cell is not one.

    `decimal` settles a cell such as 1.200, which without it is `BadInput`.
    """
    readings = _readings(cell)
    if len(values := set(readings.values())) < 2:
        return values.pop() if values else None
    if decimal is None:
        raise BadInput(
            f"{cell} could be {' or '.join(readings.values())}: its column does not show which.",
            "Write it without a thousands mark, or with more or fewer than three decimals.",
            "ambiguous_number",
        )
    return readings[decimal]


def _readings(cell: str) -> dict[DecimalMark, str]:
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    readings = {}
    for mark, pattern in _PATTERNS.items():
        if found := pattern.fullmatch(text):
            whole = re.sub(r"\D", "", found["whole"]) or "0"
            part = f".{found['part']}" if found["part"] else ""
            readings[mark] = f"{found['sign']}{whole}{part}{found['e'] or ''}"
    return readings

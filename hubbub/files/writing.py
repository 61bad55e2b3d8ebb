"""CSV, written so that spreadsheets open it safely."""

import csv
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hubbub.files.text import NUMBER, PathName

_EXCEL_CELL = 32_767
_CONTROLS = re.compile("[\x01-\x08\x0e-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[-=+@＝＋－＠]")


def write_csv(path: PathName, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Stream rows into a CSV file that Excel opens properly, replacing `path` only when done.

    A missing value or None is an empty cell, and a nested value is JSON. Text that a spreadsheet
    would run as a formula gets a leading apostrophe; a negative number stays as it is. A cell past
    Excel's 32,767 characters, which would spill into other rows, is cut and says so. Control
    characters, which a terminal would obey, are spelled out.
    """
    target = Path(path)
    scratch = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        with scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(map(_cell, columns))
            writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False, default=str)
    text = str(value).replace("\0", "")
    if not text.isprintable():
        text = _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
    if _FORMULA.match(text) and not (text[0] == "-" and NUMBER.fullmatch(text)):
        text = f"'{text}"
    if len(text) > _EXCEL_CELL // 2 and len(units := text.encode("utf-16-le", "replace")) > (
        2 * _EXCEL_CELL
    ):
        kept = units[: 2 * (_EXCEL_CELL - 60)].decode("utf-16-le", "ignore")
        text = f"{kept} [cut: {len(text) - len(kept):,} more characters]"
    return text

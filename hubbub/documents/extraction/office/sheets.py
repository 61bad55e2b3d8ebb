"""The cells of XLSX, XLS and ODS workbooks, as each shows them. Dates are ISO."""

import io
import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from html import unescape
from typing import NamedTuple

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction.document import Document, Unreadable, too_large
from hubbub.documents.extraction.formats.plain import row
from hubbub.documents.extraction.office import number_formats
from hubbub.documents.extraction.office.markup import Element, attribute, find, text_of
from hubbub.documents.extraction.office.ooxml import figures
from hubbub.documents.extraction.office.opendocument import Text
from hubbub.documents.extraction.office.package import Package

_STYLED_CELL = re.compile(
    rb'<(?:\w+:)?c(?=[^>]*\ss="(\d+)")[^>]*\sr="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>'
)
_ERROR_CELL = re.compile(
    rb'<(?:\w+:)?c(?=[^>]*\st="e")[^>]*\sr="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>'
    rb"(?:<(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>)?)?<(?:\w+:)?v>([^<]+)"
)
# Libraries write a formula, and leave it to Excel to work out.
_NO_VALUE = re.compile(
    rb"<(?:\w+:)?c\s([^<>]*)><(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>)?"
    rb"(?:<(?:\w+:)?v ?(?:/>|></(?:\w+:)?v>))?</(?:\w+:)?c>"
)


class Sheet(NamedTuple):
    """`notes` are its comments, drawings and margins. `uncomputed` formulas have no value."""

    name: str
    rows: list[list[str]]
    notes: list[str] = []
    uncomputed: int = 0


def as_document(sheets: Iterable[Sheet]) -> Document:
    pages, uncomputed, room = [], 0, limits.MAX_CHARACTERS
    for sheet in sheets:
        left = min(
            (next(x for x, c in enumerate(it) if c) for it in sheet.rows if any(it)), default=0
        )
        lines = [*filter(None, (row(cells[left:]) for cells in sheet.rows)), *sheet.notes]
        pages.append("\n".join([sheet.name, *lines]) if lines else "")
        uncomputed += sheet.uncomputed
        if (room := room - len(pages[-1])) < 0:
            raise too_large("The text", limits.MAX_CHARACTERS, "characters")
    reason = f"Formulas with no saved value are left empty: {uncomputed:,}. Save it from Excel."
    return Document(reason=reason if uncomputed else None, pages=pages)


def xlsx(package: Package, *, exact: bool = False) -> Iterator[Sheet]:
    """With `exact`, numbers keep the digits that their formats round away."""
    from python_calamine import CalamineWorkbook

    listed = package.in_order("sheet")
    # Calamine unpacks parts by itself, and lays each sheet out in full.
    for part in package.related(package.main, "sharedStrings"):
        package.unpack(part)
    styles = [package.xml(part) for part in package.related(package.main, "styles")]
    codes = _format_codes(styles[0]) if styles else {}
    contents = {part: package.unpack(part) for _, part in listed}
    for data in contents.values():
        _refuse_sprawl(data)
    book = CalamineWorkbook.from_filelike(io.BytesIO(package.data))
    for sheet, part in listed:
        name, data = sheet.get("name", ""), contents[part]
        grid = None if "chartsheets" in part else book.get_sheet_by_name(name)
        top, left = (grid and grid.start) or (0, 0)
        values = grid.to_python() if grid else []
        for cell in _STYLED_CELL.finditer(data) if codes else ():
            y, x, code = int(cell[3]) - 1 - top, _column(cell[2]) - left, codes.get(int(cell[1]))
            value = values[y][x] if 0 <= y < len(values) and 0 <= x < len(values[y]) else None
            if code and isinstance(value, int | float) and not isinstance(value, bool):
                values[y][x] = number_formats.shown(value, code, exact=exact)
        for cell in _ERROR_CELL.finditer(data) if b't="e"' in data else ():
            y, x = int(cell[2]) - 1 - top, _column(cell[1]) - left
            if 0 <= y < len(values) and 0 <= x < len(values[y]):
                values[y][x] = unescape(cell[3].decode())
        rows, notes = [list(map(_cell, cells)) for cells in values], list[str]()
        for extra in package.related(part, "comments", "drawing"):
            root = package.xml(extra)
            comments = [f"{c.get('ref')}: {text_of(c)}" for c in find(root, "comment")]
            notes += filter(str.strip, comments or [text_of(root), *figures(package, extra)])
        uncomputed = sum(b't="str"' not in cell[1] for cell in _NO_VALUE.finditer(data))
        yield Sheet(name, rows, notes + _margins(data) if notes or rows else [], uncomputed)


def xls(data: bytes, *, exact: bool = False) -> Iterator[Sheet]:
    import xlrd

    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())
    except xlrd.XLRDError as error:
        if str(error) == "Workbook is encrypted":
            raise Unreadable("password", limits.NEEDS_PASSWORD) from None
        raise

    def shown(cell: xlrd.sheet.Cell) -> str:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code[cell.value])
        if cell.ctype not in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            return _cell(bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value)
        key = book.xf_list[cell.xf_index].format_key
        code = getattr(book.format_map.get(key), "format_str", None) or ""
        if cell.ctype == xlrd.XL_CELL_NUMBER or not 0 <= cell.value < 2_900_000:
            return number_formats.shown(cell.value, code, exact=exact)
        if cell.value < 1 or "[h" in code.lower():
            return _cell(timedelta(cell.value))
        return _cell(xlrd.xldate_as_datetime(cell.value, book.datemode))

    for sheet in book.sheets():
        notes = [f"{xlrd.cellname(*place)}: {it.text}" for place, it in sheet.cell_note_map.items()]
        yield Sheet(sheet.name, [list(map(shown, cells)) for cells in sheet.get_rows()], notes)


def ods(package: Package, *, exact: bool = False) -> Iterator[Sheet]:
    """OpenDocument stores what each cell shows, beside its value."""
    reader = Text(package, [content := package.xml("content.xml")])
    for table in content.iterfind("{*}body/{*}spreadsheet/{*}table"):
        rows, size = list[list[str]](), 0
        for line in find(table, "table-row"):
            cells, blanks = list[str](), 0
            for cell in line:
                times = int(attribute(cell, "number-columns-repeated") or 1)
                if text := _ods_cell(cell, reader, exact):
                    _refuse_span(len(cells) + blanks + times)
                    cells, blanks = [*cells, *[""] * blanks, *[text] * times], 0
                else:
                    blanks += times
            times = int(attribute(line, "number-rows-repeated") or 1) if cells else 1
            _refuse_span(size := size + times * len(cells))
            rows += [cells] * times
        notes = [reader.of(note).strip() for note in find(table, "annotation")]
        yield Sheet(attribute(table, "name") or "", rows if size else [], notes)


def _ods_cell(cell: Element, reader: Text, exact: bool) -> str:
    if day := attribute(cell, "date-value"):
        return day.removesuffix("T00:00:00").replace("T", " ")
    text = "".join(map(reader.of, cell.iterfind("{*}p"))).removesuffix("\n")
    value = attribute(cell, "value")
    if value and exact and attribute(cell, "value-type") != "percentage":
        figures_shown = re.sub(r"\D", "", text).strip("0")
        return text if figures_shown == re.sub(r"\D", "", value).strip("0") else value
    return text or value or ""


def _refuse_span(cells: int) -> None:
    if cells > limits.MAX_SHEET_CELLS:
        reason = f"A sheet's filled cells span more than {limits.MAX_SHEET_CELLS:,} cells."
        raise Unreadable(
            "too_large", f"{reason} Delete stray cells far from the data, or split it."
        )


def _refuse_sprawl(sheet: bytes) -> None:
    columns, first, last = set(), 2**63, 0
    for cell in re.finditer(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>', sheet):
        columns.add(cell[1])
        first, last = min(first, number := int(cell[2])), max(last, number)
    if places := list(map(_column, columns)):
        _refuse_span((max(places) - min(places) + 1) * (last - first + 1))


def _column(letters: bytes) -> int:
    return sum((c - 64) * 26**i for i, c in enumerate(reversed(letters))) - 1


def _format_codes(styles: Element) -> dict[int, str]:
    """The number format of each cell style that has one."""
    codes = {str(number): code for number, code in number_formats.BUILT_IN.items()}
    for own in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[own.get("numFmtId", "")] = own.get("formatCode", "")
    used = (codes.get(style.get("numFmtId", "")) for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {number: code for number, code in enumerate(used) if code}


def _margins(sheet: bytes) -> list[str]:
    """A sheet's printed header and footer, without the codes for place, font and page number."""
    found = re.findall(rb"<(?:\w+:)?(?:odd|even|first)(?:Header|Footer)\b[^>]*>([^<]+)", sheet)
    texts = (unescape(text.decode(errors="replace")) for text in found)
    codes = re.compile(r'&(?:(&)|"[^"]*"|K[\dA-F+-]{6}|\d+|[A-Z])')
    return list(dict.fromkeys(" ".join(codes.sub(lambda m: m[1] or " ", t).split()) for t in texts))


def _cell(value: object) -> str:
    if isinstance(value, timedelta):  # 36:00:00, as Excel shows it, and not "1 day, 12:00:00"
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return date.isoformat(value)
    return number_formats.general(value) if isinstance(value, float) else str(value)

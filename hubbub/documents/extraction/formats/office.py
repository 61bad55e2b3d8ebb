"""DOCX, PPTX and XLSX: zipped XML parts that point at each other.

Elements are known by their local names, so that Strict and Transitional files read alike.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from html import unescape
from urllib.parse import unquote

from lxml import etree

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction.document import Document, Unreadable, too_large
from hubbub.documents.extraction.formats import word
from hubbub.documents.extraction.formats.markup import Element, attribute, find, local, text_of
from hubbub.documents.extraction.formats.plain import SUPPORTED, declared_encoding, row
from hubbub.files import decode

_FORMATS = {"document": "docx", "presentation": "pptx", "workbook": "xlsx"}
_STYLED_CELL = re.compile(
    rb'<(?:\w+:)?c(?=[^>]*\ss="(\d+)")[^>]*\sr="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>'
)
# Libraries write a formula, and leave it to Excel to work out.
_NO_VALUE = re.compile(
    rb"<(?:\w+:)?c\s([^<>]*)><(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>)?"
    rb"(?:<(?:\w+:)?v ?(?:/>|></(?:\w+:)?v>))?</(?:\w+:)?c>"
)
_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)


class Package:
    """An Office file, which refuses to unpack more than the limit."""

    def __init__(self, data: bytes) -> None:
        self.data, self.zip = data, zipfile.ZipFile(io.BytesIO(data))
        self.parts = {i.filename.replace("\\", "/").lower(): i for i in self.zip.infolist()}
        self.allowance = limits.MAX_EXPANDED_BYTES
        self.main = next(self.related("", "officeDocument"), "")
        if self.main.endswith(".xml"):
            if any(info.flag_bits & 1 for info in self.parts.values()):
                raise Unreadable("password", "The file needs a password. Save a copy without one.")
            self.root = self.xml(self.main)
            if kind := _FORMATS.get(local(self.root)):
                self.format = kind
                return
        if not self.main and any(name.startswith(("word/", "ppt/", "xl/")) for name in self.parts):
            raise Unreadable("error", "The file lacks its main part. Save it again.")
        what = "an archive of another kind"
        if {"mimetype", "content.xml"} <= self.parts.keys():
            what = "in an OpenDocument format (such as .odt, .ods or .odp)"
        raise Unreadable("unsupported", f"The file is {what}. {SUPPORTED}")

    def unpack(self, part: str) -> bytes:
        info = self.parts[part]
        self.allowance -= info.file_size
        if self.allowance < 0:
            raise too_large("Unpacked, the file", limits.MAX_EXPANDED_BYTES, "bytes")
        with self.zip.open(info) as file:
            return file.read(info.file_size + 1)  # read() would unpack all, whatever is claimed

    def xml(self, part: str) -> Element:
        data = self.unpack(part)
        if b"<!ENTITY" in data:
            raise Unreadable("error", "The file defines XML entities, as no Office program does.")
        try:
            return etree.fromstring(data, _PARSER)
        except etree.XMLSyntaxError as error:
            if getattr(error, "code", None) == 2:  # libxml2's XML_ERR_NO_MEMORY
                raise MemoryError from None
            raise

    def links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and name of each part that `part` points at, by the link's id."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = {}
        for link in self.xml(listing) if listing in self.parts else ():
            target = posixpath.join("/", folder, link.get("Target", "").replace("\\", "/"))
            target = posixpath.normpath(target).lstrip("/").lower()
            target = target if target in self.parts else unquote(target)
            if link.get("TargetMode") != "External" and target in self.parts:
                links[link.get("Id", "")] = link.get("Type", "").rpartition("/")[2], target
        return links

    def related(self, part: str, *kinds: str) -> Iterator[str]:
        links = sorted(set(self.links(part).values()), key=lambda link: (len(link[1]), link[1]))
        return (target for wanted in kinds for kind, target in links if kind == wanted)

    def in_order(self, tag: str) -> list[tuple[Element, str]]:
        """The slides or sheets that the main part lists, each with its part."""
        links, listed = self.links(self.main), list(find(self.root, tag))
        if len(listed) > limits.MAX_PAGES:
            raise too_large("The document", limits.MAX_PAGES, "pages")
        ids = [next((v for k, v in e.items() if str(k).endswith("}id")), None) for e in listed]
        return [(e, links[str(id)][1]) for e, id in zip(listed, ids, strict=True) if id]


def read(package: Package) -> Document:
    reason = None
    if package.format == "docx":
        text, reason = _word(package)
        pages = text.rstrip().split("\f")
    elif package.format == "pptx":
        pages = [_slide(package, part) for _, part in package.in_order("sldId")]
    else:
        pages, reason = _sheets(package)
    if reason is None and not "".join(pages).strip() and any("/media/" in p for p in package.parts):
        reason = "It holds pictures but no text. Save it as PDF and pass --ocr."
    claims = {
        local(element): element.text
        for part in package.related("", "core-properties")
        for element in package.xml(part)
    }
    title, author = claims.get("title"), claims.get("creator")
    return Document(reason=reason, pages=pages, title=title, author=author)


def _word(package: Package) -> tuple[str, str | None]:
    def parts(*kinds: str) -> list[str]:
        # Sections repeat one header for first, odd and even pages.
        found = (text_of(package.xml(part)) for part in package.related(package.main, *kinds))
        return list(dict.fromkeys(text.strip() for text in found))

    word.mark_pages(package.root)
    for part in package.related(package.main, "numbering"):
        styles = next(map(package.xml, package.related(package.main, "styles")), None)
        word.number_lists(package.root, package.xml(part), styles)
    body, reason = [text_of(package.root)], None
    for part in package.related(package.main, "aFChunk"):
        # Report generators embed their content, and leave it to Word to convert.
        data = package.unpack(part)
        if part.endswith((".htm", ".html", ".xhtml")):
            from hubbub.documents.extraction.formats import html

            body.append(html.read(decode(data, declared=declared_encoding(data))).text)
        elif part.endswith(".txt"):
            body.append(decode(data))
        else:
            reason = "An embedded document was not read. Open the file in Word and save it."
    notes = parts("footnotes", "endnotes", "comments", "footer")
    return "\n\n".join([*parts("header"), *body, *_figures(package, package.main), *notes]), reason


def _slide(package: Package, part: str) -> str:
    texts = [text_of(package.xml(part)), *_figures(package, part)]
    for notes in package.related(part, "notesSlide"):
        for shape in find(package.xml(notes), "sp"):
            if all(attribute(holder, "type") in ("body", None) for holder in find(shape, "ph")):
                texts.append(text_of(shape))
    return "\n\n".join(text.strip() for text in texts)


def _figures(package: Package, owner: str) -> Iterator[str]:
    """The words of SmartArt, and the titles and numbers behind charts."""
    for part in package.related(owner, "diagramData", "chart"):
        figure = package.xml(part)
        lines = [text_of(paragraph).strip() for paragraph in find(figure, "p")]
        for series in find(figure, "ser"):
            name, labels, values = (
                [point for side in series if local(side) in tags for point in _points(side)]
                for tags in (("tx",), ("cat", "xVal"), ("val", "yVal"))
            )
            lines += [row(["", *labels]), row([" ".join(name), *values])]
        yield "\n".join(dict.fromkeys(filter(None, lines)))


def _points(side: Element) -> list[str]:
    """A series' labels or values. An empty point is not stored, but keeps its place here."""
    points: list[str] = []
    for value in find(side, "v"):
        place = min(int(attribute(value.getparent(), "idx") or 0), len(points) + 1000)
        points += [""] * (place - len(points)) + [value.text or ""]
    return points


def _sheets(package: Package) -> tuple[list[str], str | None]:
    from python_calamine import CalamineWorkbook

    sheets = package.in_order("sheet")
    # Calamine unpacks parts by itself, and lays each sheet out in full.
    for part in package.related(package.main, "sharedStrings"):
        package.unpack(part)
    styles = [package.xml(part) for part in package.related(package.main, "styles")]
    percent_styles = _percent_styles(styles[0]) if styles else set()
    margins, percents, uncomputed = {}, {}, 0
    for _, part in sheets:
        _refuse_sprawl(data := package.unpack(part))
        margins[part], percents[part] = _margins(data), _cells_styled(data, percent_styles)
        uncomputed += sum(b't="str"' not in cell[1] for cell in _NO_VALUE.finditer(data))
    book = CalamineWorkbook.from_filelike(io.BytesIO(package.data))
    pages, room = [], limits.MAX_CHARACTERS
    for sheet, part in sheets:
        name, lines = sheet.get("name", ""), []
        grid = None if "chartsheets" in part else book.get_sheet_by_name(name)
        top, left = (grid and grid.start) or (0, 0)
        for number, cells in enumerate(grid.to_python() if grid else (), top):
            for x in (column - left for column in percents[part].get(number, ())):
                if 0 <= x < len(cells) and type(share := cells[x]) in (int, float):
                    cells[x] = f"{Decimal(_cell(share)).scaleb(2):f}%"
            if line := row(map(_cell, cells)):
                lines.append(line)
                if (room := room - len(line)) < 0:
                    raise too_large("The text", limits.MAX_CHARACTERS, "characters")
        for extra in package.related(part, "comments", "drawing"):
            root = package.xml(extra)
            notes = [f"{c.get('ref')}: {text_of(c)}" for c in find(root, "comment")]
            lines += filter(str.strip, notes or [text_of(root), *_figures(package, extra)])
        pages.append("\n".join([name, *lines, *margins[part]]) if lines else "")
    reason = f"Formulas with no saved value are left empty: {uncomputed:,}. Save it from Excel."
    return pages, reason if uncomputed else None


def _refuse_sprawl(sheet: bytes) -> None:
    columns, first, last = set(), 2**63, 0
    for cell in re.finditer(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>', sheet):
        columns.add(cell[1])
        first, last = min(first, number := int(cell[2])), max(last, number)
    places = list(map(_column, columns))
    if places and (max(places) - min(places) + 1) * (last - first + 1) > limits.MAX_SHEET_CELLS:
        reason = f"A sheet's filled cells span more than {limits.MAX_SHEET_CELLS:,} cells."
        raise Unreadable(
            "too_large", f"{reason} Delete stray cells far from the data, or split it."
        )


def _column(letters: bytes) -> int:
    return sum((c - 64) * 26**i for i, c in enumerate(reversed(letters))) - 1


def _percent_styles(styles: Element) -> set[int]:
    """The numbers of the cell styles that show 0.25 as 25%."""
    codes: dict[str | None, str] = {"9": "0%", "10": "0.00%"}
    for own in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[own.get("numFmtId")] = re.sub(
            r'"[^"]*"|[\\_*].|\[[^]]*]', "", own.get("formatCode", "")
        )
    listed = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return {number for number, style in listed if "%" in codes.get(style.get("numFmtId"), "")}


def _cells_styled(sheet: bytes, styles: set[int]) -> dict[int, list[int]]:
    """For each row, from 0, the columns whose cells have one of the styles."""
    found: dict[int, list[int]] = {}
    for cell in _STYLED_CELL.finditer(sheet) if styles else ():
        if int(cell[1]) in styles:
            found.setdefault(int(cell[3]) - 1, []).append(_column(cell[2]))
    return found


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
    return f"{value:.15g}" if isinstance(value, float) else str(value)  # as many digits as Excel

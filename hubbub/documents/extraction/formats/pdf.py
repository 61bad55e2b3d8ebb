"""A PDF's pages by pdfium, with its form values, and which pages are only pictures."""

import ctypes
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache, partial
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from hubbub.documents.extraction import document as limits
from hubbub.documents.extraction.document import Document, How, Unreadable, too_large
from hubbub.documents.extraction.formats.scans import MAX_PIXELS, Scans, letters, ranges
from hubbub.documents.extraction.layout.garbled import is_unreadable, looks_garbled
from hubbub.documents.extraction.layout.page import PageLayout
from hubbub.documents.extraction.layout.pdf_words import words_on

_ARABIC_WORD = re.compile("[\u0621-\u064a\u0671-\u06d3]+")
_EAST_ASIAN = re.compile("[\u3000-\u30ff\u4e00-\u9fff]")
_DOTS_PER_POINT = 300 / 72
_STAMP_CHARACTERS = 200  # a scan may carry this much real text: a page number, a court's stamp


def read(data: bytes, how: How) -> Document:
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("password", limits.NEEDS_PASSWORD) from None
        raise

    @cache
    def second_reader() -> Any:
        import pypdf

        return pypdf.PdfReader(io.BytesIO(data))

    pages, damaged, layout, scans = list[str](), list[int](), PageLayout(), Scans(how)
    room = limits.MAX_CHARACTERS
    with closing(pdf):
        if len(pdf) > limits.MAX_PAGES:
            raise too_large("The document", limits.MAX_PAGES, "pages")
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise Unreadable("unsupported", "The file is a dynamic XFA form. Print it to PDF.")
        pdf.init_forms()
        for number in range(1, len(pdf) + 1):
            if not number % limits.STRETCH:
                how.more_time()
            try:
                with closing(pdf[number - 1]) as page:
                    found = words_on(page)
                    text = layout.text(found.words, tables=not found.vertical)
                    text = _corrected(text, page, number, second_reader)
                    doubted = looks_garbled(text)
                    if is_unreadable(text) or (doubted and found.unmapped > 0.5):
                        text = scans.read(number, partial(_drawn, page), "")
                    elif doubted or _is_picture(page, text):
                        text = scans.read(number, partial(_drawn, page), text, doubted=doubted)
                    text = "\n".join([text, *dict.fromkeys(_annotations(pdf, page))])
            except pdfium.PdfiumError:
                text = ""
                damaged.append(number)
            pages.append(text)
            if (room := room - len(text)) < 0:
                raise too_large("The text", limits.MAX_CHARACTERS, "characters")
        title, author = (_claim(pdf, key) for key in ("Title", "Author"))
        attached = pdf.count_attachments()  # A portfolio's one page says only to open it elsewhere.
    if damaged and not "".join(pages).strip():
        raise Unreadable("error", "The file's pages are damaged. Save it again.")
    said = [f"Damaged pages were not read: {ranges(damaged)}."] if damaged else []
    if attached and b"/EmbeddedFile" not in data:  # Others are documents of their own.
        said.append(f"Attached files were not read: {attached:,}.")
    pages, reason = _join_hyphenated(pages), " ".join(said) or None
    return scans.into(Document("ok", reason, "pdf", pages, title, author, damaged))


def attachments(data: bytes) -> Iterator[tuple[str, bytes]]:
    with suppress(pdfium.PdfiumError), closing(pdfium.PdfDocument(data)) as pdf:
        for attached in map(pdf.get_attachment, range(pdf.count_attachments())):
            yield attached.get_name(), bytes(attached.get_data())


def _drawn(page: Any) -> Any:
    width, height = page.get_size()
    scale = min(_DOTS_PER_POINT, math.sqrt(MAX_PIXELS / max(1, width * height)))
    return page.render(scale=scale).to_pil()


def _is_picture(page: Any, text: str) -> bool:
    """Whether the page shows something that its text does not hold."""
    if len(text) > 2 * _STAMP_CHARACTERS or (count := letters(text)) > _STAMP_CHARACTERS:
        return False
    area, shapes = 0.0, 0
    for thing in page.get_objects():
        if thing.type == raw.FPDF_PAGEOBJ_TEXT:
            if raw.FPDFTextObj_GetTextRenderMode(thing) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
                return not count  # a scan that has been through OCR already
        elif thing.type == raw.FPDF_PAGEOBJ_IMAGE:
            matrix, holder = thing.get_matrix(), thing
            while holder := holder.container:
                matrix = matrix.multiply(holder.get_matrix())
            area += abs(matrix.a * matrix.d - matrix.b * matrix.c)
        elif thing.type == raw.FPDF_PAGEOBJ_PATH:
            shapes += raw.FPDFPath_CountSegments(thing)  # many: letters drawn as outlines
    width, height = page.get_size()
    return bool(area > width * height / 2) if count else area > 0 or shapes > 100


def _corrected(text: str, page: Any, number: int, second_reader: Callable[[], Any]) -> str:
    """Ask pypdf where pdfium is known to go wrong: Arabic ligatures, and vertical writing."""
    arabic = set(_ARABIC_WORD.findall(text))
    lost = not text.strip() and any(page.get_objects([raw.FPDF_PAGEOBJ_TEXT]))
    if not (arabic or lost or _EAST_ASIAN.search(text)):
        return text
    try:
        other_page = second_reader().pages[number - 1]
        if not arabic and len(text) > _STAMP_CHARACTERS:
            fonts = other_page["/Resources"]["/Font"].values()
            if not any(str(font.get_object().get("/Encoding")).endswith("V") for font in fonts):
                return text
        other: str = other_page.extract_text()
    except Exception:
        return text  # pdfium's reading stands
    if letters(other) > 1.2 * letters(text):
        return other
    words = _ARABIC_WORD.findall(unicodedata.normalize("NFKC", other))
    known, spellings = set(words), {"".join(sorted(w)): w for w in words if w not in arabic}

    def respell(found: re.Match[str]) -> str:
        better = spellings.get("".join(sorted(word := found[0])), word)
        return word if word in known or (len(word) > 2 and better == word[::-1]) else better

    return _ARABIC_WORD.sub(respell, text)


def _annotations(pdf: Any, page: Any) -> Iterator[str]:
    """Filled form fields as `name: value`, text boxes, and notes, on highlights too."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, index)
        kind, form = raw.FPDFAnnot_GetSubtype(note), pdf.formenv
        if kind not in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            yield _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
        elif kind == raw.FPDF_ANNOT_WIDGET:
            if form:
                name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, note)
                name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, note)
                value = _string(raw.FPDFAnnot_GetFormFieldValue, form, note)
            else:  # merging files often drops the form and keeps its fields
                name, value = (_string(raw.FPDFAnnot_GetStringValue, note, k) for k in (b"T", b"V"))
            is_button = bool(raw.FPDFAnnot_HasKey(note, b"AS"))
            if value.strip() and not (is_button and value == "Off"):
                yield f"{name.rstrip(': ')}: {value}" if name else value
        raw.FPDFPage_CloseAnnot(note)


def _string(getter: Any, *arguments: Any) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")


def _claim(pdf: Any, key: str) -> str:
    return _string(raw.FPDF_GetMetaText, pdf, key.encode())


def _join_hyphenated(pages: list[str]) -> list[str]:
    """pdfium marks all line-end hyphens alike. Keep those that the document shows to be real."""
    if not any("\ufffe" in page for page in pages):
        return pages
    compounds = {word for page in pages for word in re.findall(r"\b\w++-\w+", page.lower())}

    def join(found: re.Match[str]) -> str:
        left, right = found[1], found[2]
        real = left[-1].isdigit() or right[0].isdigit() or (right[0].isupper() > left.isupper())
        return f"{left}-{right}" if real or f"{left}-{right}".lower() in compounds else left + right

    return [re.sub(r"\b(\w++)\ufffe\s*(\w+)", join, page).replace("\ufffe", "-") for page in pages]

"""The text in Office XML, whose paragraphs, runs and tables have the same names in all programs."""

from collections.abc import Iterator

from lxml import etree

from hubbub.documents.extraction.formats.plain import raised, row, struck
from hubbub.documents.extraction.office.equations import linear
from hubbub.documents.extraction.office.symbols import in_font

Element = etree._Element

_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_MARKS["pageBreak"] = "\f"  # put there by `word.mark_pages`
# Deleted and moved-away text, pronunciation guides, and settings (which have tabs of their own).
_SILENT = {"del", "moveFrom", "rt", "rPh", "pPr", "rPr", "sdtPr", "lstStyle", "tblPr", "tcPr"}


def local(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def find(element: Element, name: str) -> Iterator[Element]:
    return element.iter(f"{{*}}{name}")


def attribute(element: Element | None, name: str) -> str | None:
    items = () if element is None else element.items()
    return next((str(value) for key, value in items if str(key).rpartition("}")[2] == name), None)


def text_of(element: Element) -> str:
    """A line for each paragraph or row, as the document reads with its changes accepted."""
    tag = local(element)
    if tag == "t":
        return in_font(element.text or "", _font(element))
    if tag == "sym":
        return in_font(
            chr(int(attribute(element, "char") or "FFFD", 16)), attribute(element, "font")
        )
    if tag in _SILENT or tag in _MARKS:
        return _MARKS.get(tag, "")
    if tag == "AlternateContent":  # one text box, stored for new and for old programs
        return next(filter(str.strip, map(text_of, element)), "")
    if tag == "oMath":
        return linear(element, text_of)
    if tag == "sdt" and (box := element.find("{*}sdtPr/{*}checkbox")) is not None:
        ticked = attribute(box.find("{*}checked"), "val") in ("1", "true", "on")
        return ("☒" if ticked else "☐") + "\n" * (next(find(element, "p"), None) is not None)
    if tag == "sdt" and element.find("{*}sdtPr/{*}showingPlcHdr") is not None:
        return ""  # an unfilled field's "Click here to enter text"
    if tag == "ffData":
        return _form_field(element)
    if tag == "tr":
        return row(_cells(element)) + "\n"
    if tag == "p":
        # A text box is anchored anywhere in a sentence, so it is read after the paragraph.
        runs = [(text_of(child), next(find(child, "txbxContent"), None)) for child in element]
        words = "".join(text for text, box in runs if box is None)
        if "~~~~" in words and any(map(_is_struck, find(element, "r"))):
            words = words.replace("~~~~", "")  # one crossed-out word in several runs
        return words + "\n" + "".join(text for text, box in runs if box is not None)
    text = "".join(map(text_of, element))
    if tag == "r" and _is_struck(element):
        return struck(text)
    if tag == "r" and text[-1:].isdigit() and _is_raised(element):
        return raised(text)
    return f"\n{text}" if tag == "txbxContent" else text


def _cells(element: Element) -> Iterator[str]:
    for child in element:
        if local(child) == "tc":
            merged = child.find("{*}tcPr/{*}vMerge")  # Word shows only a merger's first cell
            yield (
                ""
                if merged is not None and attribute(merged, "val") != "restart"
                else text_of(child)
            )
            span = attribute(child.find("{*}tcPr/{*}gridSpan"), "val") or "1"
            yield from [""] * (min(int(span), 64) - 1)
        elif local(child) == "trPr":  # A row may begin some columns in.
            yield from [""] * min(int(attribute(child.find("{*}gridBefore"), "val") or 0), 64)
        elif local(child) not in _SILENT:
            yield from _cells(child)


def _font(text: Element) -> str | None:
    """The font that a text's own run names: Word's way, then PowerPoint's."""
    if (settings := next(text.itersiblings("{*}rPr", preceding=True), None)) is None:
        return None
    return attribute(settings.find("{*}rFonts"), "ascii") or attribute(
        settings.find("{*}latin"), "typeface"
    )


def _is_struck(run: Element) -> bool:
    if (settings := run.find("{*}rPr")) is None:
        return False
    lines = settings.iterchildren("{*}strike", "{*}dstrike")
    return settings.get("strike", "noStrike") != "noStrike" or any(
        attribute(line, "val") not in ("0", "false", "off") for line in lines
    )


def _is_raised(run: Element) -> bool:
    baseline = attribute(run.find("{*}rPr"), "baseline") or "0"
    aligned = attribute(run.find("{*}rPr/{*}vertAlign"), "val")
    return aligned == "superscript" or baseline[0] not in "0-"


def _form_field(field: Element) -> str:
    """An old-style tick box or list, whose value is in its settings and not in any run."""
    for box in find(field, "checkBox"):
        states = [*find(box, "checked"), *find(box, "default")]
        return "☒" if states and attribute(states[0], "val") not in ("0", "false", "off") else "☐"
    entries = [attribute(entry, "val") or "" for entry in find(field, "listEntry")]
    chosen = int(attribute(next(find(field, "result"), None), "val") or 0)
    return "".join(entries[chosen : chosen + 1])

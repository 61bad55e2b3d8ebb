"""What Word works out when it lays a document out: list numbers, and where pages end.

Both are written into the tree, for `text_of` to read.
"""

import re
from collections import defaultdict

from lxml import etree

from hubbub.documents.extraction.office.markup import Element, attribute, find, local
from hubbub.documents.extraction.office.symbols import in_font

_BREAKS = ("t", "br", "lastRenderedPageBreak", "pageBreakBefore", "sectPr")
_APART = {"txbxContent", "del", "moveFrom", "pPrChange", "sectPrChange"}
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def mark_pages(root: Element) -> None:
    """Mark typed breaks, and those that Word noted when it last saved the file."""
    marks, fresh, before = list(root.iter(*(f"{{*}}{tag}" for tag in _BREAKS))), True, ""
    sections = [e for e in marks if local(e) == "sectPr" and _place(e) is not None]
    starts = {a: _value(b, "type") for a, b in zip(sections, sections[1:], strict=False)}
    broken_rows = set()
    for element in marks:
        tag = local(element)
        if tag == "t":
            before = element.text or before
            fresh = fresh and not before.strip()
            continue
        if tag == "br":
            breaks = attribute(element, "type") == "page"
        elif tag == "sectPr":
            breaks = starts.get(element, "continuous") not in ("continuous", "nextColumn")
        else:  # Word also notes the start of a page that a typed break began.
            breaks = not fresh and attribute(element, "val") not in ("0", "false", "off")
        if not breaks or (place := _place(element)) is None or place in broken_rows:
            continue
        mark, fresh = etree.Element("pageBreak"), True
        if local(place) == "tr":  # Each of a row's cells notes the same break.
            broken_rows.add(place)
            place.addprevious(mark)
        elif tag == "pageBreakBefore" or (tag != "sectPr" and _begins(element, place)):
            place.addprevious(mark)
        elif tag == "br" or (tag != "sectPr" and before[-1:].isspace()):  # never inside a word
            element.addprevious(mark)
        else:
            place.addnext(mark)
        before = ""


def _place(element: Element) -> Element | None:
    """The outermost row or paragraph round an element, or None if it is not in the body's flow."""
    above = list(element.iterancestors())
    if _APART.intersection(map(local, above)):
        return None
    return next((e for e in reversed(above) if local(e) in ("tr", "p")), element)


def _begins(element: Element, paragraph: Element) -> bool:
    return next(paragraph.iter("{*}t", element.tag), None) is element


def number_lists(root: Element, numbering: Element, styles: Element | None) -> None:
    """Put `3.2` or `(a)` before each numbered paragraph, since others may refer to it by that."""
    lists, by_style = _Lists(numbering), _numbered_styles(styles)
    for paragraph in list(find(root, "p")):
        if (settings := paragraph.find("{*}pPr")) is None:
            continue
        own = settings.find("{*}numPr")
        which, level = by_style.get(_value(settings, "pStyle"), (None, None))
        which, level = _value(own, "numId") or which, _value(own, "ilvl") or level
        if which is None or any(
            settings.find(f"{{*}}rPr/{{*}}{gone}") is not None for gone in ("del", "moveFrom")
        ):
            continue
        if any(local(above) == "Fallback" for above in paragraph.iterancestors()):
            continue  # a text box's second copy
        label = lists.next_label(which, _integer(level, 0))
        if label and next(find(paragraph, "t"), None) is not None:
            settings.addnext(text := etree.Element("t"))
            text.text = f"{label} "


class _Lists:
    def __init__(self, numbering: Element) -> None:
        self._designs = {attribute(e, "abstractNumId"): e for e in find(numbering, "abstractNum")}
        self._lists = {attribute(e, "numId"): e for e in find(numbering, "num")}
        self._levels: dict[str, dict[int, Element]] = {}
        self._restarts: dict[tuple[str, int], int] = {}
        # Lists of one design go on from each other, unless one says where it starts.
        self._counts: defaultdict[str | None, dict[int, int]] = defaultdict(dict)

    def next_label(self, which: str, depth: int) -> str:
        if which not in self._lists or depth not in (levels := self._levels_of(which)):
            return ""
        counts = self._counts[_value(self._lists[which], "abstractNumId")]
        for above in levels.keys() & range(depth):
            counts.setdefault(above, _integer(_value(levels[above], "start"), 0))
        following = counts.get(depth, _integer(_value(levels[depth], "start"), 0) - 1) + 1
        counts[depth] = self._restarts.pop((which, depth), following)
        for deeper in [level for level in counts if level > depth]:
            del counts[deeper]
        if _value(levels[depth], "numFmt") == "bullet":
            font = attribute(levels[depth].find("{*}rPr/{*}rFonts"), "ascii")
            sign = in_font(_value(levels[depth], "lvlText") or "", font)
            return sign if sign in ("☐", "☑", "☒", "✓", "✗") else ""

        def number_at(found: re.Match[str]) -> str:
            level, legal = int(found[1]) - 1, levels[depth].find("{*}isLgl") is not None
            kind = None if legal else _value(levels.get(level), "numFmt")
            return spelled(counts[level], kind) if level in counts else ""

        return re.sub(
            r"%([1-9])", number_at, (_value(levels[depth], "lvlText") or "")[:100]
        ).strip()

    def _levels_of(self, which: str) -> dict[int, Element]:
        if which not in self._levels:
            own = self._lists[which]
            design = self._designs.get(_value(own, "abstractNumId"))
            found = [*(() if design is None else find(design, "lvl")), *find(own, "lvl")]
            self._levels[which] = {_integer(attribute(e, "ilvl"), 0): e for e in found}
            for change in find(own, "lvlOverride"):
                if start := _value(change, "startOverride"):
                    self._restarts[which, _integer(attribute(change, "ilvl"), 0)] = _integer(
                        start, 1
                    )
        return self._levels[which]


def _numbered_styles(styles: Element | None) -> dict[str | None, tuple[str | None, str | None]]:
    known = {} if styles is None else {attribute(e, "styleId"): e for e in find(styles, "style")}
    found: dict[str | None, tuple[str | None, str | None]] = {}
    for name, style in known.items():
        which = level = None
        for _ in range(10):  # Styles may be based on each other in a ring.
            own = style.find("{*}pPr/{*}numPr")
            which, level = which or _value(own, "numId"), level or _value(own, "ilvl")
            style = known.get(_value(style, "basedOn") or "", style)
        if name and which:
            found[name] = which, level
    return found


def spelled(number: int, kind: str | None) -> str:
    text = "" if kind == "none" else f"{number:02}" if kind == "decimalZero" else str(number)
    if kind in ("lowerLetter", "upperLetter") and 0 < number < 800:
        text = chr(97 + (number - 1) % 26) * (1 + (number - 1) // 26)
    elif kind in ("lowerRoman", "upperRoman") and 0 < number < 4000:
        text = ""
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if kind in ("upperLetter", "upperRoman") else text


def _value(element: Element | None, child: str) -> str | None:
    return None if element is None else attribute(element.find(f"{{*}}{child}"), "val")


def _integer(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"-?[0-9]{1,9}", text) else default

"""The text of an HTML page, with its tables and filled form fields. Nothing is fetched."""

import re
from itertools import count

from selectolax.lexbor import LexborHTMLParser, LexborNode

from hubbub.documents.extraction.document import Document
from hubbub.documents.extraction.formats.plain import raised, row, struck

_SILENT = {"head", "script", "style", "template", "title", "iframe", "datalist", "rt", "rp"}
_SILENT |= {"ix:header"}  # the machine-readable preamble of a company filing
_LINES = {"br", "div", "li", "dt", "dd", "tr", "caption", "figcaption", "summary", "legend", "text"}
_BLOCKS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "ul", "ol", "dl", "pre", "hr", "form"}
_BLOCKS |= {"blockquote", "section", "article", "header", "footer", "nav", "aside", "main"}
_BLOCKS |= {"address", "center", "details", "fieldset", "figure", "textarea"}
_STRUCK = {"s", "strike", "del"}
_GATHERED = {"td", "th", "tr", "sup", *_STRUCK}
_CELL = "\0"  # the parser leaves no such character in a page's text


def read(text: str) -> Document:
    tree = LexborHTMLParser(text)
    title, author = tree.css_first("head title"), tree.css_first("meta[name=author i]")
    return Document(
        pages=[_text(tree.root) if tree.root else ""],
        title=title.text() if title else None,
        author=author.attributes.get("content") if author else None,
    )


def _text(root: LexborNode) -> str:
    # Unclosed tags nest thousands deep in real pages, so this keeps a stack of its own.
    # A string on the stack is the tag that closes there.
    stack: list[LexborNode | str] = [root]
    buffers: list[list[str]] = [[]]
    verbatim, tables, lists = 0, [_Table()], [count(1)]
    while stack:
        node = stack.pop()
        tag = node if isinstance(node, str) else node.tag or ""
        out = buffers[-1]
        if isinstance(node, str):
            verbatim -= tag in ("pre", "textarea")
            if tag == "table":
                tables.pop()
            elif tag == "ol":
                lists.pop()
            elif tag in _GATHERED:
                inner = "".join(buffers.pop())
                out = buffers[-1]
                if tag == "tr":
                    out.append(row(inner.split(_CELL)))
                elif tag in ("td", "th"):
                    out.append(inner + _CELL)
                elif inner:
                    out.append(raised(inner) if tag == "sup" else struck(inner))
            _separate(out, tag)
        elif tag == "-text":
            words = node.text_content or ""
            if not verbatim:
                words = re.sub(r"\s+", " ", words)
                words = words.lstrip() if not out or out[-1][-1:] in " \n\0" else words
            if words:
                out.append(words)
        elif tag in ("input", "select"):
            if value := _value(node):
                _separate(out, "label")
                out.append(f"{value} ")
        elif tag not in _SILENT:
            _separate(out, tag)
            verbatim += tag in ("pre", "textarea")
            if tag == "table":
                tables.append(_Table())
            elif tag in ("tr", "thead", "tbody", "tfoot"):
                tables[-1].begin(tag)
            elif tag in ("td", "th"):
                out.append(_CELL * tables[-1].gap_before(node))
            elif tag == "ol":
                lists.append(count(_number(node, "start")))
            elif tag == "li" and _is_numbered(node):
                if "value" in node.attributes:
                    lists[-1] = count(_number(node, "value"))
                out.append(f"{next(lists[-1])}. ")
            if tag in _GATHERED:
                buffers.append([])
            stack.append(tag)
            stack.extend(reversed(list(node.iter(include_text=True))))
    return "".join(buffers[0]).replace(_CELL, " ")


class _Table:
    """Where each cell stands, so that a merged cell does not move others under a wrong heading."""

    def __init__(self) -> None:
        self._row = self._written = 0
        self._taken_until: dict[int, int] = {}

    def begin(self, tag: str) -> None:
        self._row, self._written = self._row + 1, 0
        if tag != "tr":
            self._taken_until.clear()

    def gap_before(self, cell: LexborNode) -> int:
        """How many empty cells to write before this one."""
        column = self._written
        while self._taken_until.get(column, 0) > self._row:
            column += 1
        for covered in range(column, column + min(_number(cell, "colspan"), 64)):
            self._taken_until[covered] = self._row + _number(cell, "rowspan")
        gap, self._written = column - self._written, column + 1
        return gap


def _number(node: LexborNode, name: str) -> int:
    found = re.match(r"\s*([0-9]{1,9})", node.attributes.get(name) or "")
    return int(found[1]) if found else 1


def _is_numbered(item: LexborNode) -> bool:
    """Whether it is in a list that counts up in figures."""
    if (above := item.parent) is None or above.tag != "ol":
        return False
    return above.attributes.get("type", "1") == "1" and "reversed" not in above.attributes


def _separate(out: list[str], tag: str) -> None:
    if tag in _BLOCKS:
        out.append("\n\n")
    elif tag in _LINES and out and not out[-1].endswith("\n"):
        out.append("\n")
    elif tag in ("button", "label") and out and not out[-1][-1:].isspace():
        out.append(" ")


def _value(node: LexborNode) -> str | None:
    if node.tag == "select":
        return ", ".join(option.text().strip() for option in node.css("option[selected]"))
    kind = (node.attributes.get("type") or "").lower()
    if kind in ("checkbox", "radio"):
        return "☒" if "checked" in node.attributes else "☐"
    return None if kind in ("hidden", "password", "submit") else node.attributes.get("value")

"""The text of an HTML page, with its tables and filled form fields. Nothing is fetched."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from hubbub.documents.document import Document
from hubbub.documents.formats.plain import raised, row

_SILENT = {"head", "script", "style", "template", "title", "iframe", "datalist", "rt", "rp", "del"}
_SILENT |= {"ix:header"}  # the machine-readable preamble of a company filing
_LINES = {"br", "div", "li", "dt", "dd", "tr", "caption", "figcaption", "summary", "legend", "text"}
_BLOCKS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "ul", "ol", "dl", "pre", "hr", "form"}
_BLOCKS |= {"blockquote", "section", "article", "header", "footer", "nav", "aside", "main"}
_BLOCKS |= {"address", "center", "details", "fieldset", "figure", "textarea"}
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
    verbatim = 0
    while stack:
        node = stack.pop()
        tag = node if isinstance(node, str) else node.tag or ""
        out = buffers[-1]
        if isinstance(node, str):
            verbatim -= tag in ("pre", "textarea")
            if tag in ("td", "th", "tr", "sup"):
                inner = "".join(buffers.pop())
                out = buffers[-1]
                if tag == "tr":
                    out.append(row(inner.split(_CELL)))
                else:
                    out.append(raised(inner) if tag == "sup" else inner + _CELL)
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
            if tag in ("td", "th", "tr", "sup"):
                buffers.append([])
            stack.append(tag)
            stack.extend(reversed(list(node.iter(include_text=True))))
    return "".join(buffers[0]).replace(_CELL, " ")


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

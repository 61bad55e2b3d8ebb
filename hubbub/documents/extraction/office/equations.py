"""An Office equation on one line, with its brackets, roots, powers and limits."""

import re
from collections.abc import Callable

from lxml import etree

Element = etree._Element

# How each structure is written, from its parts' names.
_FORMS = {
    "f": "({num})/({den})",
    "sSup": "{e}{^sup}",
    "sSub": "{e}{_sub}",
    "sSubSup": "{e}{_sub}{^sup}",
    "sPre": "{_sub}{^sup}{e}",
    "limLow": "{e}{_lim}",
    "limUpp": "{e}{^lim}",
    "func": "{fName} {e}",
    "bar": "bar({e})",
}
_ROWS = {"m": ("[", "; ", "]"), "mr": ("", ", ", ""), "eqArr": ("", "; ", "")}


def linear(element: Element, text_of: Callable[[Element], str]) -> str:
    """`text_of` reads a run, and gives nothing for settings and deleted text."""
    tag = _name(element)
    if tag in ("r", "del", "moveFrom"):
        return text_of(element)
    children = [(_name(it), linear(it, text_of)) for it in element if not _name(it).endswith("Pr")]
    parts, texts = dict(children), [text for _, text in children]

    def setting(name: str, default: str) -> str:
        found = element.find(f"{{*}}{tag}Pr/{{*}}{name}")
        return default if found is None else str(next(iter(found.values()), ""))

    def filled(found: re.Match[str]) -> str:
        sign, text = found[1], parts.get(found[2], "")
        if not sign or not text:
            return text
        return f"{sign}{text}" if len(text) == 1 or text.isdigit() else f"{sign}({text})"

    form = _FORMS.get(tag)
    if tag == "f" and setting("type", "bar") == "noBar":
        form = "{num} choose {den}"
    elif tag == "rad":
        form = "root({deg}, {e})" if parts.get("deg") else "√({e})"
    elif tag == "nary":
        form = setting("chr", "∫") + "{_sub}{^sup} {e}"
    elif tag == "acc":
        form = "{e}" + setting("chr", "\u0302")
    elif tag == "d":
        return setting("begChr", "(") + setting("sepChr", "|").join(texts) + setting("endChr", ")")
    if form:
        return re.sub(r"\{([_^]?)(\w+)}", filled, form)
    start, between, end = _ROWS.get(tag, ("", "", ""))
    return start + between.join(texts) + end


def _name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]

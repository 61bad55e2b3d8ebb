"""The page's files, as they are served and as one file."""

import base64
import hashlib
import posixpath
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "([\w./-]+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)
_STYLESHEET = re.compile(r'<link rel="stylesheet" href="([\w-]+\.css)">\n')
_SCRIPT = '<script type="module" src="main.js"></script>'
_POLICY = (
    "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'"
)

SERVED_POLICY = (
    f"{_POLICY}; script-src 'self'; style-src 'self'; connect-src 'self'; frame-ancestors 'none'"
)


@cache
def assets() -> dict[str, tuple[str, str]]:
    """The media type and text of each file, by its path. No other file is ever served."""
    return dict(_walk(files("hubbub.viewer") / "static", ""))


def _walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, tuple[str, str]]]:
    for file in folder.iterdir():
        if file.is_dir():
            yield from _walk(file, f"{prefix}{file.name}/")
        elif (suffix := file.name.rpartition(".")[2]) in _TYPES:
            yield prefix + file.name, (_TYPES[suffix], file.read_text(encoding="utf-8"))


def single_file(data: str) -> str:
    """The page with its styles, its scripts and `data`, which is JSON, inside it."""
    page = assets()["index.html"][1]
    style = "".join(assets()[name][1] for name in _STYLESHEET.findall(page))
    script = "const modules = {};\n" + "".join(_bundle("main.js", set()))
    policy = f"{_POLICY}; script-src {_hash(script)}; style-src {_hash(style)}"
    # Without a "<", nothing in the data can end its element or open a comment.
    data = data.replace("<", "\\u003c")
    head = f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
    before, after = _STYLESHEET.sub("", page).split(_SCRIPT)
    before = before.replace("<title>", f"{head}<style>{style}</style>\n<title>")
    return (
        f'{before}<script type="application/json" id="saved">{data}</script>\n'
        f'<script type="module">{script}</script>{after}'
    )


def _bundle(name: str, seen: set[str]) -> list[str]:
    """Each module as a function's body, after those that it imports."""
    if name in seen:
        return []
    seen.add(name)
    source, needed = assets()[name][1], []

    def linked(found: re.Match[str]) -> str:
        other = posixpath.normpath(posixpath.join(posixpath.dirname(name), found[2]))
        needed.extend(_bundle(other, seen))
        return f'const {found[1]} = modules["{other}"];'

    exported = ", ".join(found for _, found in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(linked, source))
    return [*needed, f'modules["{name}"] = (() => {{\n{body}return {{ {exported} }};\n}})();\n']


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

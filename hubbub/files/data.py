"""JSON, TOML and YAML."""

import io
import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.files.text import Fault, PathName, read_text, unfenced

_DATA_BYTES = 10_000_000
_DEPTH = 100
_ALIASED_VALUES = 100_000


def _too_deep() -> Fault:
    return Fault(f"values are nested more than {_DEPTH} deep", "Flatten them.", None)


def read_data(path: PathName, *, encoding: str | None = None) -> Any:
    """Read JSON, TOML or YAML of up to 10 MB, known by its content, as JSON data.

    Keys are always text. In YAML only `true`, `false`, `null` and decimal numbers (`1e3` too) are
    anything else: `no`, `010`, `1:30` and dates stay as typed, for the receiving type to read.
    TOML's dates become ISO text. Repeated keys, NaN, infinity, nesting past 100 levels and aliases
    that repeat more than 100,000 values are refused.
    """
    text = read_text(path, limit_bytes=_DATA_BYTES, encoding=encoding)
    text = "".join(unfenced(io.StringIO(text)))
    # No value is shorter than a character, unless an alias repeats it.
    room = iter(range(len(text) + _ALIASED_VALUES))
    suffix = Path(path).suffix.lower()
    lines = (line.strip() for line in io.StringIO(text))
    first = next((line for line in lines if line and not line.startswith("#")), "")
    try:
        if not first:
            raise Fault("the file holds no data", "Write JSON, TOML or YAML in it.", None)
        if gap := re.search(r"(?m)^ *+(-|[\w ]++[:=])?\xa0", text):
            line = text.count("\n", 0, gap.start()) + 1
            raise Fault("a pasted no-break space hides the layout", "Retype the spaces.", line)
        table = re.fullmatch(r"\[\[?[\w. -]+\]\]?\s*(#.*)?", first) and "=" in text
        if table or re.match(r"""([\w.-]+|"[^"]*"|'[^']*')\s*=""", first):
            return _plain(_toml(text), room)
        if first.startswith(("{", "[", "//", "/*")):
            try:
                return _plain(_json(text), room)
            except Fault:
                # YAML would take most broken JSON, and read it as something else.
                if suffix not in (".yaml", ".yml") or re.search(r"(^|\s)/[/*]", text):
                    raise
        from hubbub.files import yaml_data

        return _plain(yaml_data.load(text), room)
    except RecursionError:
        raise _too_deep().in_file(path) from None
    except Fault as fault:
        raise fault.in_file(path) from None
    except ValueError as error:  # such as an integer of thousands of digits
        raise BadInput(f"{path}: {error}.", "Correct the value, or quote it.") from None


def _plain(value: Any, room: Iterator[int], depth: int = 0) -> Any:
    """Each value takes a place in `room`, and long text takes more."""
    if depth > _DEPTH:
        raise _too_deep()
    if next(islice(room, len(value) // 100 if isinstance(value, str) else 0, None), None) is None:
        raise Fault(f"aliases repeat over {_ALIASED_VALUES:,} values", "Use fewer.", None)
    if isinstance(value, dict):
        return {key: _plain(item, room, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, room, depth + 1) for item in value]
    if isinstance(value, bytes | set | tuple):
        raise Fault("a tagged value is not plain data", "Remove its tag.", None)
    if isinstance(value, float) and not math.isfinite(value):
        raise Fault(f"a number reads as {value}", "Use a finite number, or quote it.", None)
    return value.isoformat() if hasattr(value, "isoformat") else value


def _json(text: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise _repeated_json_key(text)
        return found

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        fix = "JSON takes straight double quotes, and no comments or trailing commas."
        raise Fault(f"not valid JSON ({error.msg})", fix, error.lineno) from None


def _repeated_json_key(text: str) -> Fault:
    """Find the line, which the JSON parser does not tell its hook."""
    scopes: list[set[str]] = []
    for token in re.finditer(r'("(?:[^"\\]|\\.)*")(\s*:)?|[{}]', text):
        if token[0] == "{":
            scopes.append(set())
        elif token[0] == "}":
            scopes.pop()
        elif token[2]:
            if (key := json.loads(token[1])) in scopes[-1]:
                break
            scopes[-1].add(key)
    line = text.count("\n", 0, token.start()) + 1
    return Fault(f"the key {key!r} appears twice", "Keep one of them.", line)


def _toml(text: str) -> Any:
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        what, _, place = str(error).partition(" (at ")
        line = found[0] if (found := re.search(r"\d+", place)) else len(text.splitlines())
        fix = "Give each key once, and put text in straight quotes."
        raise Fault(f"not valid TOML ({what})", fix, line) from None

"""JSON, TOML and YAML."""

import io
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.files.text import NUMBER, Fault, PathName, read_text, unfenced

_DATA_BYTES = 10_000_000
_DEPTH = 100
_ALIASED_VALUES = 100_000


def _too_deep(line: int | None = None) -> Fault:
    return Fault(f"values are nested more than {_DEPTH} deep", "Flatten them.", line)


def _twice(key: str, line: int | None) -> Fault:
    return Fault(f"the key {key!r} appears twice", "Keep one of them.", line)


def read_data(path: PathName) -> Any:
    """Read JSON, TOML or YAML of up to 10 MB, known by its content, as JSON data.

    Keys are always text. In YAML only `true`, `false`, `null` and decimal numbers (`1e3` too) are
    anything else: `no`, `010`, `1:30` and dates stay as typed, for the receiving type to read.
    TOML's dates become ISO text. Repeated keys, NaN, infinity, nesting past 100 levels and aliases
    that repeat more than 100,000 values are refused.
    """
    text = unfenced(read_text(path, limit_bytes=_DATA_BYTES))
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
            return _plain(_toml(text))
        if first.startswith(("{", "[", "//", "/*")):
            try:
                return _plain(_json(text))
            except Fault:
                # YAML would take most broken JSON, and read it as something else.
                if suffix not in (".yaml", ".yml") or re.search(r"(^|\s)/[/*]", text):
                    raise
        return _plain(_yaml(text))
    except RecursionError:
        raise _too_deep().in_file(path) from None
    except Fault as fault:
        raise fault.in_file(path) from None
    except ValueError as error:  # such as an integer of thousands of digits
        raise BadInput(f"{path}: {error}.", "Correct the value, or quote it.") from None


def _plain(value: Any, depth: int = 0) -> Any:
    if depth > _DEPTH:
        raise _too_deep()
    if isinstance(value, dict):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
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
    return _twice(key, text.count("\n", 0, token.start()) + 1)


def _toml(text: str) -> Any:
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        what, _, place = str(error).partition(" (at ")
        line = found[0] if (found := re.search(r"\d+", place)) else len(text.splitlines())
        fix = "Give each key once, and put text in straight quotes."
        raise Fault(f"not valid TOML ({what})", fix, line) from None


def _yaml(text: str) -> Any:
    """Build data from the parser's events, so that depth and aliases are checked as they come."""
    import yaml

    events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    anchors: dict[str, tuple[Any, int]] = {}
    values = aliased = 0

    def until(end: type) -> Iterator[Any]:
        return iter(lambda: None if isinstance(event := next(events), end) else event, None)

    def build(event: Any, depth: int) -> Any:
        nonlocal values, aliased
        line, before = event.start_mark.line + 1, values
        if depth > _DEPTH:
            raise _too_deep(line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise Fault(f"*{event.anchor} names no earlier value", "Put it in quotes.", line)
            value, size = anchors[event.anchor]
            values, aliased = values + size, aliased + size
            if aliased > _ALIASED_VALUES:
                raise Fault(f"aliases repeat over {_ALIASED_VALUES:,} values", "Use fewer.", line)
            return value
        tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
        if tag not in ("", "str", "int", "float", "bool", "null", "seq", "map"):
            raise Fault(f"the tag {event.tag} is not plain data", "Remove or quote it.", line)
        values += 1
        if isinstance(event, yaml.ScalarEvent):
            values += len(event.value) // 100
            value = event.value if event.style or tag == "str" else _scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [build(item, depth + 1) for item in until(yaml.SequenceEndEvent)]
        else:
            value = mapping(depth + 1)
        if event.anchor:
            anchors[event.anchor] = value, values - before
        return value

    def mapping(depth: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key in until(yaml.MappingEndEvent):
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarEvent):
                raise Fault("a key is not plain text", "Put it in quotes.", line)
            if key.value in found:
                raise _twice(key.value, line)
            found[key.value] = build(next(events), depth)
        bases = found.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise Fault("<< merges something that is no mapping", "Remove it.", line)
            found = {**base, **found}
        return found

    try:
        starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
        documents = [(start.start_mark, build(next(events), 0)) for start in starts]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        what = getattr(error, "problem", None) or str(error).splitlines()[0]
        if "nesting" in what:
            raise _too_deep() from None
        fix = "Indent with spaces, and put quotes round text that holds ': ' or ' #'."
        raise Fault(f"not valid YAML ({what})", fix, mark.line + 1 if mark else None) from None
    filled: list[Any] = [document for document in documents if document[1] is not None]
    if len(filled) > 1:
        raise Fault(
            "a second YAML document starts", "Keep one, without '---'.", filled[1][0].line + 1
        )
    return filled[0][1] if filled else None


def _scalar(text: str) -> Any:
    words = {"true": True, "false": False, "null": None, "~": None, "": None}
    if text.lower() in words:
        return words[text.lower()]
    if NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return text

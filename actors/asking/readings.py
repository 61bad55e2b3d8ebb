"""Reads a reply that is not quite in the form asked for, if it has exactly one reading."""

import json
import re
import unicodedata
from collections.abc import Collection
from typing import Any

from hubbub.actors.asking.schemas import WRAPPER, AnswerSchema, Complaint, to_text

# Where an object, or a list of objects, begins. Braces in prose do not look like this.
_OPENING = re.compile(r'\{\s*["}]|\[\s*\{\s*"')
_FENCE = re.compile(r"```[A-Za-z]*+")
_WHOLLY_FENCED = re.compile(r"```[A-Za-z]*+\n(.*)```", re.DOTALL)
_CALL_MARKUP = re.compile(
    r"</?(tool_call|function_call|function_calls|tool_use)>|<function=|<invoke name=|\[TOOL_CALLS\]"
    r"|<\|python_tag\|>|<[|｜]tool[_▁]call|```tool_c(ode|all)|to=functions\."
)
_CALL_AS_JSON = re.compile(r'"(?:name|tool|function|tool_name|action)"\s*:\s*"([^"]{1,200})"')
_ARGUMENTS = re.compile(r'"(arguments|parameters|args|input|action_input)"\s*:')
_CALL_AS_CODE = re.compile(r"[\s`\[]*+(?:python\s)?(?:print\()?(?:\w+\.)?(\w+)\(.*\)[\s`\]]*", re.S)
# These change what a word or a number means: C#, 50%, -1, 1.5.
_MEANINGFUL = re.compile(r"[#%&@]|[-.,:/](?=\d)")


def interpret(form: AnswerSchema, text: str, tools: Collection[str]) -> tuple[Any, bool]:
    """The answer, and whether it had to be interpreted. Raises `Complaint`."""
    if form.schema is None:
        _refuse_written_call(text, tools)
        return form.read(text), False
    whole = fenced[1] if (fenced := _WHOLLY_FENCED.fullmatch(text.strip())) else text
    try:
        return _read(form, whole, _decoder.decode(whole))
    except (json.JSONDecodeError, RecursionError):
        pass
    if tools or _CALL_MARKUP.search(text):
        _refuse_written_call(text, tools)
    if found := _objects_in(text):
        source, data = found
        value, interpreted = _read(form, source, data)
        return value, interpreted or bool(_FENCE.sub("", text.replace(source, "", 1)).strip())
    try:
        return form.read(text), False
    except Complaint:
        if (near := _nearest_choice(form, text)) is None:
            raise
        return form.read(near), True


def unquoted(data: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """With each list or object that came as a string of JSON in its place."""
    fields, plain = schema.get("properties", {}), dict(data)
    for name, value in data.items():
        field = fields.get(name)
        if isinstance(field, dict) and isinstance(value, str) and not _takes_text(field):
            plain[name] = _structure_in(value)
    return plain


def _read(form: AnswerSchema, source: str, data: Any) -> tuple[Any, bool]:
    assert form.schema is not None
    try:
        value = form.read(source)
    except Complaint:
        plain = _structure_in(data) if isinstance(data, str) else data
        plain = unquoted(plain, form.schema) if isinstance(plain, dict) else plain
        if plain != data:
            return _read(form, json.dumps(plain), plain)[0], True
        bare = data[WRAPPER] if isinstance(data, dict) and list(data) == [WRAPPER] else data
        near = _nearest_choice(form, bare if isinstance(bare, str) else to_text(bare))
        if near is None:
            raise
        return form.read(near), True
    return value, form.check_keys(data, value)


def _pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data and data[key] != value:
            raise Complaint(f"It gives {key!r:.80} twice.")
        data[key] = value
    return data


# Numbers are judged later, by the form. Here they only must not raise.
_decoder = json.JSONDecoder(
    object_pairs_hook=_pairs, parse_int=lambda text: int(text) if len(text) < 400 else text
)


def _objects_in(text: str) -> tuple[str, Any] | None:
    """The one JSON object amid prose, as text and as data. None if there is none."""
    found: tuple[str, Any] | None = None
    end = 0
    while opening := _OPENING.search(text, end):
        try:
            data, end = _decoder.raw_decode(text, opening.start())
        except (json.JSONDecodeError, RecursionError):
            # What it holds may be whole, but is only a part of the answer.
            raise Complaint("Its JSON is broken or unfinished.") from None
        if found is not None and found[1] != data:
            raise Complaint("It holds more than one JSON object.")
        found = text[opening.start() : end], data
    if found is not None and _is_part_of_more(*text.split(found[0], 1)):
        raise Complaint("Its JSON is broken or unfinished.")
    return found


def _is_part_of_more(before: str, after: str) -> bool:
    """Whether a bracket that opens before an object is still open when it begins."""
    is_inside = any(before.count(opens) > before.count(closes) for opens, closes in ("{}", "[]"))
    return is_inside or after.lstrip().startswith(("}", "]"))


def _structure_in(text: str) -> Any:
    try:
        data = _decoder.decode(text) if text.lstrip().startswith(("[", "{")) else text
    except (ValueError, RecursionError):
        return text
    return data


def _takes_text(field: dict[str, Any]) -> bool:
    if branches := field.get("anyOf") or field.get("oneOf"):
        return any(map(_takes_text, branches))
    return "$ref" not in field and "string" in field.get("type", "string")


def _nearest_choice(form: AnswerSchema, said: str) -> str | None:
    """The answer for the one choice that differs from `said` only in case or punctuation."""
    field = (form.schema or {}).get("properties", {}).get(WRAPPER, {})
    if len((form.schema or {}).get("properties", ())) != 1 or not (bare := _bare(said)):
        return None
    alike = [
        option
        for option in field.get("enum", ())
        if _bare(option if isinstance(option, str) else to_text(option)) == bare
    ]
    return json.dumps({WRAPPER: alike[0]}) if len(alike) == 1 else None


def _bare(text: str) -> str:
    text = unicodedata.normalize("NFKC", text[:2000]).casefold()
    kept = {found.start() for found in _MEANINGFUL.finditer(text)}
    letters = (
        " " if place not in kept and (unicodedata.category(it)[0] == "P" or it == "`") else it
        for place, it in enumerate(text)
    )
    return " ".join("".join(letters).split())


def _refuse_written_call(text: str, tools: Collection[str]) -> None:
    """A server with no parser for its model's calls sends them as text."""
    if tools:
        as_code = _CALL_AS_CODE.fullmatch(text[:20_000])
        as_json = _ARGUMENTS.search(text) and set(_CALL_AS_JSON.findall(text)) & set(tools)
        if as_json or _CALL_MARKUP.search(text) or (as_code and as_code[1] in tools):
            raise Complaint("It writes a tool call as text, so no tool was run. Call the tool.")
    elif _CALL_MARKUP.match(text.lstrip()):
        raise Complaint("It writes a tool call, and there are no tools.")

"""Reads a reply that is not quite in the form asked for, if it has exactly one reading."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import Any

from hubbub.actors.asking.schemas import WRAPPER, AnswerSchema, Complaint, to_text

# Where an object, or a list of objects, begins. Braces in prose do not look like this.
_OPENING = re.compile(r'\{\s*"|\[\s*\{\s*"')
_FENCE = re.compile(r"```[A-Za-z]*+")
_WHOLLY_FENCED = re.compile(r"```[A-Za-z]*+\n(.*)```", re.DOTALL)
_CALL_MARKUP = re.compile(
    r"</?(tool_call|function_call|function_calls|tool_use)>|<function=|<invoke name=|\[TOOL_CALLS\]"
    r"|<\|python_tag\|>|<[|｜]tool[_▁]call|```tool_c(ode|all)|to=functions\."
)
_NAMED_TOOL = re.compile(
    r'(?:"(?:name|tool|function|tool_name|action)"\s*:\s*"|^Action: *)([\w.-]{1,200})', re.MULTILINE
)
_ARGUMENTS = re.compile(r'"(arguments|parameters|args|input|action_input)"\s*:|Action Input:')
_CALL_AS_CODE = re.compile(r"[\s`\[]*+(?:python\s)?(?:print\()?(?:\w+\.)?(\w+)\(.*\)[\s`\]]*", re.S)
# These change what a word or a number means: C#, 50%, -1, 1.5.
_MEANINGFUL = re.compile(r"[#%&@]|[-.,:/](?=\d)")
_DEEPEST_REFERENCE = 4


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


def as_meant(data: Any, schema: dict[str, Any]) -> Any:
    """The data with two slips undone, at any depth.

    One is a list or an object that came as a string of JSON. The other is a choice that differs
    only in case or punctuation.
    """

    def mend(value: Any, node: Any) -> Any:
        forms = list(_forms_of(node, schema.get("$defs", {})))
        if isinstance(value, str) and not any(map(_takes_any_text, forms)):
            options = [it for form in forms for it in _options_of(form)]
            if value not in options:
                alike = _alike(value, options)
                value = alike[0] if len(alike) == 1 else _structure_in(value)
        # Which member of a union is meant, only validation can tell.
        if isinstance(value, dict) and len(objects := _with("properties", forms)) == 1:
            return {name: mend(it, objects[0].get(name)) for name, it in value.items()}
        if isinstance(value, list) and len(items := _with("items", forms)) == 1:
            return [mend(it, items[0]) for it in value]
        return value

    return mend(data, schema)


def _read(form: AnswerSchema, source: str, data: Any) -> tuple[Any, bool]:
    assert form.schema is not None
    try:
        value = form.read(source)
    except Complaint:
        if (plain := as_meant(data, form.schema)) is not data and plain != data:
            return _read(form, json.dumps(plain), plain)[0], True
        bare = data[WRAPPER] if isinstance(data, dict) and list(data) == [WRAPPER] else data
        near = _nearest_choice(form, bare)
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


def _forms_of(node: Any, definitions: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """The alternatives that a schema allows. One that is not understood allows anything."""
    if not isinstance(node, dict) or depth > _DEEPEST_REFERENCE:
        yield {}
    elif isinstance(reference := node.get("$ref"), str):
        target = definitions.get(reference.removeprefix("#/$defs/"))
        yield from _forms_of(target, definitions, depth + 1)
    elif isinstance(branches := node.get("anyOf") or node.get("oneOf"), list):
        for branch in branches:
            yield from _forms_of(branch, definitions, depth + 1)
    else:
        yield node


def _with(keyword: str, forms: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [form[keyword] for form in forms if isinstance(form.get(keyword), dict)]


def _options_of(form: dict[str, Any]) -> list[Any]:
    options = [form["const"]] if "const" in form else form.get("enum")
    return options if isinstance(options, list) else []


def _takes_any_text(form: dict[str, Any]) -> bool:
    return not _options_of(form) and "string" in str(form.get("type", "string"))


def _nearest_choice(form: AnswerSchema, said: object) -> str | None:
    """The answer for the one choice that differs from `said` only in case or punctuation."""
    field = (form.schema or {}).get("properties", {}).get(WRAPPER, {})
    if len((form.schema or {}).get("properties", ())) != 1:
        return None
    forms = _forms_of(field, (form.schema or {}).get("$defs", {}))
    alike = _alike(said, [option for it in forms for option in _options_of(it)])
    return json.dumps({WRAPPER: alike[0]}) if len(alike) == 1 else None


def _alike(said: object, options: list[Any]) -> list[Any]:
    """The options that differ from `said` only in case or punctuation."""
    spellings = _spellings(said) if options else set()
    return [it for it in options if spellings & _spellings(it)]


def _spellings(choice: object) -> set[str]:
    """In lower case: with a space for each mark, as in no-deal, and with nothing, as in U.S."""
    text = choice if isinstance(choice, str) else to_text(choice)
    text = unicodedata.normalize("NFKC", text[:2000]).casefold()
    kept = {found.start() for found in _MEANINGFUL.finditer(text)}
    letters = [
        "" if place not in kept and (unicodedata.category(it)[0] == "P" or it == "`") else it
        for place, it in enumerate(text)
    ]
    both = ("".join(it or gap for it in letters) for gap in (" ", ""))
    return {" ".join(it.split()) for it in both} - {""}


def _refuse_written_call(text: str, tools: Collection[str]) -> None:
    """A server with no parser for its model's calls sends them as text."""
    if tools:
        as_code = _CALL_AS_CODE.fullmatch(text[:20_000])
        as_data = _ARGUMENTS.search(text) and set(_NAMED_TOOL.findall(text)) & set(tools)
        if as_data or _CALL_MARKUP.search(text) or (as_code and as_code[1] in tools):
            raise Complaint("It writes a tool call as text, so no tool was run. Call the tool.")
    elif _CALL_MARKUP.match(text.lstrip()):
        raise Complaint("It writes a tool call, and there are no tools.")

"""`human`: a person answers at the terminal."""

import asyncio
import itertools
import json
import os
import select
import sys
import tempfile
import unicodedata
from typing import Any

from hubbub.models.protocol import BackendError, Reply, Request, Tokens, ToolCall, ToolSpec

_POLL_S = 0.02
_LEFT_OUT = object()
_YES_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_KINDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "yes or no",
    "array": "a list, with commas or as JSON",
    "object": "a JSON object",
}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "maxLength": "up to {} characters",
    "format": "as a {}",
}


class Human:
    """Asks on stderr and reads stdin, one question at a time and in the order of asking."""

    def __init__(self) -> None:
        self._floor = asyncio.Lock()
        self._keyboard = _Keyboard()
        self._briefed: set[tuple[str, str]] = set()

    @staticmethod
    def available() -> bool:
        """Whether there is a terminal to read from."""
        try:
            return sys.stdin is not None and sys.stdin.isatty()
        except ValueError:
            return False

    async def complete(self, request: Request) -> Reply:
        async with self._floor:
            self._show(request)
            try:
                return await self._answer(request)
            except asyncio.CancelledError:
                self._keyboard.discard()
                _say("\nThis question is closed.")
                raise

    async def aclose(self) -> None:
        """There is nothing to release."""

    def _show(self, request: Request) -> None:
        _say(f"\n--- {request.agent or 'Your turn'} ---")
        if request.system and (request.agent, request.system) not in self._briefed:
            self._briefed.add((request.agent, request.system))
            _say(f"{request.system}\n")
        unanswered = itertools.takewhile(lambda e: e.role == "user", reversed(request.entries))
        for entry in reversed(list(unanswered)):
            for result in entry.tool_results:
                _say(f"{'The tool failed' if result.is_error else 'Result'}: {result.content}")
            for image in entry.images:
                ending = f".{image.media_type.removeprefix('image/')}"
                with tempfile.NamedTemporaryFile(
                    prefix="hubbub-", suffix=ending, delete=False
                ) as file:
                    file.write(image.data)
                _say(f"Look at this image: {file.name}")
            if entry.text:
                _say(entry.text)
        for tool in request.tools:
            _say(f"Type /{tool.name} to use a tool: {tool.description}")

    async def _answer(self, request: Request) -> Reply:
        try:
            form = _Form(self._keyboard, request.schema or {}, request.tools)
            if request.schema is None:
                return Reply(await form.value("", {"type": "string"}))
            return Reply(json.dumps(await form.fill(), ensure_ascii=False))
        except _ToolChosen as chosen:
            tool = chosen.args[0]
            arguments = await _Form(self._keyboard, tool.parameters, ()).fill()
            call = ToolCall(f"call_{len(request.entries)}", tool.name, arguments)
            return Reply(tool_calls=(call,), stop="tool_use")


class _ToolChosen(Exception):
    """The person typed a tool's name in place of an answer."""


class _WholeAnswer(Exception):
    """The person typed the whole answer as a JSON object."""


class _Keyboard:
    """Polls, because a thread blocked in a read can be neither cancelled nor joined."""

    def __init__(self) -> None:
        self._typed = b""

    async def line(self) -> str:
        while b"\n" not in self._typed:
            try:
                descriptor = sys.stdin.fileno()
                ready = select.select([descriptor], [], [], 0)[0]
                data = os.read(descriptor, 65536) if ready else None
            except (AttributeError, OSError, ValueError):
                data = b""
            if data is None:
                await asyncio.sleep(_POLL_S)
            elif data or self._typed:
                self._typed += data or b"\n"
            else:
                message = "The input ended before a person answered. Resume at a terminal."
                raise BackendError("auth", message, tokens=Tokens())
        line, _, self._typed = self._typed.partition(b"\n")
        return line.decode(errors="replace").strip()

    def discard(self) -> None:
        """Drop half-typed text, which would otherwise answer the next question."""
        self._typed = b""
        if Human.available():
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)


class _Form:
    """Asks for a schema's value, field by field."""

    def __init__(
        self, keyboard: _Keyboard, root: dict[str, Any], tools: tuple[ToolSpec, ...]
    ) -> None:
        self._keyboard, self._root = keyboard, root
        self._tools = {f"/{tool.name}": tool for tool in tools}

    async def fill(self) -> Any:
        try:
            return await self.value("", self._root)
        except _WholeAnswer as whole:
            return whole.args[0]

    def _resolve(self, schema: dict[str, Any]) -> dict[str, Any]:
        while "$ref" in schema:
            target = self._root.get("$defs", {})[schema["$ref"].rpartition("/")[2]]
            schema = target | {key: part for key, part in schema.items() if key != "$ref"}
        return schema

    async def value(self, label: str, schema: dict[str, Any], optional: bool = False) -> Any:
        """Ask until the value fits. An optional one may come back as `_LEFT_OUT`."""
        schema = self._resolve(schema)
        if "const" in schema:
            return schema["const"]
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return await self._union(label, schema, options, optional)
        if "properties" not in schema:
            return await self._single(label, schema, optional)
        if optional and not await self._single(f"Give {label}?", {"type": "boolean"}, False):
            return _LEFT_OUT
        fields = {}
        for name, part in schema["properties"].items():
            alone = not label and list(schema["properties"]) == ["answer"]
            path = "" if alone else f"{label}.{name}".lstrip(".")
            found = await self.value(path, part, name not in schema.get("required", ()))
            if found is not _LEFT_OUT:
                fields[name] = found
        return fields

    async def _union(
        self, label: str, schema: dict[str, Any], options: list[Any], optional: bool
    ) -> Any:
        real = [self._resolve(option) for option in options if option.get("type") != "null"]
        nullable = len(real) < len(options)
        about = {key: schema[key] for key in ("description", "default") if key in schema}
        if len(real) == 1:
            found = await self.value(label, real[0] | about, optional or nullable)
        elif all("properties" in option for option in real):
            named = {option.get("title", f"form {n}"): option for n, option in enumerate(real, 1)}
            found = await self._single(label, about | {"enum": list(named)}, optional or nullable)
            if found is not _LEFT_OUT:
                found = await self.value(label, named[found])
        else:
            found = await self._single(label, schema, optional or nullable)
        return None if found is _LEFT_OUT and not optional else found

    async def _single(self, label: str, schema: dict[str, Any], optional: bool) -> Any:
        from jsonschema import Draft202012Validator

        validator = Draft202012Validator(schema | {"$defs": self._root.get("$defs", {})})
        if heading := _heading(label, schema, optional):
            _say(heading)
        for number, choice in enumerate(schema.get("enum", ()), 1):
            _say(f"  {number}. {choice}" if _numbered(schema) else f"  {choice}")
        while True:
            _say("> ", end="")
            line = await self._keyboard.line()
            if line in self._tools:
                raise _ToolChosen(self._tools[line])
            if not line and optional:
                return _LEFT_OUT
            whole = _json(line)
            fields = self._root.get("properties", {}).keys()
            if isinstance(whole, dict) and whole and whole.keys() <= fields:
                raise _WholeAnswer(whole)
            readings = self._readings(line, schema)
            for reading in readings:
                if validator.is_valid(reading):
                    return reading
            _say(f"That does not fit: {next(validator.iter_errors(readings[0])).message}.")

    def _readings(self, line: str, schema: dict[str, Any]) -> list[Any]:
        """What a line may mean, the likeliest first."""
        if choices := schema.get("enum"):
            found = [choice for choice in choices if str(choice) == line]
            found += [choice for choice in choices if str(choice).casefold() == line.casefold()]
            if _numbered(schema):
                found += [choice for n, choice in enumerate(choices, 1) if str(n) == line]
            return [*found, line]
        if schema.get("type") == "string":
            return [line]
        readings = [] if (data := _json(line)) is _LEFT_OUT else [data]
        if schema.get("type") == "array":
            items = self._resolve(schema.get("items") or {})
            parts = [part.strip() for part in line.split(",") if part.strip()]
            readings.append([self._readings(part, items)[0] for part in parts])
        elif schema.get("type") == "boolean" and line.lower() in _YES_NO:
            readings.append(_YES_NO[line.lower()])
        return [*readings, line]


def _numbered(schema: dict[str, Any]) -> bool:
    """Choices that are numbers themselves get no second number."""
    return not any(str(choice).isdigit() for choice in schema["enum"])


def _json(line: str) -> Any:
    try:
        data = json.loads(line)
        json.dumps(data, allow_nan=False)
    except (ValueError, RecursionError):
        return _LEFT_OUT
    return data


def _heading(label: str, schema: dict[str, Any], optional: bool) -> str:
    hints = [] if "enum" in schema else [_KINDS.get(str(schema.get("type")), "text or JSON")]
    hints += [words.format(schema[key]) for key, words in _BOUNDS.items() if key in schema]
    if optional:
        default = schema.get("default")
        hints.append("Enter to skip" if default is None else f"Enter for {default!r}")
    parts = (label, f"({', '.join(hints)})" if hints else "", schema.get("description", ""))
    return " ".join(part for part in parts if part)


def _say(text: str, end: str = "\n") -> None:
    """Print to stderr. Other agents wrote some of this, so it must not steer the terminal."""
    shown = "".join(c for c in text if c in "\n\t" or unicodedata.category(c) not in ("Cc", "Cs"))
    print(shown, end=end, file=sys.stderr, flush=True)

"""The form that an answer must take, and the reading of a reply into it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json, to_jsonable_python

from hubbub.actors.signatures import complaints
from hubbub.errors import BadInput

# From the first fence to the last, since JSON may hold fences of its own.
_FENCE = re.compile(r"```[A-Za-z]*+(.*)```", re.DOTALL)
WRAPPER = "answer"
_LONGEST_SHOWN = 2000
_NOT_A_FIELD = ("extra_forbidden", "unexpected_keyword_argument")


class Complaint(ValueError):
    """What is wrong with an answer, in words for the model.

    `theirs` are the parts of it that the user's own code wrote.
    """

    def __init__(self, words: str = "", *theirs: str) -> None:
        super().__init__(words)
        self.theirs = theirs

    @classmethod
    def of(cls, error: ValidationError) -> "Complaint":
        raised = (item.get("ctx", {}).get("error") for item in error.errors()[:8])
        return cls(complaints(error), *(str(it) for it in raised if isinstance(it, Exception)))


def to_text(value: object) -> str:
    return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)


class AnswerSchema:
    """Free text."""

    name = "text"

    @cached_property
    def schema(self) -> dict[str, Any] | None:
        return None

    def read(self, text: str) -> Any:
        if not text.strip():
            raise Complaint("The reply was empty.")
        return text

    def check_keys(self, data: Any, value: Any) -> bool:
        """Whether keys that the schema lacks were passed over in reading `value` from `data`.

        Raises `Complaint` if a default may have taken the place of what such a key held.
        """
        return False

    def wanted(self) -> str:
        """What a repair asks for."""
        if self.schema is None:
            return "Answer again, in plain text."
        shown = json.dumps(self.schema, ensure_ascii=False)
        if len(shown) > _LONGEST_SHOWN:
            keys = to_text(list(self.schema["properties"]))
            return f"Answer again, with one JSON object that has the keys {keys:.2000}."
        return f"Answer again, with one JSON object that fits this schema: {shown}"

    def admit(self, value: object) -> Any:
        """Hold an offline answer to the same form."""
        if not isinstance(value, str):
            raise Complaint(f"It is of type {type(value).__name__}, and the ask has no schema.")
        return value

    def write(self, value: Any) -> str:
        """An answer as a model would have given it."""
        return str(value)


class _Typed(AnswerSchema):
    def __init__(self, annotation: Any) -> None:
        self.name = getattr(annotation, "__name__", "answer")
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            schema = self._adapter.json_schema()
        except Exception:
            raise BadInput(
                f"{annotation!r:.80} cannot be an ask's schema.",
                "Pass a pydantic model, a dataclass, or a type such as int or list[str].",
            ) from None
        if "$ref" in schema:  # A recursive model.
            schema = schema["$defs"][schema["$ref"].rpartition("/")[2]] | {"$defs": schema["$defs"]}
        self._wrapped = "properties" not in schema
        self.schema = _wrap(schema) if self._wrapped else schema

    def read(self, text: str) -> Any:
        data = _parse(text)
        source = json.dumps(_unwrap(data) if self._wrapped else data)
        try:
            try:
                return self._adapter.validate_json(source, strict=True)
            except ValidationError as strict:
                # "10" may stand for 10, but neither true nor "NaN" for a number.
                if any(_is_no_number(item["type"], item["input"]) for item in strict.errors()):
                    raise
                return self._adapter.validate_json(source)
        except ValidationError as error:
            raise Complaint.of(error) from None

    def check_keys(self, data: Any, value: Any) -> bool:
        data = _unwrap(data) if self._wrapped else data
        try:
            taken = self._adapter.dump_python(
                value, mode="json", by_alias=True, round_trip=True, warnings=False, fallback=str
            )
        except ValueError:  # Nothing says that it is whole.
            taken = {}
        if not (strays := set(_strays(data, taken))):
            return False
        try:  # An alias or a validator may have used them after all.
            self._adapter.validate_json(json.dumps(data), extra="forbid")
        except ValidationError as error:
            lost = [str(it["loc"][-1]) for it in error.errors() if it["type"] in _NOT_A_FIELD]
            if harmful := [key for key in lost if (key, True) in strays]:
                raise Complaint(f"The schema has no key {harmful[0]!r:.80}.") from None
            return bool(lost)
        return False

    def admit(self, value: object) -> Any:
        try:
            return self._adapter.validator.validate_python(value)
        except ValidationError as error:
            raise Complaint.of(error) from None

    def write(self, value: Any) -> str:
        text = self._adapter.serializer.to_json(value, by_alias=True, warnings=False).decode()
        return f'{{"{WRAPPER}":{text}}}' if self._wrapped else text


class _Choice(AnswerSchema):
    name = "choice"

    def __init__(self, choices: Iterable[Any]) -> None:
        if isinstance(choices, str):
            raise BadInput("An ask's choices are one string.", "Pass a list of them.")
        unordered = isinstance(choices, set | frozenset)
        self._choices = sorted(choices, key=to_text) if unordered else list(choices)
        if not self._choices:
            raise BadInput("An ask has no choices.", "Pass at least one.")

    @cached_property
    def _options(self) -> list[Any]:
        return [to_jsonable_python(choice, fallback=str) for choice in self._choices]

    @cached_property
    def schema(self) -> dict[str, Any] | None:
        names = {str: "string", int: "integer", float: "number", bool: "boolean"}
        kinds = {names.get(type(option)) for option in self._options}
        kind = kinds.pop() if len(kinds) == 1 else None
        return _wrap({"enum": self._options} | ({"type": kind} if kind else {}))

    def read(self, text: str) -> Any:
        bare = text.strip()
        data = bare if bare in self._options else _unwrap(_parse(text))
        for choice, option in zip(self._choices, self._options, strict=True):
            if option == data and isinstance(option, bool) == isinstance(data, bool):
                return choice
        raise self._complaint()

    def admit(self, value: object) -> Any:
        if value not in self._choices:
            raise self._complaint()
        return value

    def write(self, value: Any) -> str:
        return to_json({WRAPPER: value}, fallback=str).decode()

    def _complaint(self) -> Complaint:
        return Complaint(f"The answer must be one of: {to_text(self._options):.2000}")


_TEXT = AnswerSchema()
_typed: Callable[[Any], AnswerSchema] = lru_cache(maxsize=1024)(_Typed)


def form_of(schema: Any, choices: Iterable[Any] | None) -> AnswerSchema:
    if choices is not None:
        if schema is not None:
            raise BadInput("An ask has both a schema and choices.", "Pass one of them.")
        return _Choice(choices)
    if schema is None or schema is str:
        return _TEXT
    try:
        # Literal["a", "b"] equals Literal["b", "a"], yet their prompts differ.
        return _typed(schema) if isinstance(schema, type) else _spelled(schema, repr(schema))
    except TypeError:  # Not hashable.
        return _Typed(schema)


@lru_cache(maxsize=1024)
def _spelled(schema: Any, spelling: str) -> AnswerSchema:
    return _Typed(schema)


def _wrap(schema: dict[str, Any]) -> dict[str, Any]:
    """Servers take only objects as schemas."""
    inner = {key: value for key, value in schema.items() if key != "$defs"}
    outer = {"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER]}
    return outer | ({"$defs": schema["$defs"]} if "$defs" in schema else {})


def _unwrap(data: Any) -> Any:
    return data[WRAPPER] if isinstance(data, dict) and list(data) == [WRAPPER] else data


def _strays(data: Any, taken: Any) -> Iterator[tuple[str, bool]]:
    """Each key that was not taken, and whether a field beside it was left to its default."""
    if isinstance(data, dict) and isinstance(taken, dict):
        is_incomplete = bool(taken.keys() - data.keys()) or not taken
        for key, item in data.items():
            yield from _strays(item, taken[key]) if key in taken else [(key, is_incomplete)]
    elif isinstance(data, list) and isinstance(taken, list):
        for item, its in zip(data, taken, strict=False):
            yield from _strays(item, its)


def _parse(text: str) -> Any:
    fenced = _FENCE.search(text)
    for candidate in [text, fenced[1]] if fenced else [text]:
        try:
            return json.loads(
                candidate, parse_constant=_number, parse_float=_number, parse_int=_whole
            )
        except (json.JSONDecodeError, RecursionError):
            continue
        except ValueError as error:
            raise Complaint(str(error)[:200]) from None
    raise Complaint("The reply is not one JSON value.")


def _whole(text: str) -> int:
    _number(text)  # In a float field it would become infinity.
    return int(text)


def _number(text: str) -> float:
    if (number := float(text)) - number != 0:
        raise ValueError(f"{text:.20} is not a finite number.")
    return number


def _is_no_number(fault: str, value: object) -> bool:
    if fault not in ("int_type", "float_type"):
        return False
    try:
        return isinstance(value, bool) or (isinstance(value, str) and _number(value) is None)
    except ValueError:
        return True

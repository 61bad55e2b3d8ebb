"""Seeded, schema-valid noise, and the `random` model that answers with it.

Recorded digests rest on these values, so every draw comes from `rng.random()`, the one method
whose sequence Python promises to keep.
"""

import json
import math
import random
import re
import string
import uuid
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, TypeVar

from hubbub.models.protocol import BackendError, Reply, Request

T = TypeVar("T")

_WORDS = (
    *("amber", "bread", "cloud", "dawn", "field", "garden", "harbour", "island"),
    *("lantern", "market", "north", "orchard", "pebble", "river", "stone", "willow"),
)
_SPAN = 100  # the width of a range of numbers that the schema leaves open
_SHALLOW = 4  # past this many references, a value takes the shortest way out
_DEEPEST = 64
_TRIES = 50


def sample(schema: dict[str, Any], rng: random.Random) -> Any:
    """Return JSON data that fits `schema`, or raise `ValueError` if none can be found."""
    return _Sampler(schema, rng).value(schema, 0)


class RandomModel:
    """Answers with noise that depends on the request's seed and schema alone."""

    async def complete(self, request: Request) -> Reply:
        rng = random.Random(request.seed)
        if request.schema is None:
            return Reply(text=sample({"type": "string", "minLength": 20}, rng))
        try:
            return Reply(text=json.dumps(sample(request.schema, rng)))
        except ValueError as error:
            message = f"The random model cannot answer this schema: {error}"
            raise BackendError("bad_request", message) from None

    async def aclose(self) -> None:
        """There is nothing to release."""


class _Sampler:
    def __init__(self, root: dict[str, Any], rng: random.Random) -> None:
        self.root, self.rng = root, rng

    def between(self, low: int, high: int) -> int:
        if low > high:
            raise ValueError("its bounds admit no value.")
        return min(high, low + int(self.rng.random() * (high - low + 1)))

    def pick(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def value(self, schema: Any, depth: int) -> Any:
        if depth > _DEEPEST:
            raise ValueError("it refers to itself with no way out.")
        if not isinstance(schema, dict):
            schema = {}
        if "$ref" in schema:
            return self.value(self.resolve(schema["$ref"]) | _without(schema, "$ref"), depth + 1)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return self.pick(schema["enum"])
        if "allOf" in schema:
            merged = _without(schema, "allOf")
            for part in schema["allOf"]:
                merged = part | merged
            return self.value(merged, depth)
        for key in ("anyOf", "oneOf"):
            if key in schema:
                return self.union(schema, key, depth)
        kind = schema.get("type", "object" if "properties" in schema else "string")
        match self.pick(kind) if isinstance(kind, list) else kind:
            case "object":
                return self.mapping(schema, depth)
            case "array":
                return self.array(schema, depth)
            case "integer":
                return self.integer(schema)
            case "number":
                return self.number(schema)
            case "boolean":
                return self.rng.random() < 0.5
            case "null":
                return None
            case _:
                return self.text(schema)

    def resolve(self, reference: str) -> dict[str, Any]:
        target = self.root
        try:
            for part in reference.split("/")[1:]:
                target = target[part.replace("~1", "/").replace("~0", "~")]
        except KeyError:
            raise ValueError(f"{reference} is not defined in it.") from None
        return target

    def union(self, schema: dict[str, Any], key: str, depth: int) -> Any:
        options = schema[key]
        # A Decimal is a number or a string, and the string's schema does not say of digits.
        if [option.get("type") for option in options[:2]] == ["number", "string"]:
            options = [options[0], *options[2:]]
        if depth >= _SHALLOW:
            heights = [self.height(option, ()) for option in options]
            options = [o for o, h in zip(options, heights, strict=True) if h == min(heights)]
        return self.value(_without(schema, key) | self.pick(options), depth)

    def height(self, schema: Any, path: tuple[str, ...]) -> float:
        """The fewest nested references that a value of `schema` needs."""
        if not isinstance(schema, dict):
            return 0
        if reference := schema.get("$ref"):
            if reference in path:
                return math.inf
            return 1 + self.height(self.resolve(reference), (*path, reference))
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return min(self.height(option, path) for option in options)
        needed = [schema.get("properties", {}).get(name) for name in schema.get("required", ())]
        needed += schema.get("prefixItems", ())
        needed += [schema.get("items")] if schema.get("minItems") else []
        return max((self.height(part, path) for part in needed), default=0)

    def size(self, low: int, high: int | None, depth: int) -> int:
        most = low if depth >= _SHALLOW else low + 3
        return self.between(low, most if high is None else min(most, high))

    def mapping(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        required = schema.get("required", ())
        # A union's tag is needed even when it has a default.
        result = {
            name: self.value(part, depth)
            for name, part in schema.get("properties", {}).items()
            if depth < _SHALLOW or name in required or "const" in part or "enum" in part
        }
        keys = {"type": "string"} | schema.get("propertyNames", {})
        values = schema.get("additionalProperties", True)
        for pattern, part in schema.get("patternProperties", {}).items():
            keys, values = keys | {"pattern": pattern}, part
        if "properties" in schema or values is False:
            return result
        least = schema.get("minProperties", 0)
        count = self.size(least, schema.get("maxProperties"), depth)
        # The schema of dict[int, X] is that of dict[str, X], and digits suit both.
        digits = keys == {"type": "string"}
        for _ in range(_TRIES * count):
            if len(result) < count:
                key = self.between(0, _SPAN + count) if digits else self.value(keys, depth)
                result[str(key)] = self.value(values, depth)
        if len(result) < least:
            raise ValueError("it needs more keys than could be found.")
        return result

    def array(self, schema: dict[str, Any], depth: int) -> list[Any]:
        result = [self.value(part, depth) for part in schema.get("prefixItems", ())]
        if result and not schema.get("items"):
            return result
        least = max(len(result), schema.get("minItems", 0))
        count = self.size(least, schema.get("maxItems"), depth)
        for _ in range(_TRIES * count):
            if len(result) < count:
                item = self.value(schema.get("items"), depth)
                if not (schema.get("uniqueItems") and item in result):
                    result.append(item)
        if len(result) < least:
            raise ValueError("it needs more distinct items than could be found.")
        return result

    def multiple(self, schema: dict[str, Any], step: Decimal) -> Decimal | None:
        """A multiple of `step` within the bounds, if there is one."""

        def steps(key: str, whole: Callable[[Decimal], int], offset: int) -> list[int]:
            bound = schema.get(key, math.inf)
            return [whole(Decimal(str(bound)) / step) + offset] if math.isfinite(bound) else []

        lows = steps("minimum", math.ceil, 0) + steps("exclusiveMinimum", math.floor, 1)
        highs = steps("maximum", math.floor, 0) + steps("exclusiveMaximum", math.ceil, -1)
        span = math.ceil(_SPAN / step)
        low = max(lows) if lows else (min(highs) - span if highs and min(highs) <= 0 else 0)
        high = min(highs) if highs else max(low, 0) + span
        return self.between(low, high) * step if low <= high else None

    def integer(self, schema: dict[str, Any]) -> int:
        step = Decimal(str(schema.get("multipleOf", 1))).as_integer_ratio()[0]
        if (found := self.multiple(schema, Decimal(step))) is None:
            raise ValueError("its bounds admit no integer.")
        return int(found)

    def number(self, schema: dict[str, Any]) -> float:
        if step := schema.get("multipleOf"):
            for _ in range(_TRIES):
                if (found := self.multiple(schema, Decimal(str(step)))) is None:
                    break
                # Validators divide in floating point, where 0.3 is no multiple of 0.1.
                if (float(found) / step).is_integer():
                    return float(found)
        else:
            for places in range(2, 40):
                if (found := self.multiple(schema, Decimal(10) ** -places)) is not None:
                    return float(found)
        raise ValueError("its bounds admit no number.")

    def text(self, schema: dict[str, Any]) -> str:
        if (formatted := self.formatted(schema.get("format", ""))) is not None:
            return formatted
        low, high = schema.get("minLength", 0), schema.get("maxLength", math.inf)
        if pattern := schema.get("pattern"):
            return self.matching(pattern, low, high)
        words = " ".join(self.pick(_WORDS) for _ in range(self.between(1, 3)))
        while len(words) < low:
            words += " " + self.pick(_WORDS)
        words = words[: min(len(words), high)]
        return words[:-1] + "s" if words.endswith(" ") else words

    def formatted(self, name: str) -> str | None:
        between = self.between
        match name:
            case "date":
                return f"{between(2000, 2030)}-{between(1, 12):02}-{between(1, 28):02}"
            case "time":
                return f"{between(0, 23):02}:{between(0, 59):02}:{between(0, 59):02}Z"
            case "date-time":
                return f"{self.formatted('date')}T{self.formatted('time')}"
            case "duration":
                return f"PT{between(1, 59)}M"
            case "email" | "name-email":
                return f"{self.pick(_WORDS)}@example.com"
            case "hostname":
                return f"{self.pick(_WORDS)}.example.com"
            case "uri" | "uri-reference":
                return f"https://example.com/{self.pick(_WORDS)}"
            case "ipv4" | "ipvanyaddress":
                return f"192.0.2.{between(1, 254)}"
            case "ipv6":
                return f"2001:db8::{between(1, 0xFFFF):x}"
            case "uuid" | "uuid1" | "uuid3" | "uuid4" | "uuid5":
                data = bytes(between(0, 255) for _ in range(16))
                return str(uuid.UUID(bytes=data, version=int(name[4:] or 4)))
        return None

    def matching(self, pattern: str, low: int, high: float) -> str:
        try:
            # The standard library's own parser; it has no public name.
            tree = re._parser.parse(pattern)  # type: ignore[attr-defined]
        except re.error as error:
            raise ValueError(f"the pattern {pattern!r} cannot be read ({error}).") from None
        for attempt in range(10 * _TRIES):
            text = self.spell(tree, 3 + (low if attempt % 2 else 0))
            text = text.ljust(low, "a")
            if len(text) <= high and re.search(pattern, text):
                return text
        raise ValueError(f"no text was found for the pattern {pattern!r}.")

    def spell(self, tree: Any, spare: int) -> str:
        text = ""
        for operation, argument in tree:
            match operation.name:
                case "LITERAL":
                    text += chr(argument)
                case "ANY":
                    text += self.pick(string.ascii_lowercase)
                case "NOT_LITERAL":
                    text += self.pick(string.ascii_lowercase.replace(chr(argument), ""))
                case "IN":
                    text += self.pick(_members(argument))
                case "BRANCH":
                    text += self.spell(self.pick(argument[1]), spare)
                case "SUBPATTERN":
                    text += self.spell(argument[-1], spare)
                case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                    least, most, part = argument
                    for _ in range(self.between(least, min(most, least + spare))):
                        text += self.spell(part, spare)
        return text


def _members(items: Any) -> list[str]:
    """The characters of a parsed character class."""
    printable = string.ascii_letters + string.digits + string.punctuation + " "
    categories = {"DIGIT": string.digits, "SPACE": " ", "WORD": printable[:62] + "_"}
    members: list[str] = []
    for operation, argument in items:
        if operation.name == "LITERAL":
            members += chr(argument)
        elif operation.name == "RANGE":
            members += map(chr, range(argument[0], min(argument[1], argument[0] + 255) + 1))
        elif operation.name == "CATEGORY":
            named = categories[argument.name.rpartition("_")[2]]
            members += (c for c in printable if (c in named) != ("_NOT_" in argument.name))
    return [c for c in printable if c not in members] if items[0][0].name == "NEGATE" else members


def _without(schema: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in schema.items() if name != key}

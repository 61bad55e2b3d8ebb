"""Any draft's JSON Schema as one self-contained schema, of the keywords that shape a value."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from hubbub.documents.schemas.shorthand import Spec, named_type, short
from hubbub.errors import BadInput

_MAX_PARTS = 5_000
_MAX_DEPTH = 40
_NAMED = ("properties", "patternProperties")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE = ("items", "additionalProperties", "contains")
# Left out are conditions such as `if` and `not`, which a part that may be null cannot meet, and
# `default`, which would pass for something that the document states.
_PLAIN = (
    "$ref type enum const description format pattern examples judgement multipleOf minimum maximum "
    "exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems uniqueItems"
)
_KEPT = {*_NAMED, *_LISTED, *_SINGLE, *_PLAIN.split()}
_RENAMED = {"judgment": "judgement", "$dynamicRef": "$ref", "$recursiveRef": "$ref"}
_RENAMED |= {"divisibleBy": "multipleOf"}
_JAVASCRIPT_ONLY = re.compile(r"\\[pPu]\{|\\[ck]|\(\?<\w|\[\^]|\[[^]]*\\[wds]-[^]]")


class _Unusable(Exception):
    """A part that cannot be written out. The nearest property or option is left out."""


class Expansion:
    """`passed_over` says what was left out that a user would miss."""

    def __init__(self, root: Spec) -> None:
        self._root, self._parts = root, 0
        self.passed_over: set[str] = set()

    def whole(self) -> Spec:
        try:
            return self._of(self._root, ("#",))
        except _Unusable as fault:
            raise BadInput(f"{fault}.", "Write its fields out in the file.") from None

    def _of(self, spec: Any, trail: tuple[str, ...]) -> Spec:
        self._parts += 1
        if self._parts > _MAX_PARTS or len(trail) > _MAX_DEPTH:
            limits = f"{_MAX_PARTS:,} parts or {_MAX_DEPTH} levels"
            raise BadInput(f"has more than {limits}.", "Ask for less at a time.")
        if spec is True or spec is None or isinstance(spec, str):
            spec = {} if spec is True else short("", spec)
        if not isinstance(spec, dict):
            raise BadInput(f"has {spec!r} in place of a field's schema.", 'Write {"type": ...}.')
        out, below = self._respelled(spec), (*trail, "")
        for key, value in list(out.items()):
            if key in _NAMED and isinstance(value, dict):
                out[key] = dict(self._named(value, below))
            elif key in _LISTED and isinstance(value, list):
                out[key] = self._listed(value, below, optional=key in ("anyOf", "oneOf"))
                if not any(out[key]):  # Options that only say what is required.
                    del out[key]
            elif key in _SINGLE and not isinstance(value, bool):
                try:
                    out[key] = self._of(value, below)
                except _Unusable:
                    if key == "items":
                        raise
                    del out[key]
        bases = [self._target(str(out.pop("$ref")), trail)] if "$ref" in out else []
        if isinstance(out.get("allOf"), list):
            parts = [part for part in out["allOf"] if part.keys() - {"description", "type"}]
            if len(parts) <= 1 or all("properties" in part for part in parts):
                bases += out.pop("allOf")
        for base in reversed(bases):
            properties = {**base.get("properties", {}), **out.get("properties", {})}
            out = {**base, **out, **({"properties": properties} if properties else {})}
        if isinstance(out.get("properties"), dict):
            out["propertyOrdering"] = list(out["properties"])  # survives a sorting of keys
        return out

    def _named(self, specs: Spec, trail: tuple[str, ...]) -> Iterator[tuple[str, Spec]]:
        for name, spec in specs.items():
            try:
                is_misplaced = name == "required" and isinstance(spec, list)
                if spec is not False and name not in ("$schema", "$comment") and not is_misplaced:
                    yield name, self._of(_titled(name, spec), trail)
            except _Unusable as fault:
                self.passed_over.add(f"{name!r}, which {fault}")

    def _listed(self, specs: list[Any], trail: tuple[str, ...], *, optional: bool) -> list[Spec]:
        found, faults = [], []
        for spec in specs:
            try:
                found += [] if spec is False else [self._of(spec, trail)]
            except _Unusable as fault:
                faults.append(fault)
        if optional and any(part.get("type") != "null" for part in found):
            return found
        if faults and not any("properties" in part for part in found):
            raise faults[0]
        self.passed_over.update(f"a part, which {fault}" for fault in faults)
        return found

    def _respelled(self, spec: Spec) -> Spec:
        out = {_RENAMED.get(key, key): value for key, value in spec.items()}
        out = {key: value for key, value in out.items() if key in _KEPT}
        out = {key: value for key, value in out.items() if value is not None or key == "const"}
        if out.get("type") == "any":
            del out["type"]
        if isinstance(kind := out.get("type"), str) and (named := named_type(kind.lower())):
            out = named | out | {"type": named["type"]}
        if isinstance(kind, list):
            named_types = ((named_type(str(it).lower()) or {"type": it})["type"] for it in kind)
            out["type"] = list(dict.fromkeys(map(str, named_types)))
        if isinstance(out.get("items"), list):
            items = out.pop("items")
            # One schema in a list is nearly always meant for every item.
            out |= (
                {"items": items[0]} if len(items) == 1 else {"prefixItems": items} if items else {}
            )
        for loose, strict in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(out.get(strict), bool) and out.pop(strict) and loose in out:
                out[strict] = out.pop(loose)
        if not isinstance(out.get("examples", []), list):
            del out["examples"]
        if isinstance(out.get("description"), list):
            out["description"] = " ".join(map(str, out["description"]))
        if out.get("properties") == []:  # PHP writes an empty object so.
            del out["properties"]
        if "pattern" in out and self._is_foreign(out["pattern"]):
            del out["pattern"]
        if isinstance(by_pattern := out.get("patternProperties"), dict):
            out["patternProperties"] = {
                k: v for k, v in by_pattern.items() if not self._is_foreign(k)
            }
        return out

    def _is_foreign(self, pattern: object) -> bool:
        if found := isinstance(pattern, str) and _JAVASCRIPT_ONLY.search(pattern):
            self.passed_over.add(f"the pattern {pattern!r}, which Python cannot read")
        return bool(found)

    def _target(self, reference: str, trail: tuple[str, ...]) -> Spec:
        reference = "#" if reference == "#/" else reference
        if reference in trail:
            raise _Unusable(f"holds itself, at {reference}")
        address, _, pointer = unquote(reference).partition("#")
        spec: Any = self._named_parts.get(reference)
        if spec is None:
            if (spec := self._named_parts.get(address) if address else self._root) is None:
                raise _Unusable(f"refers to {reference}, and nothing is fetched")
            try:
                if pointer and not pointer.startswith("/"):
                    raise LookupError
                for step in pointer.split("/")[1:]:
                    step = step.replace("~1", "/").replace("~0", "~")
                    spec = spec[int(step) if isinstance(spec, list) else step]
            except (LookupError, TypeError, ValueError):
                raise BadInput(f"refers to {reference}, which it lacks.", "Define it.") from None
        return self._of(spec, (*trail, reference))

    @cached_property
    def _named_parts(self) -> dict[str, Spec]:
        """The parts that have an `$id` or an anchor, by each way to refer to them."""
        found: dict[str, Spec] = {}
        stack: list[Any] = [self._root]
        while stack:
            if isinstance(part := stack.pop(), dict):
                for key, prefix in (
                    ("$id", ""),
                    ("id", ""),
                    ("$anchor", "#"),
                    ("$dynamicAnchor", "#"),
                ):
                    if isinstance(name := part.get(key), str) and name.strip("#"):
                        whole = prefix + name.rstrip("#")
                        for spelling in (whole, whole.rpartition("/")[2]):
                            found.setdefault(spelling, part)
                stack += part.values()
            elif isinstance(part, list):
                stack += part
        return found


def _titled(name: str, spec: Any) -> Any:
    """A title that says more than the field's name stands in for a description."""
    title = spec.get("title") if isinstance(spec, dict) else None
    if isinstance(title, str) and title.casefold() != name.replace("_", " ").strip().casefold():
        return {"description": title} | spec
    return spec

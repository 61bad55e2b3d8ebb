"""A JSON Schema with each part that it repeats written once, under `$defs`."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

Spec = dict[str, Any]

_REFERENCE_BYTES = 45  # a shorter part is not worth a reference


def with_json_schema(model: type[BaseModel], form: Spec) -> type[BaseModel]:
    """A class that validates as `model` does, and shows `form` with its repeats shared."""
    counts = Counter[str]()

    def count(spec: Spec) -> Spec:
        counts[key := _key(spec)] += 1
        return _with_parts(spec, count) if counts[key] == 1 else spec

    count(form)

    class Answer(model):  # type: ignore[valid-type, misc]
        @classmethod
        def __get_pydantic_json_schema__(cls, _: CoreSchema, handler: GetJsonSchemaHandler) -> Spec:
            references: dict[str, Spec] = {}

            def shared(spec: Spec) -> Spec:
                if counts[key := _key(spec)] == 1 or len(key) < _REFERENCE_BYTES:
                    return _with_parts(spec, shared)
                if key not in references:
                    # pydantic takes only references that it has made, so it is asked for one.
                    blank = core_schema.any_schema(ref=f"Part{len(references)}")
                    references[key] = handler(core_schema.list_schema(blank))["items"]
                    body = {name: it for name, it in spec.items() if name != "description"}
                    handler.resolve_ref_schema(references[key]).update(_with_parts(body, shared))
                return references[key] | {
                    name: spec[name] for name in spec.keys() & {"description"}
                }

            return _with_parts(form, shared)

    return Answer


def _key(spec: Spec) -> str:
    """Parts that differ only in their own description are the same."""
    return json.dumps({name: value for name, value in spec.items() if name != "description"})


def _with_parts(spec: Spec, change: Callable[[Spec], Spec]) -> Spec:
    out = dict(spec)
    for name, value in spec.items():
        if name == "properties":
            out[name] = {key: change(part) for key, part in value.items()}
        elif name in ("anyOf", "oneOf", "allOf", "prefixItems"):
            out[name] = list(map(change, value))
        elif name == "items" and isinstance(value, dict):
            out[name] = change(value)
    return out

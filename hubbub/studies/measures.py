"""Answers as numbers, so that they can join a sweep's measures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from hubbub.errors import BadInput
from hubbub.journal.added import inquiries_in
from hubbub.journal.reader import Episode
from hubbub.journal.reports.naming import leaves
from hubbub.studies.asking import Question
from hubbub.studies.inquiry import Inquiry

# For the path of each field that is one of several words, those words.
Categories = dict[str, list[str]]


def check_free(name: str, inquiry: Inquiry, sources: Sequence[Episode]) -> None:
    """Two measures of one name would hide each other."""
    others = [it for it in inquiries_in(inquiry.parent.path) if it.name == name]
    outcomes = (it.outcome for it in sources if isinstance(it.outcome, dict))
    is_taken = inquiry.is_inside and any(it != inquiry.path for it in others)
    if is_taken or any(name in outcome for outcome in outcomes):
        message = f"{inquiry.parent.path} already has a measure named {name!r}."
        raise BadInput(message, f"Give the {inquiry.kind} another name, with --name.")


def categories_of(question: Question, name: str) -> Categories:
    if question.choices is not None:
        return {
            name: [
                it for it in to_jsonable_python(question.choices, fallback=str) if type(it) is str
            ]
        }
    schema = TypeAdapter(question.schema or str).json_schema()
    return dict(_words(schema, name, schema.get("$defs", {}), depth=8))


def numbers_in(answer: Any, name: str, categories: Categories) -> dict[str, float | bool]:
    """Each number and boolean, and for each word that a field can be, whether it is that word."""
    found: dict[str, float | bool] = {}
    for path, value in leaves(answer, name):
        if isinstance(value, int | float):
            found[path] = value
        elif path in categories:
            found |= dict(leaves({word: value == word for word in categories[path]}, path))
    return found


def mean_of(answers: Sequence[Mapping[str, float | bool]]) -> dict[str, float]:
    """Each measure's mean over the answers that have it."""
    names = dict.fromkeys(name for it in answers for name in it)
    samples = {name: [it[name] for it in answers if name in it] for name in names}
    return {name: math.fsum(values) / len(values) for name, values in samples.items()}


def _words(
    node: Any, path: str, definitions: Mapping[str, Any], depth: int
) -> Iterator[tuple[str, list[str]]]:
    if not isinstance(node, Mapping) or not depth:
        return
    if words := [it for it in node.get("enum", ()) if isinstance(it, str)]:
        yield path, words
    referred = definitions.get(str(node.get("$ref")).rpartition("/")[2])
    for other in [referred, *node.get("anyOf", ())]:
        yield from _words(other, path, definitions, depth - 1)
    for field, inner in node.get("properties", {}).items():
        [(step, _)] = leaves({field: 0}, path)
        yield from _words(inner, step, definitions, depth - 1)

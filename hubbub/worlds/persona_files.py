"""Agents from a CSV file of personas."""

import math
import re
import unicodedata
from collections.abc import Callable
from os import PathLike
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from hubbub.actors.agent import Agent
from hubbub.actors.signatures import complaints
from hubbub.bus.roster import check_name
from hubbub.errors import BadInput
from hubbub.files import DecimalMark, decimal_mark, read_number, read_table

A = TypeVar("A", bound=Agent)


def personas(
    path: str | PathLike[str],
    factory: Callable[[Any], A],
    *,
    schema: Any = None,
    name: str | None = "name",
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
) -> dict[str, A]:
    """An agent for each row of a CSV file, by name and in the file's order.

    `factory` gets the row as text by column, or as a valid `schema` (a pydantic model or a
    dataclass), for which an empty cell is an absent one. Columns are known in lower case with
    underscores: "Home Town" is `home_town`. `name` is the column of names; with None the agents
    are `persona-0` and on. Without `encoding` it is detected. Without `decimal`, a number such as
    1.200 is read as the other numbers of its column show, or refused.
    """
    if decimal not in (None, ".", ","):
        raise BadInput(f"decimal cannot be {decimal!r:.20}.", 'Give "." or ",".')
    rows = read_table(path, encoding=encoding)
    if not rows:
        raise BadInput(f"{path} has a header and no personas.", "Add a row for each agent.")
    columns: dict[str, str] = {}
    for heading in rows[0]:
        if (twin := columns.setdefault(_key(heading), heading)) != heading:
            raise BadInput(f"{path} has both the columns {twin!r} and {heading!r}.", "Rename one.")
    if name is not None and _key(name) not in columns:
        raise BadInput(
            f"{path} has no column {name!r}. It has: {', '.join(columns):.300}.",
            "Pass name= with the column of names, or name=None to number the agents.",
        )
    adapter = None if schema is None else TypeAdapter(schema)
    numeric = set() if adapter is None else _numeric_fields(adapter) & columns.keys()
    marks = {key: decimal or decimal_mark(row[columns[key]] for row in rows) for key in numeric}
    agents: dict[str, A] = {}
    for index, cells in enumerate(rows):
        row = {key: cells[heading] for key, heading in columns.items()}
        called = f"persona-{index}"
        if name is not None:
            visible = (c for c in row[_key(name)] if unicodedata.category(c) != "Cf")
            called = row[_key(name)] = " ".join("".join(visible).split())
        where = f"{path}, persona {index + 1}"
        if called in agents:
            raise BadInput(f"{where}: the name {called!r} is taken.", "Give each its own name.")
        try:
            check_name(called)
            persona = row if adapter is None else _validated(row, adapter, marks)
        except BadInput as error:
            raise BadInput(f"{where}: {error.message}", error.fix) from None
        except ValidationError as error:
            fix = "Correct that cell. Write numbers like 1234.5, without units."
            raise BadInput(f"{where} ({called}): {complaints(error)}.", fix) from None
        agents[called] = factory(persona)
    return agents


class _AnyType(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


def _numeric_fields(adapter: TypeAdapter[Any]) -> set[str]:
    """Only the schema knows which cells are numbers, and so where a comma is not text."""
    fields = adapter.json_schema(schema_generator=_AnyType).get("properties", {})
    return {
        key
        for key, field in fields.items()
        if any(it.get("type") in ("number", "integer") for it in field.get("anyOf", [field]))
    }


def _validated(
    row: dict[str, str], adapter: TypeAdapter[Any], marks: dict[str, DecimalMark | None]
) -> Any:
    cells = {key: cell for key, cell in row.items() if cell}
    for key in (key for key in row if key in marks and key in cells):
        try:
            cells[key] = read_number(cells[key], marks[key]) or cells[key]
        except BadInput as error:
            raise BadInput(f"{key}: {error.message}", 'Pass decimal="." or decimal=",".') from None
    persona = adapter.validate_python(cells)
    for key, value in adapter.dump_python(persona).items():
        if isinstance(value, float) and not math.isfinite(value):
            raise BadInput(f"{key} is {value}.", "Give a number, or leave the cell empty.")
    return persona


def _key(heading: str) -> str:
    return re.sub(r"\W+", "_", heading.lower()).strip("_") or heading

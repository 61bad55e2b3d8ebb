import json

import jsonschema
import pytest
from pydantic import ValidationError

from hubbub.documents.findings import Finding, findings_in
from hubbub.documents.schemas.answers import answer_model, violations
from hubbub.documents.schemas.loading import load_schema
from hubbub.errors import BadInput

INVOICE = """
from __future__ import annotations
import datetime
from typing import Literal
from pydantic import BaseModel, Field, field_validator

class Line(BaseModel):
    what: str
    count: int = Field(gt=0)

class Invoice(BaseModel):
    'Amounts are net of tax.'
    total: float = Field(ge=0, multiple_of=0.01, description="The amount due.")
    due: datetime.date | None = None
    sent: datetime.datetime
    currency: Literal["EUR", "USD"] = "EUR"
    lines: list[Line] = Field(min_length=2)

    @field_validator("total")
    @classmethod
    def rounded(cls, value):
        return round(value)
"""


@pytest.fixture
def invoice(tmp_path):
    (tmp_path / "invoice.py").write_text(INVOICE, encoding="utf-16")
    return load_schema(tmp_path / "invoice.py")


def cited(value):
    return {"value": value, "quote": "so it says", "page": 1}


def test_the_default_schema_asks_for_the_usual_fields():
    names = "title author structure key_figures findings risks opportunities recommended_actions"
    assert list(answer_model(load_schema()).model_json_schema()["properties"]) == names.split()


def test_a_class_travels_as_plain_data_and_names_what_cannot(invoice, tmp_path):
    assert json.loads(json.dumps(invoice, sort_keys=True)) == invoice
    assert load_schema(f"{tmp_path}/invoice.py:Invoice") == invoice
    assert invoice["unchecked"] == ["rounded"]
    with pytest.raises(BadInput, match="one of: Line, Invoice"):
        load_schema(f"{tmp_path}/invoice.py:Bill")


def test_what_is_not_stated_is_null_whatever_the_schema_requires(invoice):
    line = {"what": "nails", "count": None}
    answer = {"total": cited(19.99), "due": cited(None), "sent": None, "lines": [cited(line)]}
    assert findings_in(answer_model(invoice).model_validate(answer)) == {
        "total": [Finding(19.99, "so it says", 1)],
        "due": [],
        "sent": [],
        "currency": [],
        "lines": [Finding(line, "so it says", 1)],
    }
    assert ["too short" in fault for fault in violations(invoice, {"lines": [line]})] == [True]


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ({"total": cited(-1)}, "less than the minimum"),
        ({"total": cited("many")}, "not of type 'number'"),
        ({"total": cited(float("nan"))}, "Out of range"),
        ({"total": {"value": 1, "page": 1}}, "quote"),
        ({"due": cited("3 May")}, "not a 'date'"),
        ({"sent": cited("noon")}, "not a 'date-time'"),
        ({"currency": cited("GBP")}, "not one of"),
        ({"lines": [cited({"count": 0})]}, "count: 0 is less"),
        ({"sum": cited(1)}, "Extra"),
    ],
)
def test_the_users_constraints_hold(invoice, answer, complaint):
    with pytest.raises(ValidationError, match=complaint):
        answer_model(invoice).model_validate(answer)


def test_short_yaml_takes_any_field_name(tmp_path):
    text = "Due date: When\ntype: Its kind\n_id:\nno: [Parties]\nschema: {type: number}"
    (tmp_path / "a.yaml").write_text(text)
    model = answer_model(load_schema(tmp_path / "a.yaml"))
    answer = model.model_validate({"Due date": cited("May"), "no": [cited("A")], "_id": cited(7)})
    values = {name: [f.value for f in found] for name, found in findings_in(answer).items()}
    assert values == {"Due date": ["May"], "type": [], "_id": [7], "no": ["A"], "schema": []}


def test_an_older_json_schema_keeps_its_meaning():
    price = {"type": ["number", "null"], "minimum": 0, "exclusiveMinimum": True}
    parts = [{"properties": {"title": {"$ref": "#/definitions/p"}}, "required": ["title"]}]
    [field] = load_schema({"definitions": {"p": price}, "allOf": parts})["fields"]
    assert (field["name"], field["schema"]) == ("title", {"type": "number", "exclusiveMinimum": 0})


@pytest.mark.parametrize(
    ("schema", "complaint"),
    [
        ({}, "0 fields"),
        ({"a": {"type": "strng"}}, "not valid at a.type"),
        ({"a": ["x", "y"]}, "enum"),
        ({"a": {"type": "number", "description": "Due", "with tax": None}}, "also 'with tax'"),
        ({"$ref": "#"}, "holds itself"),
        ({"$ref": "other.json"}, "nothing is fetched"),
        ({"properties": {"a": {"type": "string", "pattern": "("}}}, "not valid at a.pattern"),
    ],
)
def test_an_unusable_schema_is_refused_with_the_cause(schema, complaint):
    with pytest.raises(BadInput, match=complaint):
        load_schema(schema)


def test_a_schema_with_other_tools_habits_loads_and_says_what_was_left_out():
    properties = {
        "host": {"type": ["String", "null"], "pattern": r"^[\w-.]+$"},
        "extra": {"type": "object", "properties": []},
        "required": ["host"],
    }
    schema = load_schema({"allOf": [{"$ref": "base.json"}, {"properties": properties}]})

    found = {field["name"]: field["schema"] for field in schema["fields"]}
    assert found == {"host": {"type": "string"}, "extra": {"type": "object"}}
    assert [note.split(",")[0] for note in schema["passed_over"]] == [
        "a part",
        r"the pattern '^[\\w-.]+$'",
    ]


def test_the_short_form_takes_types_as_people_name_them():
    fields = load_schema({kind: {"type": kind} for kind in ("Number", "text", "int", "Date")})
    kinds = [field["schema"]["type"] for field in fields["fields"]]
    assert kinds == ["number", "string", "integer", "string"]


PLAIN = {"type": "object", "properties": {"total": {"type": "number"}}}
LINES = {"lines": [{"what": "The product.", "count": "integer"}]}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"name": "bill", "strict": True, "schema": PLAIN}, PLAIN),
        ({"type": "json_schema", "json_schema": {"name": "bill", "schema": PLAIN}}, PLAIN),
        ({"name": "bill", "description": "Read it.", "input_schema": PLAIN}, PLAIN),
        ({"type": "function", "function": {"name": "bill", "parameters": PLAIN}}, PLAIN),
        ({"type": "OBJECT", "properties": {"total": {"type": "NUMBER"}}}, PLAIN),
        ({"type": "object", "properties": {"total": "float"}}, PLAIN),
        ({"name": "Bill", "version": 1, "fields": {"total": "float"}}, PLAIN),
        ({"title": "Bill", "fields": [{"name": "total", "type": "number"}]}, PLAIN),
        ([{"field": "total", "type": "number", "required": True}], PLAIN),
        ({"total": 0}, PLAIN),
        ({"due": "date"}, {"properties": {"due": {"type": "string", "format": "date"}}}),
        ({"a": "list[int]", "b": {"type": "list of dates"}}, {"a": ["int"], "b": ["date"]}),
        ({"lines": {"type": "list", "items": LINES["lines"][0]}}, LINES),
        ({"lines": {"type": "list", "fields": LINES["lines"][0]}}, LINES),
        ({"a": {"type": "enum", "values": [1, 2]}}, {"a": {"enum": [1, 2]}}),
        ({"a": {"choices": [1, 2]}}, {"a": {"enum": [1, 2]}}),
        ({"a": {"type": "int", "min": 1}}, {"a": {"type": "integer", "minimum": 1}}),
        ({"a": {"description": "Who.", "required": True}}, {"a": "Who."}),
        ({"properties": {"a": {"title": "Who."}, "b": {"title": "B"}}}, {"a": "Who.", "b": ""}),
    ],
)
def test_a_schema_means_the_same_however_it_is_written(written, meant):
    assert load_schema(written) == load_schema(meant)


def test_fields_may_be_named_like_keywords():
    party = {"name": "Who.", "type": "buyer", "description": "What they do."}
    written = {"fields": "Which.", "unchecked": "Which not.", "schema": "Its own.", "party": party}
    fields = load_schema(written)["fields"]
    assert [field["name"] for field in fields] == list(written)
    assert list(fields[-1]["schema"]["properties"]) == list(party)


def test_the_model_reads_what_the_schema_says_of_the_whole(invoice):
    assert answer_model(invoice).model_json_schema()["description"] == "Amounts are net of tax."


def test_a_schema_from_the_wild_loads_and_says_what_was_left_out():
    party = {"$anchor": "party", "properties": {"name": {"type": "string", "pattern": r"^\p{L}+$"}}}
    party["properties"]["parent"] = {"$ref": "#party"}
    written = {
        "$id": "https://example.com/order.json",
        "$defs": {"party": party},
        "x-owner": {"type": 5},
        "oneOf": [
            {"properties": {"buyer": {"$ref": "order.json#/$defs/party"}, "old": False}},
            {"properties": {"total": {"type": "number", "x-unit": "EUR", "$comment": "Net"}}},
            {"properties": {"tax": {"$ref": "tax.json"}, "note": {"type": "any", "id": 7}}},
        ],
    }
    schema = load_schema(written)
    assert [field["name"] for field in schema["fields"]] == ["buyer", "total", "note"]
    assert schema["fields"][1]["schema"] == {"type": "number"}
    assert [note[:8] for note in schema["passed_over"]] == ["'parent'", "'tax', w", "the patt"]


@pytest.mark.parametrize("shared", [False, True])
def test_a_large_schema_is_sent_in_about_its_own_size(shared):
    parts = {f"line_{n}": {"type": "string", "description": f"Line {n} of it."} for n in range(30)}
    spec = {"$ref": "#/$defs/address"} if shared else {"type": "string"}
    fields = {f"field_{n}": spec | {"description": f"The address of party {n}."} for n in range(40)}
    written = {"properties": fields}
    written |= {"$defs": {"address": {"properties": parts}}} if shared else {}
    model = answer_model(load_schema(written))

    form = model.model_json_schema()
    assert len(json.dumps(form)) < 2 * len(json.dumps(written))
    value = dict.fromkeys(parts, "a") if shared else "a"
    answer = dict.fromkeys(fields, None if shared else []) | {"field_3": cited(value)}
    answer["field_3"] = answer["field_3"] if shared else [answer["field_3"]]
    jsonschema.validate(answer, form)
    assert findings_in(model.model_validate(answer))["field_3"] == [Finding(value, "so it says", 1)]

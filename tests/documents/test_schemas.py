import json

import pytest
from pydantic import ValidationError

from hubbub.documents.answers import answer_model, violations
from hubbub.documents.findings import Finding, findings_in
from hubbub.documents.schemas import load_schema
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
    assert load_schema(json.loads(json.dumps(invoice, sort_keys=True))) == invoice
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
        ({"properties": {"a": {"$ref": "#"}}}, "holds itself"),
        ({"properties": {"a": {"$ref": "other.json"}}}, "none is fetched"),
        ({"properties": {"a": {"type": "string", "pattern": "("}}}, "not valid at a.pattern"),
    ],
)
def test_an_unusable_schema_is_refused_with_the_cause(schema, complaint):
    with pytest.raises(BadInput, match=complaint):
        load_schema(schema)


def test_the_short_form_takes_types_as_people_name_them():
    fields = load_schema({kind: {"type": kind} for kind in ("Number", "text", "int", "Date")})
    kinds = [field["schema"]["type"] for field in fields["fields"]]
    assert kinds == ["number", "string", "integer", "string"]

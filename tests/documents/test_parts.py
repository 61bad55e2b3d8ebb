"""A long document loses nothing, and gains nothing, by being read in parts."""

import re
from pathlib import Path

import pytest
from support.document_model import cite

from hubbub.documents import process_documents
from hubbub.documents.extraction.extract import extract
from hubbub.documents.team.parts import parts_of
from hubbub.models import Reply
from hubbub.testing import ScriptedModel


def headings(name, text):
    return [part.heading for part in parts_of(extract(name, text.encode()), 500)]


def row_for(text, schema, script, **options):
    Path("a.txt").write_text(text)
    options |= {"summary": False, "engine": "inline", "model": ScriptedModel(script)}
    return next(process_documents("a.txt", schema=schema, **options).rows())


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.txt", "id\tcomplaint", "1\tIt came late."),
        ("a.csv", "complaint", "It came late."),
        ("a.txt", "Item | 2023 | 2024", "Nails | 5 | 6"),
    ],
)
def test_every_later_part_has_the_table_s_header(name, header, row):
    first, *rest = headings(name, "\n".join([header, *[row] * 100]))
    assert (first, set(rest)) == ("", {header})


def test_the_first_row_of_a_table_with_no_header_is_not_repeated():
    assert set(headings("a.txt", "Parking | 4.50\n" * 100)) == {""}


def test_equal_lines_in_different_parts_are_all_kept():
    def listed(request):
        return {"costs": [cite(it, it) for it in re.findall("Parking", request.prompt)]}

    text = ("Some other words.\n" * 15 + "Parking\n" + "Some other words.\n" * 12) * 3
    row = row_for(text, {"costs": ["Each cost."]}, listed, chunk_characters=500)
    assert row["fields"]["costs"] == ["Parking"] * 3


def test_a_list_within_a_record_is_split_when_cut_off_and_joined_again():
    def listed(request):
        found = re.findall(r"Lot number (\d+)", request.entries[0].text)
        if len(found) > 20:
            return Reply('{"sale":', stop="max_tokens")
        quote = "\n".join(f"Lot number {it}" for it in found)
        return {"sale": cite({"lots": list(map(int, found))}, quote)}

    row = row_for(
        "".join(f"Lot number {n}\n" for n in range(40)), {"sale": {"lots": ["int"]}}, listed
    )
    assert (row["fields"]["sale"]["lots"], row["flagged"]) == (list(range(40)), [])

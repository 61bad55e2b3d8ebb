"""Corrections, scores against labels, and reports across a batch."""

import re
from pathlib import Path

import pytest
from support import sample_documents as make
from support.cli import here_json
from support.document_model import cite

import hubbub
from hubbub import BadInput
from hubbub.documents import (
    correct_documents,
    evaluate_documents,
    process_documents,
    report_documents,
)
from hubbub.documents.batch.outputs import read_rows
from hubbub.documents.review.cells import same
from hubbub.testing import ScriptedModel

SCHEMA = {"total": "float", "due": "date", "tags": ["str"], "items": [{"what": "str", "n": "int"}]}
TOTALS = [1200.5, 20, 30, 40, 50]


def answer(request):
    total, due = re.search(r"total (\S+) due (\S+)", request.prompt).groups()
    return {
        "total": cite(float(total), total),
        "due": cite(due, due),
        "tags": [cite(tag, tag) for tag in ("red", "wet")],
        "items": [cite({"what": "nails", "n": 3}, "nails 3")],
    }


def process(paths="in", **options):
    model = ScriptedModel(answer)
    given = {"out": "out", "engine": "inline", "schema": SCHEMA, "summary": False} | options
    return process_documents(paths, model=model, **given)


@pytest.fixture
def batch():
    Path("in").mkdir()
    for number, total in enumerate(TOTALS):
        Path(f"in/{number}a.txt").write_text(f"total {total} due 2024-03-1{number} red wet nails 3")
    return process()


def row_of(name):
    return next(row for row in read_rows(Path("out")) if row["file"] == name)


SHEETS = {
    "plain.csv": b"file,total,due\nin/0a.txt,1200.5,2024-03-10\nin/3a.txt,41,2024-03-13\n",
    "german.csv": "Prüfung\r\n\r\nFile Name;Total;Due\r\n0A.txt;1.200,50 €;10.03.2024\r\n"
    "3a.txt;41,00 €;13.03.2024\r\n".encode("utf-16"),
    "american.csv": b'doc,Total,due,who\nC:\\x\\in\\0a.txt,"$1,200.50",3/10/24,me\n'
    b"3a,$41,3/13/24,\n",
    "book.xlsx": make.xlsx(L=[["file", "total", "due"], ["0a", 1200.5, 45361], ["3a", 41, 45364]]),
    "long.csv": b"file,field,value\n0a,total,1200.5\n0a,due,10 March 2024\n3a,total,41\n"
    b"3a,due,13-Mar-24\n",
}


def test_labels_give_the_same_scores_however_they_were_saved(batch):
    for name, data in SHEETS.items():
        Path(name).write_bytes(data)
        found = evaluate_documents("out", name)
        assert {k: it.accuracy for k, it in found.fields.items()} == {"total": 0.5, "due": 1}, name
        [miss] = found.misses
        assert (miss["file"], miss["expected"], miss["got"]) == ("in/3a.txt", 41, 40)


def test_the_command_gives_intervals_and_scores_lists_by_their_items(batch):
    rows = [f"{n}a,{total},red; wet" for n, total in enumerate(TOTALS[:4])]
    Path("l.csv").write_text("\n".join(["file,total,tags", *rows, "4a,,red; dry; old", "9a,1,"]))
    code, found = here_json("evaluate", "out", "--labels", "l.csv")

    total, tags = found["fields"]["total"], found["fields"]["tags"]
    assert (code, total["accuracy"], total["blank"], found["unmatched"]) == (0, 0.8, 1, ["9a"])
    assert 0.25 < total["low"] < 0.4 and 0.95 < total["high"] < 1
    assert (tags["precision"], tags["recall"]) == (9 / 10, 9 / 11)


def test_a_list_of_records_is_labelled_with_a_row_for_each_item(batch):
    Path("l.csv").write_text("file,what,n\n0a,Nails,3\n,screws,1\n1a,nails,4")
    items = evaluate_documents("out", "l.csv").fields["items"]
    assert (items.precision, items.recall, items.accuracy) == (1 / 2, 1 / 3, 0)


def test_an_amount_in_a_text_field_is_the_same_after_a_spreadsheet_has_saved_it():
    assert same("80", "80.00") and same("1200,5", "1,200.50") and same("€120.00", 120)
    assert not same("80", "80.50")


def test_the_items_that_a_person_left_alone_keep_their_quotes(batch):
    correct_documents("out", [{"file": "0a.txt", "tags": "red; dry"}])
    marks = [(it["quote"], it["checked"]) for it in row_of("in/0a.txt")["evidence"]["tags"]]
    assert marks == [("red", "person"), ("", "person")]


def test_a_label_that_could_be_two_things_is_refused(batch):
    for text, said in {
        "file,total\n0a,1.200": "row 1, total: 1.200 could be",
        "file,due\n0a,03/10/2024": "could be 2024-03-10 or 2024-10-03",
        "file,total\n0a,1\n0a,2": "earlier row",
        "file,sum\n0a,1": "no values for the batch's fields",
        "who,total\nme,1": "no column that names",
    }.items():
        Path("l.csv").write_text(text)
        with pytest.raises(BadInput, match=said):
            evaluate_documents("out", "l.csv")


def test_a_correction_wins_is_marked_and_survives_reruns_and_renames(batch):
    assert correct_documents("out", [{"file": "1a.txt", "total": "21", "due": None}]) == 2
    Path("in/1a.txt").rename("in/moved.txt")
    assert process(instructions="Again.").counts.corrected == 1

    row = row_of("in/moved.txt")
    assert (row["fields"]["total"], row["fields"]["due"]) == (21, None)
    assert row["evidence"]["total"][0]["checked"] == "person"
    assert "21 (set by a person)" in Path("out/report.md").read_text()
    assert [miss["got"] for miss in evaluate_documents("out").misses] == [20, "2024-03-11"]


def test_a_correction_that_cannot_be_used_changes_nothing(batch):
    for wrong in (
        {"file": "9a", "total": 1},
        {"file": "1a", "total": "many"},
        {"file": "1a", "due": 5},
    ):
        with pytest.raises(BadInput):
            correct_documents("out", [{"file": "0a", "total": 2}, wrong])
    assert not Path("out/corrections.jsonl").exists()


def test_a_row_s_correction_follows_the_row_and_not_its_number():
    lines = [f"t{n},total {n} due 2024-03-10 red wet nails 3" for n in range(3)]
    Path("t.csv").write_text("\n".join(["ticket,text", *lines[1:]]))
    process("t.csv", rows="text", corrections=[{"ticket": "t1", "total": 11}])
    Path("t.csv").write_text("\n".join(["ticket,text", *lines]))
    assert [row["fields"]["total"] for row in process("t.csv", rows="text").rows()] == [0, 11, 2]


def test_edited_outputs_are_kept_and_only_their_edits_become_corrections(batch):
    results, items = Path("out/results.csv"), Path("out/items.csv")
    edited = results.read_bytes().replace(b",20.0,", b",22,").replace(b"2024-03-13,", b"13/03/24,")
    results.write_bytes(edited)
    items.write_bytes(items.read_bytes().replace(b"2a.txt,1,nails,3", b"2a.txt,1,nails,4"))
    Path("in/4a.txt").write_text("total 55 due 2024-03-14 red wet nails 3")

    [warning] = process().warnings
    assert "had been edited" in warning and Path("out/edited/1/results.csv").read_bytes() == edited
    assert [correct_documents("out", f"out/edited/1/{it.name}") for it in (results, items)] == [
        1,
        1,
    ]
    assert (row_of("in/1a.txt")["fields"]["total"], row_of("in/4a.txt")["fields"]["total"]) == (
        22,
        55,
    )
    assert row_of("in/2a.txt")["fields"]["items"] == [{"what": "nails", "n": 4}]
    assert process().warnings == []


def test_what_a_spreadsheet_does_to_a_cell_is_no_edit():
    Path("a").write_text("4111111111111111 007 2024-03-05 acme")
    values = dict(zip(["card", "code", "due", "name"], Path("a").read_text().split(), strict=True))
    model = ScriptedModel([{name: cite(it, it) for name, it in values.items()}])
    schema = dict.fromkeys(values, "str") | {"due": "date"}
    process_documents("a", schema=schema, summary=False, model=model, engine="inline", out="out")
    saved = Path("out/results.csv").read_text()
    Path("out/results.csv").write_text(
        saved.replace(",".join(values.values()), "4.11E+15,7,3/5/24,ACME")
    )

    assert correct_documents("out", "out/results.csv") == 1
    assert row_of("a")["fields"] == values | {"name": "ACME"}


def cited_as(request, words):
    return re.findall(rf"\[(\w+)] [^\n]*{words}", request.prompt)


def test_a_report_cites_rows_and_totals_and_a_figure_from_nowhere_is_flagged(batch):
    def reporter(request):
        return {
            "statements": [
                {"text": "They come to 1,340.50.", "sources": cited_as(request, "sum 1340.5")[:1]},
                {"text": "The largest is 1,201.", "sources": cited_as(request, "total: 1200.5")},
                {"text": "One is for 99.", "sources": cited_as(request, "total: 20")},
            ]
        }

    model = ScriptedModel(reporter)
    found = report_documents("out", "How much is due?", model=model)

    whole, largest, invented = found.statements
    assert (whole["problem"], whole["sources"][0]["file"], largest["problem"]) == (None,) * 3
    assert (largest["sources"][0]["file"], largest["sources"][0]["quote"]) == (
        "in/0a.txt",
        "1200.5",
    )
    assert "99" in invented["problem"] and "**Flagged" in found.path.read_text()
    assert report_documents("out", "How much is due?", model=model).path == found.path
    assert len(model.requests) == 2 and hubbub.replay("out", episode=found.episode).error is None


def test_a_report_on_more_than_one_prompt_holds_sees_every_row(batch):
    def reporter(request):
        return {
            "statements": [{"text": "Some are red.", "sources": cited_as(request, "tags: red")}]
        }

    def noting(request):
        noted = re.findall(r"\[(F\d+)](?=[^\n]*Some are red)", request.prompt)
        return {"statements": [{"text": "All.", "sources": noted}]} if noted else reporter(request)

    process(chunk_characters=500)
    [statement] = report_documents("out", model=(model := ScriptedModel(noting))).statements
    assert len({source["file"] for source in statement["sources"]}) == 5 and model.requests[2:]

"""Rows, lists, classes, scans and containers, and a batch that grows."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from support import sample_documents as make
from support.document_model import cite, scripted

import hubbub
from hubbub import BadInput
from hubbub.documents import correct_documents, estimate_documents, process_documents
from hubbub.testing import BackendError, Reply

TOTAL = {"total": "float"}
ITEMS = {"items": [{"what": "str", "amount": "float"}]}


def total(request):
    found = re.search(r"total is (\d+)", request.prompt)
    return {"total": found and cite(int(found[1]), found[0])}


def process(paths, script=total, **options):
    """The batch, and its model."""
    model = scripted(script)
    defaults = {"out": "out", "engine": "inline", "model": model, "summary": False}
    defaults |= {} if "classes" in options else {"schema": TOTAL}
    return process_documents(paths, **defaults | options), model


def totals(batch):
    return {row["file"]: (row["fields"] or {}).get("total") for row in batch.rows()}


def table(name="results"):
    with open(f"out/{name}.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write(**texts):
    for name, text in texts.items():
        Path(name).write_text(text)


def items_in(request):
    lines = re.finditer(r"(?m)^(\w.*) \| (\d+\.\d+)$", request.entries[0].text)
    return {"items": [cite({"what": it[1], "amount": float(it[2])}, it[0]) for it in lines]}


def test_a_wrong_value_goes_back_and_is_then_flagged():
    write(a="The total is 120 euros.")
    batch, model = process("a", lambda _: {"total": cite(1200, "The total is 120 euros")})
    [row] = batch.rows()
    assert (row["flagged"], row["evidence"]["total"][0]["verified"]) == (["total"], False)
    assert "1200 does not follow" in model.prompts[1]
    assert table()[0]["total quote"].startswith("[1200 does not follow from the quote.]")

    answers = [{"total": cite(value, "total is 120")} for value in (1200, 120)]
    [row] = process("a", answers, out="mended")[0].rows()
    assert (row["fields"], row["flagged"]) == ({"total": 120}, [])


def test_a_long_list_keeps_equal_items_its_header_and_what_a_reply_had_no_room_for():
    def cut_off(request):
        text = json.dumps(items_in(request))
        return Reply(text[:2000], stop="max_tokens") if len(text) > 2000 else Reply(text)

    lines = [f"Article {n},{n}.25" if n % 3 else "Parking,4.50" for n in range(120)]
    write(**{"costs.csv": "\n".join(["what,paid out", *lines])})
    batch, model = process("costs.csv", cut_off, schema=ITEMS, chunk_characters=1000)

    [row] = batch.rows()
    assert (row["status"], row["flagged"]) == ("ok", []) and "--rows" in row["reason"]
    assert [f"{it['what']},{float(it['amount']):.2f}" for it in table("items")] == lines
    assert all(
        "what | paid out" in it.entries[0].text and not it.entries[1:] for it in model.requests
    )
    assert table("items")[1] == {"file": "costs.csv", "item": "2", "what": "Article 1"} | {
        "amount": "1.25",
        "quote": "Article 1 | 1.25",
        "page": "1",
        "checked": "value",
        "problem": "",
    }


def test_a_misread_line_that_equals_another_is_mended_and_not_dropped():
    write(a="Parking | 4.50\nParking | 4.50")
    right, wrong = (cite({"what": "Parking", "amount": it}, "Parking | 4.50") for it in (4.5, 45))
    [row] = process("a", [{"items": [right, wrong]}, {"items": [right]}], schema=ITEMS)[0].rows()
    assert row["fields"]["items"] == [right["value"]] * 2


def test_a_line_that_is_listed_more_often_than_it_is_there_is_flagged():
    write(a="Parking | 4.50\nParking | 4.50")
    line = cite({"what": "Parking", "amount": 4.5}, "Parking | 4.50")
    [row] = process("a", [{"items": [line] * 3}], schema=ITEMS)[0].rows()
    assert [it["verified"] for it in row["evidence"]["items"]] == [True, True, False]


def test_a_part_that_is_too_long_for_the_model_is_split():
    def small(request):
        return (
            BackendError("overflow", "Too long.") if len(request.prompt) > 900 else total(request)
        )

    write(a="Some words.\n" * 200 + "The total is 7.")
    assert totals(process("a", small)[0]) == {"a": 7}


TICKETS = [{"id": f"0{n}", "Text": f"The total is {n}."} for n in (3, 1, 2)]


def save(name):
    if name.endswith(".parquet"):
        import pandas

        return pandas.DataFrame(TICKETS).to_parquet(name)
    cells = [["id", "Text"], *(list(it.values()) for it in TICKETS)]
    data = {
        "csv": "\n".join(map(";".join, cells)).encode("utf-16"),
        "jsonl": "\n".join(map(json.dumps, TICKETS)).encode(),
        "xlsx": make.xlsx(Tickets=[["March"], [], *cells]),
    }
    Path(name).write_bytes(data[name.partition(".")[2]])


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.xlsx", "t.parquet"])
def test_each_row_is_a_document_in_order_with_its_columns(name):
    save(name)
    batch, _ = process(name, rows="text", summary=None)
    assert list(totals(batch).items()) == [(f"{name}#1", 3), (f"{name}#2", 1), (f"{name}#3", 2)]
    assert [row["columns"] for row in batch.rows()] == TICKETS
    assert [(row["id"], row["total"]) for row in table()] == [("03", "3"), ("01", "1"), ("02", "2")]


def test_a_column_that_is_not_there_costs_nothing():
    save("t.csv")
    with pytest.raises(BadInput, match="no column 'body'.*'id', 'Text'"):
        process("t.csv", rows="body")
    assert not Path("out").exists()
    assert estimate_documents("t.csv", rows="text", sample=2).calls == 2


def test_items_from_python_are_kept_so_that_the_batch_resumes_and_grows():
    def out_of_credit(request):
        return total(request) if "is 3" in request.prompt else BackendError("credit", "None left.")

    paused, _ = process(iter(TICKETS), out_of_credit, rows="Text", concurrency=1)
    assert paused.status == "paused" and paused.counts.pending >= 2
    assert hubbub.resume("out", model=scripted(total)).counts.ok == 3

    batch, model = process([TICKETS[0], {"id": "9", "Text": "The total is 9."}], rows="Text")
    assert (list(totals(batch).values()), len(model.requests)) == ([3, 1, 2, 9], 1)
    assert list(totals(process(["total is 5", ""], rows=True, out="texts")[0]).values()) == [
        5,
        None,
    ]


def test_the_outputs_cover_every_command_and_a_resume_does_what_any_left():
    write(a="The total is 1.", b="The total is 2.", c="The total is 3.")
    process("a")
    process("b", lambda _: BackendError("credit", "None left."))
    Path("a").unlink()

    batch, model = process("c")
    assert (totals(batch), len(model.requests)) == ({"a": 1, "b": None, "c": 3}, 1)
    assert totals(hubbub.resume("out", model=scripted(total))) == {"a": 1, "b": 2, "c": 3}

    Path("c").rename("d")
    Path("march").mkdir()
    Path("march/b").write_text("The total is 4.")
    process("d")
    batch, _ = process("b", base="march")
    assert totals(batch) == {str(Path("march/b").resolve()): 4, "a": 1, "b": 2, "d": 3}
    assert "other fields" in process("d", lambda _: {}, schema={"due": "date"})[0].warnings[0]
    assert {"total", "due"} <= table()[0].keys()


def test_the_members_of_an_archive_are_documents_of_their_own():
    parts = {"x/a.pdf": make.pdf("The total is 1."), "b.txt": "The total is 2."}
    Path("all.zip").write_bytes(make.archive(parts))
    assert totals(process("all.zip", only=["all.zip/b.txt"])[0]) == {"all.zip/b.txt": 2}
    assert totals(process("all.zip")[0]) == {"all.zip/b.txt": 2, "all.zip/x/a.pdf": 1}


def test_instructions_reach_the_analyzer_and_change_the_episode():
    write(a="The total is 1.")
    process("a")
    [request] = process("a", instructions="Totals are net.")[1].requests
    assert request.system.endswith("\n\nTotals are net.")


def test_a_document_is_classified_and_then_read_with_its_class_s_schema():
    def script(request):
        asked = request.schema["properties"]
        if "class" in asked:
            found = re.search("Invoice|Lease", request.prompt)
            return {"class": found and cite(found[0].lower(), found[0])}
        return total(request) if "total" in asked else {"tenant": cite("Ada", "Ada")}

    write(a="Invoice. The total is 7.", b="Lease to Ada. The total is 8.", c="A poem")
    classes = {"invoice": TOTAL, "lease": {"tenant": "str"}}
    batch, _ = process(["a", "b", "c"], script, classes=classes)
    assert [row["fields"] for row in batch.rows()] == [
        {"class": "invoice", "total": 7},
        {"class": "lease", "tenant": "Ada"},
        {"class": None},
    ]

    correct_documents("out", [{"file": "b", "class": "invoice"}])
    batch, model = process(["a", "b", "c"], script, classes=classes)
    assert (list(batch.rows())[1]["fields"], len(model.requests)) == (
        {"class": "invoice", "total": 8},
        1,
    )


def read_scan(copy, **options):
    def script(request):
        return {"text": copy} if request.entries[0].images else total(request)

    Path("a.pdf").write_bytes(make.pdf("Typed", make.Scan("The total is 120 euros.")))
    [row] = process("a.pdf", script, vision=True, **options)[0].rows()
    return row, row["evidence"]["total"][0]


def test_a_value_from_a_picture_is_marked_as_unchecked_and_replays():
    row, found = read_scan("The total is 120 euros.")
    assert (row["vision_pages"], row["unchecked"], row["flagged"]) == ([2], ["total"], [])
    assert (found["value"], found["verified"], found["checked"]) == (120, False, "nothing")
    assert hubbub.replay("out", episode=row["episode"]).status == "finished"


@pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")
def test_ocr_confirms_only_what_the_model_copied_rightly():
    assert read_scan("The total is 120 euros.", ocr=True)[1]["verified"]
    assert read_scan("The total is 720 euros.", ocr=True, out="other")[0]["unchecked"] == ["total"]

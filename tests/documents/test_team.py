import csv
import json
import re
from pathlib import Path

from pydantic import BaseModel, field_validator
from support import sample_documents as make
from support.document_model import answer, cite, is_summary

import hubbub
from hubbub.documents import process_documents
from hubbub.documents.findings import Finding, amend
from hubbub.documents.schemas.answers import answer_model
from hubbub.documents.schemas.loading import load_schema
from hubbub.journal.reader import RunFolder
from hubbub.models.claude.strict_schema import strict_schema
from hubbub.testing import BackendError, Reply, ScriptedModel

TOTAL = {"total": {"type": "number", "description": "The amount due."}}


def process(data, script, name="a.txt", **options):
    """The one row, and the model."""
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    model = ScriptedModel(script) if script is not None else None
    rows = process_documents(name, out="out", model=model, engine="inline", **options).rows()
    return next(row for row in rows if row["file"] == name), model


def invoice(script, text="Invoice 7\fThe total is 12 euros.", **options):
    return process(text, script, schema=TOTAL, summary=False, **options)


def table():
    with open("out/results.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def report():
    return Path("out/report.md").read_text()


def messages():
    with RunFolder("out") as folder:
        ticks = [folder.tick(1, number) for number in range(folder.episode(1).ticks)]
        return [(m["sender"], m["kind"], m["receiver"]) for t in ticks for m in t.messages()]


def test_the_default_result_has_quotes_pages_nulls_and_a_summary_by_the_fast_tier():
    fast = ScriptedModel(answer)
    data = make.pdf("Report 9", "Revenue was 5 euros.\nMore follows.")
    row, model = process(data, answer, "a.pdf", models={"fast": fast})

    assert (row["status"], row["reason"], row["pages"], row["flagged"]) == ("ok", None, 2, [])
    assert row["fields"]["title"] == "Report 9" and row["fields"]["author"] is None
    sentence = "Revenue was 5 euros."
    assert row["evidence"]["findings"] == [
        cite(sentence, sentence[:-1], 2)
        | {"verified": True, "before": "", "after": ".\nMore follows."}
        | {"checked": "value", "problem": None}
    ]
    assert (len(row["summary"]), row["summary_kind"]) == (3, "model")
    assert [r.agent for r in model.requests + fast.requests] == ["analyzer", "summarizer"]
    assert all(not r.tools and r.max_tokens == 8192 for r in model.requests + fast.requests)


def test_a_quote_that_is_not_there_is_sent_back_with_revise():
    row, model = invoice([{"total": cite(12, "We owe 12")}, {"total": cite(12, "total is 12")}])

    assert (row["fields"], row["flagged"], row["withdrawn"]) == ({"total": 12}, [], {})
    assert row["evidence"]["total"][0]["page"] == 2
    assert "We owe 12" in model.prompts[1] and "The total is 12 euros." in model.prompts[1]
    assert messages() == [
        ("arbiter", "task", "parser"),
        ("parser", "task", None),
        ("parser", "result", "arbiter"),
        ("analyzer", "result", "checker"),
        ("checker", "revise", "analyzer"),
        ("analyzer", "result", "checker"),
        ("checker", "result", "arbiter"),
    ]


def test_a_quote_that_stays_wrong_is_flagged_in_every_output():
    row, model = invoice(lambda request: {"total": cite(99, "The total is 99")})

    assert (row["status"], row["flagged"], len(model.requests)) == ("ok", ["total"], 2)
    assert not row["evidence"]["total"][0]["verified"]
    assert table()[0]["total quote"] == "[not found] The total is 99"
    assert table()[0]["flagged"] == "total" and "Flagged: not in the source" in report()


def test_a_value_that_is_taken_back_is_null_and_shown():
    row, _ = invoice([{"total": cite(99, "The total is 99")}, {"total": None}])
    assert (row["fields"], row["withdrawn"]["total"][0]["value"]) == ({"total": None}, 99)
    assert "Withdrawn" in report()


def test_a_failed_revision_keeps_the_flagged_value():
    row, _ = invoice([{"total": cite(99, "It is 99")}, BackendError("bad_request", "No")])
    assert (row["status"], row["fields"], row["flagged"]) == ("ok", {"total": 99}, ["total"])
    assert row["reason"] == "The revision of the text failed: No."


def test_a_revision_changes_only_what_was_unverified_and_keeps_the_order():
    a, b, c = (Finding(value, value, 1, True) for value in "abc")
    first = {"list": [a, Finding("b", "?", 1), Finding("x", "?", 1), c], "other": [a]}
    amended, withdrawn = amend(first, {"list": [b, a], "other": [b]})
    assert amended == {"list": [a, b, c], "other": [a]}
    assert withdrawn == {"list": [Finding("x", "?", 1)]}


def long_text(pages):
    return "\f".join(f"The total is {n} euros. {'Filler words. ' * 25}" for n in range(pages))


def first_total(request):
    if is_summary(request):
        return answer(request)
    found = re.search(r"The total is (\d+)", request.prompt)
    return {"total": cite(int(found[1]), found[0])}


def test_a_long_document_is_read_whole_and_its_conflicts_are_shown():
    row, model = process(long_text(5), first_total, schema=TOTAL, chunk_characters=500)

    assert row["fields"] == {"total": 0} and row["summary_kind"] == "model"
    others = [(other["value"], other["page"]) for other in row["conflicts"]["total"]]
    assert others == [(1, 2), (2, 3), (3, 4), (4, 5)]
    assert sum(map(is_summary, model.requests)) == 5 + 3 + 2 + 1
    assert "total: 4 (page 5)" in table()[0]["conflicts"] and "**Conflict:** 4" in report()


def test_a_part_that_fails_makes_an_error_that_names_its_pages():
    def script(request):
        failing = "total is 1 " in request.prompt
        return (
            Reply("{", stop="max_tokens")
            if failing or request.entries[1:]
            else first_total(request)
        )

    row, _ = invoice(script, long_text(3), chunk_characters=500)
    assert (row["status"], row["fields"]) == ("error", {"total": 0})
    assert "part 2 of 3 (page 2)" in row["reason"] and "--max-tokens" in row["reason"]


def test_a_failed_summary_is_an_error_and_its_stand_in_is_labelled():
    name, data = make.report(7)
    row, _ = process(data, lambda r: Reply(stop="refusal") if is_summary(r) else answer(r), name)
    assert (row["status"], row["summary_kind"]) == ("error", "extractive")
    assert "refusal" in row["reason"] and row["fields"]["title"] == "Report 7"


def test_with_no_model_the_summary_is_extractive_and_no_field_is_claimed(capsys):
    row, _ = process(make.report(7)[1], None, schema=TOTAL)
    assert "no model" in capsys.readouterr().err
    assert (row["status"], row["fields"], row["summary_kind"]) == ("ok", None, "extractive")
    assert "The main risk is a late harvest." in row["summary"] and "(extractive" in report()


def test_unread_scans_are_named_and_empty_text_goes_to_no_model():
    row, _ = process(make.pdf("Report 1", make.Scan("Hello")), answer, "a.pdf")
    assert (row["status"], row["unread_pages"]) == ("ok", [2]) and "--ocr" in row["reason"]
    row, model = process(" \n\n", answer)
    assert (row["status"], model.requests) == ("no_text", [])


def test_a_text_larger_than_any_message_comes_back_whole():
    text = "\f".join(f"Page {n}. " + "Wörds and more.\n" * 3000 + "End" for n in range(30))
    row, _ = process(text, None, extract_only=True)
    assert row["text"] == text.replace("\f", "\n\n")


def test_fields_named_like_a_rows_own_keys_do_not_collide():
    names = ["file", "Status", "reason", "summary", "a", "a quote"]
    said = {name: cite(f"my {name}", f"my {name}") for name in names}
    row, _ = process(
        " ".join(f"my {it}" for it in names),
        [said],
        schema=dict.fromkeys(names, "It."),
        summary=False,
    )

    assert (row["file"], row["status"], row["fields"]["file"]) == ("a.txt", "ok", "my file")
    cells = table()[0]
    assert (cells["file"], cells["status"], cells["fields.Status"]) == ("a.txt", "ok", "my Status")
    assert (cells["a quote"], cells["fields.a quote"]) == ("my a quote", "my a")


def test_a_documents_and_a_models_words_stay_text():
    words = "=SUM(A1) ![p](http://a.invalid/p) <b>\u2028# Heading \x1b[2J"
    row, _ = process(
        "Hello",
        [{"note": cite(words, "Hello")}],
        "=a.txt",
        schema={"note": {"judgement": True}},
        summary=False,
    )
    spelled = words.replace("\x1b", r"\x1b")
    assert (table()[0]["file"], table()[0]["note"]) == ("'=a.txt", f"'{spelled}")
    (line,) = Path("out/results.jsonl").read_text().splitlines()
    assert json.loads(line) == row and row["fields"]["note"] == words
    assert r"!\[p\](http\://a.invalid/p) \<b\> \# Heading" in report() and "\x1b" not in report()


def test_validators_that_cannot_run_are_warned_of(capsys):
    class Invoice(BaseModel):
        total: int

        @field_validator("total")
        @classmethod
        def is_even(cls, total):
            return total

    process("Total 2", [{"total": cite(2, "Total 2")}], schema=Invoice, summary=False)
    assert "is_even" in capsys.readouterr().err
    assert "validators are not run" in report()


def test_a_wide_schema_is_still_one_that_the_api_can_enforce():
    schema = {f"f{n}": "A field." for n in range(40)}
    assert strict_schema(answer_model(load_schema(schema)).model_json_schema())
    said = {"f0": [cite("a", "a")], "f1": cite("b", "b"), "f2": [], "f3": None}
    row, _ = process("a or b", [said], schema=schema, summary=False)
    assert list(row["fields"].values())[:5] == ["a", "b", None, None, None]


def test_noise_is_flagged_and_replays_without_the_file():
    Path("a.txt").write_text("Nothing of note.")
    batch = process_documents("a.txt", out="out", model="random", engine="inline")
    (row,) = batch.rows()
    assert (row["status"], row["flagged"]) == ("ok", list(row["evidence"])) and row["flagged"]
    assert "noise" in batch.warnings[0] and "noise" in report()
    Path("a.txt").unlink()
    assert hubbub.replay("out", episode=row["episode"]).status == "finished"
